//! Slabs: slots on the symmetric heap that one PE allocates alone, and that any PE frees.
//!
//! ```text
//! a pointer:  | slab's tag, 16 bits | generation | member | slot |
//! ```
//!
//! Each slot has a word that equals its pointer while it is allocated. A free clears the tag there
//! by compare-and-swap, so only one can succeed. It then takes a ticket, and leaves the slot's number
//! at that place of the owner's ring, which has room for all slots.
//!
//! **Cost.** Allocation is local. Following a pointer reads one word of its owner, and a free takes
//! two atomic operations and a store.

use super::{GlobalPtr, Remote, SymSlice};
use crate::Element;
use crate::error::{Result, error};
use crate::lock::Lock;
use crate::team::{Buffers, Origin, Team};
use crate::transport;
use crate::transport::wait::{self, On, Wait};
use bytemuck::Pod;
use std::any::type_name;
use std::fmt;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, fence};

const TAG_SHIFT: u32 = 48;
const UNTAGGED: u64 = (1 << TAG_SHIFT) - 1;
/// Tags run from 1 to this. It is prime, so that a step of any size visits them all.
const TAGS: u64 = 65521;
/// The most bits for the member and the slot, which leaves 12 for the generation.
const LOCATION_BITS: u32 = 36;

/// Room for values of type `T` on every member of a team, which [`GlobalPtr`]s name.
///
/// ```
/// use symheap::GlobalPtr;
/// # let world = symheap::init()?;
/// #[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
/// #[repr(C)]
/// struct Node { value: u64, next: GlobalPtr<Node> }
///
/// let nodes = world.alloc_slab::<Node>(100)?;
/// let first = nodes.alloc(Node { value: 7, next: GlobalPtr::NULL })?;
/// let theirs = world.broadcast(first, 0);
/// assert_eq!(nodes.at(theirs).get().value, 7);
/// world.barrier();
/// nodes.free(first);
/// # Ok::<(), symheap::Error>(())
/// ```
///
/// A pointer that has been freed is recognised until its slot has been reused 2ᵍ times. Here g is 48
/// less the bits that number the members and a member's slots: 28 for 64 members with 16,384 slots
/// each, and never below 12. Beyond that it names another `T` of the slab, and nothing worse.
pub struct Slab<T> {
    values: SymSlice<T>,
    /// Each slot's word, and then the number of tickets taken.
    words: SymSlice<u64>,
    /// By ticket: the number of a freed slot plus 1, or 0.
    ring: SymSlice<u32>,
    tag: u64,
    slot_bits: u32,
    location_bits: u32,
    supply: Lock<Supply>,
}

/// Where this PE's next slot comes from.
#[derive(Default)]
struct Supply {
    /// The oldest ticket whose slot has not been reused.
    ticket: u64,
    /// The slots from this one on have never been used.
    fresh: usize,
}

impl Team {
    /// Allocates a slab with room for `capacity` values on each member. Collective.
    ///
    /// It takes 12 bytes of the symmetric heap for each value, beside the value's own.
    ///
    /// # Errors
    /// As for [`alloc`](Self::alloc), and if numbering the members and their slots takes more than
    /// 36 bits, or the slots alone more than 31.
    #[track_caller]
    pub fn alloc_slab<T: Element>(&self, capacity: usize) -> Result<Slab<T>> {
        /// The slabs whose first member this PE has been.
        static SLABS: AtomicU64 = AtomicU64::new(0);
        let bits = |count: usize| usize::BITS - count.saturating_sub(1).leading_zeros();
        let (slot_bits, n) = (bits(capacity), self.n_pes());
        let most = (LOCATION_BITS - bits(n)).min(31);
        let checked = (slot_bits <= most).then_some(()).ok_or_else(|| {
            error!(
                InvalidArgument,
                "a slab on {n} PEs has room for at most {} values on each, but {capacity} were asked for",
                1u64 << most
            )
        });
        self.agree_as(checked, Origin::caller())?;
        let topology = transport::get().topology;
        let count = SLABS.fetch_add((self.my_pe() == 0).into(), Relaxed);
        let mut serial = [count * topology.peers.len() as u64 + u64::from(topology.me.0)];
        self.broadcast_bytes(Buffers::in_place(&mut serial), 0, Origin::caller());
        Ok(Slab {
            values: self.alloc_slice(capacity)?,
            words: self.alloc_slice(capacity + 1)?,
            ring: self.alloc_slice(capacity)?,
            tag: (1 + serial[0] % TAGS) << TAG_SHIFT,
            slot_bits,
            location_bits: slot_bits + bits(n),
            supply: Lock::default(),
        })
    }
}

impl<T: Pod> Slab<T> {
    /// Puts `value` in a free slot of this PE. Whoever learns the pointer, in any way, sees the
    /// value. Not collective.
    ///
    /// # Errors
    /// If none of this PE's slots is free.
    #[track_caller]
    pub fn alloc(&self, value: T) -> Result<GlobalPtr<T>> {
        let slot = self.take_slot().ok_or_else(|| {
            error!(
                OutOfMemory,
                "all {} slots that {} has in {self} are in use; free some, or allocate a larger slab",
                self.capacity(),
                transport::get().topology.me
            )
        })?;
        self.values.local().at(slot).put(value);
        let word = self.words.local().at(slot);
        let generation = (word.load() >> self.location_bits) + 1;
        let location = self.team().my_pe() << self.slot_bits | slot;
        let bits = self.tag | (generation << self.location_bits & UNTAGGED) | location as u64;
        word.swap(bits);
        // The pointer may travel by a plain put.
        fence(SeqCst);
        Ok(GlobalPtr::from_bits(bits))
    }

    #[track_caller]
    fn take_slot(&self) -> Option<usize> {
        let capacity = Some(self.capacity()).filter(|&capacity| capacity > 0)?;
        let (ring, tickets) = (self.ring.local(), self.words.local().at(capacity));
        transport::get().assert_open();
        let mut slot = None;
        let describe = || format!("a free of {self} to arrive");
        // A free that has taken its ticket is about to fill its place, and later ones may have.
        wait::until(Wait::new(On::Network, &describe), || {
            let supply = &mut *self.supply.lock();
            let freed = ring.at(supply.ticket as usize % capacity).swap(0);
            if freed > 0 {
                slot = Some(freed as usize - 1);
                supply.ticket += 1;
            } else if supply.fresh < capacity {
                slot = Some(supply.fresh);
                supply.fresh += 1;
            }
            slot.is_some() || tickets.load() == supply.ticket
        });
        slot
    }

    /// A view of the value. Checking the pointer takes one read from its owner.
    ///
    /// # Panics
    /// If the pointer is null, is from another slab, or has been freed.
    #[inline]
    #[track_caller]
    pub fn at(&self, pointer: GlobalPtr<T>) -> Remote<'_, T> {
        match self.try_at(pointer) {
            Some(view) => view,
            None => self.refuse("follow", pointer),
        }
    }

    /// Like [`at`](Self::at), but `None` where that panics. It is for a pointer that another PE may
    /// free at any moment, as in a lock-free list. If one does so later, the view reads other values.
    #[inline]
    #[track_caller]
    pub fn try_at(&self, pointer: GlobalPtr<T>) -> Option<Remote<'_, T>> {
        let (pe, slot) = self.locate(pointer)?;
        (self.words.on(pe).at(slot).load() == pointer.bits).then(|| self.values.on(pe).at(slot))
    }

    /// Frees a value of any member. Its owner can reuse the room once this PE has called
    /// [`quiet`](Team::quiet) or a barrier, and usually sooner. Not collective.
    ///
    /// # Panics
    /// If the pointer is null, is from another slab, or has been freed.
    #[track_caller]
    pub fn free(&self, pointer: GlobalPtr<T>) {
        let Some((pe, slot)) = self.locate(pointer) else {
            self.refuse("free", pointer)
        };
        let (words, bits) = (self.words.on(pe), pointer.bits);
        if (words.at(slot).compare_exchange(bits, bits & UNTAGGED)).is_err() {
            self.refuse("free", pointer);
        }
        let ticket = words.at(self.capacity()).fetch_add(1) as usize;
        (self.ring.on(pe).at(ticket % self.capacity())).store(slot as u32 + 1);
        transport::flush_to(self.team().peer(pe));
    }

    /// The rank of the member that allocated the value, and holds it.
    ///
    /// # Panics
    /// If the pointer is null, or is from another slab.
    #[inline]
    #[track_caller]
    pub fn owner(&self, pointer: GlobalPtr<T>) -> usize {
        match self.locate(pointer) {
            Some((pe, _)) => pe,
            None => self.refuse("find the owner of", pointer),
        }
    }

    /// The number of slots on each member.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.values.len()
    }

    /// The team that allocated it.
    #[inline]
    pub fn team(&self) -> &Team {
        self.values.team()
    }

    /// The member and the slot, if the pointer can be one of this slab's.
    #[inline]
    fn locate(&self, pointer: GlobalPtr<T>) -> Option<(usize, usize)> {
        let location = pointer.bits as usize & ((1 << self.location_bits) - 1);
        let pe = location >> self.slot_bits;
        let slot = location - (pe << self.slot_bits);
        let is_ours = pointer.bits & !UNTAGGED == self.tag;
        (is_ours && pe < self.team().n_pes() && slot < self.capacity()).then_some((pe, slot))
    }

    #[cold]
    #[track_caller]
    fn refuse(&self, verb: &str, pointer: GlobalPtr<T>) -> ! {
        match self.locate(pointer) {
            _ if pointer.is_null() => panic!("cannot {verb} a null pointer in {self}"),
            None => panic!("cannot {verb} {pointer:?} in {self}: it is from another slab"),
            Some((pe, slot)) => panic!(
                "cannot {verb} the pointer to slot {slot} of PE {} in {self}: it has been freed already",
                self.team().world_pe(pe)
            ),
        }
    }
}

/// `the slab of app::Node in the world`.
impl<T: Pod> fmt::Display for Slab<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the slab of {} in {}", type_name::<T>(), self.team())
    }
}

impl<T: Pod> fmt::Debug for Slab<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (capacity, name) = (self.capacity(), type_name::<T>());
        write!(f, "Slab({capacity} of {name} in {})", self.team())
    }
}
