//! Teams and their objects. Each collective takes the name of the C routine that it serves.

use super::Peer;
use crate::runtime;
use crate::sym::held::LockId;
use crate::team::{Allocation, Arena, Call, CallKind, Contents, Demand, Origin, has_pending_drops};
use crate::transport::wait::{self, On, Wait};
use crate::{ErrorKind, Result};
use std::time::{Duration, Instant};

/// A team. Dropping it is local.
#[derive(Clone, PartialEq)]
pub struct Team(pub(super) crate::Team);

/// This PE's hold on a symmetric object. Dropping it is local.
pub struct Object(Allocation);

impl Team {
    /// This PE's rank.
    #[inline]
    pub fn my_pe(&self) -> usize {
        self.0.my_pe()
    }

    /// The state of this PE's heap. It gives other members a moment to drop what this one has freed,
    /// since they may still be leaving the barrier of that call.
    pub fn heap_stats(&self) -> crate::HeapStats {
        let end = Instant::now() + Duration::from_secs(1);
        let describe = || "other members to free an object".into();
        wait::until(Wait::new(On::Network, &describe), || {
            self.0.heap_stats();
            !has_pending_drops() || Instant::now() > end
        });
        self.0.heap_stats()
    }

    /// The members, by rank.
    pub fn peers(&self) -> impl Iterator<Item = &'static Peer> {
        (0..self.0.n_pes()).map(|pe| Peer::wrap(self.0.peer(pe)))
    }

    /// The rank of `peer`, if it is a member.
    pub fn rank_of(&self, peer: &Peer) -> Option<usize> {
        self.0.team_pe(peer.world_pe())
    }

    /// See [`crate::Team::split_strided`].
    pub fn split_strided(
        &self,
        routine: &'static str,
        start: usize,
        stride: isize,
        size: usize,
    ) -> Result<Option<Self>> {
        Ok(self
            .0
            .split_strided_from(start, stride, size, Origin::Routine(routine))?
            .map(Self))
    }

    /// See [`crate::Team::split_2d`].
    pub fn split_2d(&self, routine: &'static str, columns: usize) -> Result<(Self, Self)> {
        let (row, column) = self.0.split_2d_from(columns, Origin::Routine(routine))?;
        Ok((Self(row), Self(column)))
    }

    /// See [`crate::Team::split_host`].
    pub fn split_host(&self) -> Result<Self> {
        self.0.split_host().map(Self)
    }

    /// See [`crate::Team::subteam`].
    pub fn subteam(&self, routine: &'static str, pes: &[usize]) -> Result<Self> {
        self.0.subteam_from(pes, Origin::Routine(routine)).map(Self)
    }

    /// Completes this PE's operations, and waits for all members to do so.
    #[inline]
    pub fn barrier(&self, routine: &'static str) {
        self.0
            .barrier_as(Call::new(CallKind::Barrier, Origin::Routine(routine)));
    }

    /// Waits for all members.
    #[inline]
    pub fn sync(&self, routine: &'static str) {
        self.0
            .sync_as(Call::new(CallKind::Sync, Origin::Routine(routine)));
    }

    /// The world's barrier that matches only itself, for an interface's end. If it `is_last`, the PE
    /// has then finished, unless it calls [`restart`](Self::restart).
    pub fn finalize(&self, routine: &'static str, is_last: bool) {
        // The detail tells it from the runtime's own end, after which a PE is gone.
        let call = Call::new(CallKind::Finalize, Origin::Routine(routine)).detail(1);
        runtime::finalize_barrier(&self.0, call, is_last);
        if is_last {
            runtime::suspend();
        }
    }

    /// Starts again after the last finalisation. No PE returns before all have called it.
    pub fn restart(&self, routine: &'static str) {
        runtime::resume();
        self.sync(routine);
    }

    /// Allocates `count` elements of `size` bytes; it is also a barrier. If members ask for different
    /// sizes, all get the largest, and `if_unequal` is told of it.
    pub fn allocate(
        &self,
        routine: &'static str,
        [count, size]: [usize; 2],
        align: usize,
        zeroed: bool,
        if_unequal: &dyn Fn(&str),
    ) -> Result<Object> {
        let contents = if zeroed {
            Contents::Zeros
        } else {
            Contents::Anything
        };
        let demand = Demand {
            arena: Arena::Heap,
            count,
            size,
            align,
            contents,
            if_unequal: Some(if_unequal),
        };
        self.0
            .allocate(demand, Origin::Routine(routine))
            .map(Object)
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        self.forget_locks();
    }
}

impl Object {
    fn forget_locks(&self) {
        LockId::forget_within(self.0.offset(), self.0.capacity());
    }

    /// This PE's copy.
    pub fn address(&self) -> *mut u8 {
        self.0.address()
    }

    /// The bytes set aside, which may be more than were asked for.
    pub fn capacity(&self) -> usize {
        self.0.capacity()
    }

    /// Whether `team` allocated it.
    pub fn belongs_to(&self, team: &Team) -> bool {
        *self.0.team() == team.0
    }

    /// Member `turn` of the team that allocated it, modulo their number.
    pub fn member(&self, turn: usize) -> &'static Peer {
        Peer::wrap(self.0.peer(turn % self.0.team().n_pes()))
    }

    /// Changes the size, in place if possible, and keeps the first `kept` bytes. Unequal sizes are
    /// treated as in [`Team::allocate`]. After an error the object is as it was.
    pub fn resize(
        &mut self,
        routine: &'static str,
        kept: usize,
        size: usize,
        if_unequal: &dyn Fn(&str),
    ) -> Result<()> {
        let origin = Origin::Routine(routine);
        self.forget_locks();
        match self.0.resize(kept, size, 1, origin) {
            Err(error) if error.kind() == ErrorKind::Mismatch => {
                if_unequal(&error.to_string());
                let mut largest = [size];
                self.0
                    .team()
                    .collective(Call::new(CallKind::Resize, origin), |collective| {
                        collective.round(&mut largest, |ours, theirs| {
                            ours[0] = ours[0].max(theirs[0])
                        });
                    });
                self.0.resize(kept, largest[0], 1, origin)
            }
            result => result,
        }
    }

    /// A barrier in which all members must name this object, and then the end of it.
    pub fn free(self, routine: &'static str) {
        let call = Call::new(CallKind::Free, Origin::Routine(routine)).with([self.0.offset().0, 0]);
        self.0.team().barrier_as(call);
        let reclaim = self.0.reclaimer();
        drop(self);
        reclaim();
    }
}
