//! Collective allocation from an [arena], and the end of an object's life.
//!
//! Each PE has a private map of its free ranges. Members [agree] on a range that is free on all of
//! them; other PEs are not involved and keep it. Dropping is local, and the [allocator] finds out
//! later that all members have.

mod agree;
mod allocator;
mod arena;
mod resize;
mod spare;

pub use allocator::HeapStats;
pub(super) use allocator::give_back_dropped;
#[cfg(feature = "bridge")]
pub(crate) use allocator::has_pending_drops;
pub(crate) use allocator::heap_peak;
pub(crate) use arena::Arena;

use super::members::{Team, member};
use crate::heap::{Offset, Region};
use crate::transport::{self, Peer};
use std::sync::Arc;

/// Objects from this size on come from the low end of the heap, and smaller ones from the high end,
/// so that a live counter does not split the space that large arrays need.
const LARGE: usize = 256 << 10;

/// What a member asks for.
#[derive(Clone, Copy)]
pub(crate) struct Demand<'a> {
    pub arena: Arena,
    pub count: usize,
    /// The size of each of `count` elements.
    pub size: usize,
    pub align: usize,
    pub contents: Contents<'a>,
    /// Members that ask for different sizes get an error, unless this is set: then it is given that
    /// error's message, and all get the largest size and alignment.
    pub if_unequal: Option<&'a dyn Fn(&str)>,
}

/// What a new object holds before any other member can reach it.
#[derive(Clone, Copy)]
pub(crate) enum Contents<'a> {
    Zeros,
    Anything,
    /// This many zeros. The rest belongs to members that need more, and is not touched here.
    ZerosUpTo(usize),
    /// These bytes, which fit the object.
    Copied(&'a [u8]),
}

impl<'a> Demand<'a> {
    pub fn of<T>(count: usize, contents: Contents<'a>) -> Self {
        Self {
            arena: Arena::Heap,
            count,
            size: size_of::<T>(),
            align: align_of::<T>(),
            contents,
            if_unequal: None,
        }
    }
}

/// One member's hold on a symmetric object.
pub(crate) struct Allocation {
    /// A copy of the team's list, which saves a load on every access.
    peers: Arc<[&'static Peer]>,
    arena: Arena,
    offset: Offset,
    /// The bytes set aside: whole granules, at least one.
    len: usize,
    align: usize,
    /// Its id in the allocation table.
    id: u64,
    team: Team,
}

impl Allocation {
    #[inline(always)]
    pub fn team(&self) -> &Team {
        &self.team
    }

    #[inline(always)]
    pub fn offset(&self) -> Offset {
        self.offset
    }

    #[inline(always)]
    #[track_caller]
    pub fn peer(&self, pe: usize) -> &'static Peer {
        member(&self.peers, pe)
    }

    /// The bytes set aside, which may be more than were asked for.
    #[cfg(feature = "bridge")]
    pub fn capacity(&self) -> usize {
        self.len
    }

    /// For an object that no member will reach again: a call that frees its range once it is dropped.
    #[cfg(feature = "bridge")]
    pub fn reclaimer(&self) -> impl FnOnce() + use<> {
        let (arena, team, id) = (self.arena, self.team.id(), self.id);
        move || allocator::lock(arena).free_last_drop(team, id)
    }

    /// All the bytes set aside on this PE.
    #[inline]
    pub fn region(&self) -> Region<'_> {
        transport::get()
            .topology
            .segment
            .local(self.offset, self.len)
    }

    /// The address of this PE's copy.
    #[inline]
    pub fn address(&self) -> *mut u8 {
        transport::get().topology.segment.mapping.at(self.offset)
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        allocator::drop_object(self.arena, &self.team, self.offset, self.len, self.id);
    }
}
