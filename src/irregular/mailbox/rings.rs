//! A ring of blocks in symmetric memory for each pair of members, at the receiver.
//!
//! The sender fills a slot, sets its length and rings its bit of a doorbell, in that order. The
//! receiver tells it how many blocks it has freed with its own next block, or at half a ring.
//!
//! **Invariant.** A slot is the sender's while its length is 0 and it knows the last block there to
//! be freed, and otherwise the receiver's.

use crate::{Remote, Result, SymSlice, Team, transport};
use bytemuck::Pod;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

/// The blocks in a ring.
pub(super) const SLOTS: usize = 8;
/// The bytes in one block for every member, unless that makes a block too small.
const ALL_BLOCKS: usize = 512 << 10;
const SMALLEST_BLOCK: usize = 1 << 10;
/// Within a host a block should stay in the cache; between hosts it should just fill a message.
const LARGEST_SAME_HOST_BLOCK: usize = 16 << 10;
const LARGEST_REMOTE_BLOCK: usize = 64_000;
/// A put of up to this many bytes is copied at once, where a longer one waits for the network.
const PIECE: usize = 8 << 10;

/// Blocks since the mailbox was made.
#[derive(Clone, Copy, Default)]
pub(crate) struct Totals {
    pub sent: u64,
    pub handled: u64,
}

#[derive(Clone, Copy, Default)]
struct Partner {
    totals: Totals,
    /// How many of its blocks it knows to be freed.
    told: u64,
}

pub(super) struct Rings<T> {
    /// By sender and slot.
    items: SymSlice<T>,
    /// The doorbells, and then the words of each member.
    words: SymSlice<u64>,
    block_len: usize,
    partners: Box<[Partner]>,
    totals: Totals,
}

/// One of this PE's words, read without being counted as traffic.
pub(super) fn own_word(words: &SymSlice<u64>, index: usize) -> &AtomicU64 {
    &words.object.region().words()[index]
}

impl<T: Pod> Rings<T> {
    #[track_caller]
    pub fn new(team: &Team) -> Result<Self> {
        let n = team.n_pes();
        let largest = match team.is_on_one_host() {
            true => LARGEST_SAME_HOST_BLOCK,
            false => LARGEST_REMOTE_BLOCK,
        };
        let block_len = ((ALL_BLOCKS / n).clamp(SMALLEST_BLOCK, largest) / size_of::<T>()).max(1);
        Ok(Self {
            items: team.alloc_slice(n * SLOTS * block_len)?,
            words: team.alloc_slice(n.div_ceil(64) + n * (1 + SLOTS))?,
            block_len,
            partners: vec![Partner::default(); n].into(),
            totals: Totals::default(),
        })
    }

    pub fn team(&self) -> &Team {
        self.items.team()
    }

    pub fn name(&self) -> usize {
        self.items.object.offset().0
    }

    /// The items in a full block.
    pub fn block_len(&self) -> usize {
        self.block_len
    }

    pub fn totals(&self) -> Totals {
        self.totals
    }

    pub fn doorbells(&self) -> usize {
        self.partners.len().div_ceil(64)
    }

    /// The word in which `pe` says how many blocks it has freed.
    fn freed_by(&self, pe: usize) -> usize {
        self.doorbells() + pe * (1 + SLOTS)
    }

    /// The word for the length of a sender's block, and the place of its first item.
    fn slot(&self, sender: usize, block: u64) -> (usize, usize) {
        let slot = block as usize % SLOTS;
        (
            self.freed_by(sender) + 1 + slot,
            (sender * SLOTS + slot) * self.block_len,
        )
    }

    fn word(&self, pe: usize, index: usize) -> Remote<'_, u64> {
        self.words.on(pe).at(index)
    }

    /// Says whether the ring had room.
    pub fn try_send(&mut self, pe: usize, block: &[T]) -> bool {
        assert!(block.len() <= self.block_len);
        let (me, sent) = (self.team().my_pe(), self.partners[pe].totals.sent);
        // Pairs with the store in `tell_freed`, which follows the receiver's reads of the slot.
        if sent - own_word(&self.words, self.freed_by(pe)).load(Acquire) == SLOTS as u64 {
            return false;
        }
        let (length, mut start) = self.slot(me, sent);
        for piece in block.chunks((PIECE / size_of::<T>()).max(1)) {
            let place = self.items.on(pe).slice(start..start + piece.len());
            place.put(piece);
            start += piece.len();
        }
        self.tell_freed(pe);
        self.word(pe, length).store(block.len() as u64);
        self.word(pe, me / 64).or(1 << (me % 64));
        transport::flush_to(self.team().peer(pe));
        self.partners[pe].totals.sent += 1;
        self.totals.sent += 1;
        true
    }

    /// Silences a doorbell, and returns the members that rang it.
    pub fn answer(&self, doorbell: usize) -> impl Iterator<Item = usize> + use<T> {
        let word = own_word(&self.words, doorbell);
        let mut bits = match word.load(Relaxed) {
            0 => 0,
            // Pairs with the `or` in `try_send`, so that the length set before it is seen.
            _ => word.swap(0, Acquire),
        };
        std::iter::from_fn(move || {
            let lowest = (bits != 0).then(|| bits.trailing_zeros())?;
            bits &= bits - 1;
            Some(64 * doorbell + lowest as usize)
        })
    }

    /// The sender's next block, if it has come. Nothing writes to it until it is freed.
    pub fn oldest(&self, sender: usize) -> Option<*const [T]> {
        let (length, start) = self.slot(sender, self.partners[sender].totals.handled);
        // Pairs with the store in `try_send`, which follows the items.
        let len = own_word(&self.words, length).load(Acquire) as usize;
        assert!(len <= self.block_len);
        let first = self.items.as_ptr().cast::<T>().wrapping_add(start);
        (len > 0).then(|| std::ptr::slice_from_raw_parts(first, len))
    }

    pub fn free_oldest(&mut self, sender: usize) {
        let (length, _) = self.slot(sender, self.partners[sender].totals.handled);
        own_word(&self.words, length).store(0, Relaxed);
        self.totals.handled += 1;
        let partner = &mut self.partners[sender];
        partner.totals.handled += 1;
        if partner.totals.handled - partner.told >= SLOTS as u64 / 2 {
            self.tell_freed(sender);
            transport::flush_to(self.team().peer(sender));
        }
    }

    fn tell_freed(&mut self, sender: usize) {
        let partner = &mut self.partners[sender];
        let freed = partner.totals.handled;
        if std::mem::replace(&mut partner.told, freed) != freed {
            self.word(sender, self.freed_by(self.team().my_pe()))
                .store(freed);
        }
    }
}
