//! The words by which a team's members on one host meet: an all-reduce of a few hundred bytes.
//!
//! **Cost.** One cache-line transfer for up to 8 members, and one more for each factor of 8.
//!
//! Each member writes only its own board. At each level it posts what it has, and reads one member
//! of each of the 8 groups that make up its next larger group. Everybody combines in the same order,
//! so all get the same bits. Nobody reads back its own post: a reader may have taken the line away,
//! and fetching it again costs another transfer.
//!
//! **Invariant.** Slots alternate by the parity of the epoch. A member posts for epoch `e + 2` only
//! after finishing `e + 1`, which every member has then entered, and so has finished reading `e`.

use crate::sync::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const LEVELS: usize = 4;
pub(crate) const MAX_MEMBERS: usize = 8usize.pow(LEVELS as u32);
/// The slot in which a host's leader posts what all hosts have come to.
pub(crate) const VERDICT: usize = LEVELS;

/// The epoch, in the top half of the first word, and what the call is.
pub(crate) type Head = [u64; 3];
/// The most words that a round can carry. The first five share the head's cache line.
pub(crate) const PAYLOAD: usize = SLOT - 3;
const SLOT: usize = 64;
pub(crate) const WORDS: usize = 2 * (LEVELS + 1) * SLOT;

#[derive(Clone, Copy)]
pub(crate) struct Board<'a>(pub &'a [AtomicU64]);

/// A member whose call differs, with the head that it posted.
pub(crate) type Dissent = (usize, Head);

/// What a meeting needs of its caller.
pub(crate) trait Meeting {
    /// Returns when `posted` does, which is up to this member.
    fn wait(&self, member: usize, posted: impl Fn() -> bool);
    /// Folds a later group's words into those of the groups before it.
    fn combine(&mut self, earlier: &mut [u64], later: &[u64]);
}

impl Board<'_> {
    #[inline(always)]
    fn slot(&self, slot: usize, head: &Head) -> &[AtomicU64] {
        &self.0[(2 * slot + (head[0] >> 32) as usize % 2) * SLOT..][..SLOT]
    }

    /// Readies a board for epoch 1.
    pub fn clear(&self) {
        self.0
            .iter()
            .step_by(SLOT)
            .for_each(|first| first.store(0, Relaxed));
    }

    #[inline(always)]
    pub fn post(&self, slot: usize, head: &Head, payload: &[u64]) {
        let slot = self.slot(slot, head);
        slot[3..]
            .iter()
            .zip(payload)
            .for_each(|(place, &word)| place.store(word, Relaxed));
        slot[2].store(head[2], Relaxed);
        slot[1].store(head[1], Relaxed);
        // Pairs with Acquire in `has_posted`.
        slot[0].store(head[0], Release);
    }

    #[inline(always)]
    pub fn has_posted(&self, slot: usize, head: &Head) -> bool {
        // Pairs with Release in `post`.
        self.slot(slot, head)[0].load(Acquire) >> 32 == head[0] >> 32
    }

    /// Reads a slot that has been posted. It fails with the head there if that is not `head`.
    #[inline(always)]
    pub fn read(&self, slot: usize, head: &Head, payload: &mut [u64]) -> Result<(), Head> {
        let slot = self.slot(slot, head);
        let theirs = [0, 1, 2].map(|word| slot[word].load(Relaxed));
        payload
            .iter_mut()
            .zip(&slot[3..])
            .for_each(|(word, place)| *word = place.load(Relaxed));
        if theirs == *head { Ok(()) } else { Err(theirs) }
    }
}

/// Combines every member's `payload` into every member's. `own` and `scratch` are as long as it.
/// `RADIX` is 8, except in models that are too small for that.
#[inline(always)]
pub(crate) fn meet<const RADIX: usize>(
    boards: &[Board],
    me: usize,
    head: &Head,
    payload: &mut [u64],
    [own, scratch]: [&mut [u64]; 2],
    meeting: &mut impl Meeting,
) -> Result<(), Dissent> {
    let (mut level, mut size) = (0, 1);
    while size < boards.len() {
        boards[me].post(level, head, payload);
        let first = me & !(size * RADIX - 1);
        let end = boards.len().min(first + size * RADIX);
        if me >= first + size {
            own.copy_from_slice(payload);
        }
        let mut group = first;
        while group < end {
            // The last group may be short; its last member then stands in for the missing ones.
            let member = (group + (me & (size - 1))).min(end - 1);
            if member != me {
                let board = boards[member];
                meeting.wait(member, || board.has_posted(level, head));
                let into = if group == first {
                    &mut *payload
                } else {
                    &mut *scratch
                };
                board
                    .read(level, head, into)
                    .map_err(|theirs| (member, theirs))?;
            }
            if group != first {
                meeting.combine(payload, if member == me { own } else { scratch });
            }
            group += size;
        }
        (level, size) = (level + 1, size * RADIX);
    }
    Ok(())
}
