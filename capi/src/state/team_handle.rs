//! From a `shmem_team_t` to its team.

use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use symheap::bridge;

use super::library;
use super::slots::Slots;
use super::team::{Team, TeamConfig};
use crate::error::{Routine, fail};

/// `shmem_team_t`.
#[repr(transparent)]
#[derive(Clone, Copy, PartialEq)]
pub struct TeamHandle(pub *const Slot);

/// Owns a boxed team, or holds null once that has been destroyed.
#[derive(Default)]
pub struct Slot(AtomicPtr<Team>);

static TEAMS: Slots<Slot> = Slots::new();

impl TeamHandle {
    pub const INVALID: Self = Self(ptr::null());
    pub const WORLD: Self = Self(ptr::without_provenance(1));
    pub const SHARED: Self = Self(ptr::without_provenance(2));

    pub fn new(core: bridge::Team, config: TeamConfig) -> Self {
        let slot = TEAMS.take();
        // Release: pairs with the load in `get`.
        slot.0
            .store(Box::into_raw(Box::new(Team::new(core, config))), Release);
        Self(slot)
    }

    /// The team, for use until it is destroyed. Ends the job if there is none.
    #[inline]
    pub unsafe fn get<'a>(self, routine: Routine) -> &'a Team {
        let library = library::get(routine);
        if self == Self::WORLD {
            &library.world
        } else if self == Self::SHARED {
            &library.shared
        } else if self == Self::INVALID {
            fail!(routine, "the team is SHMEM_TEAM_INVALID")
        } else {
            // SAFETY: the crate's conditions; slots are never freed. Acquire pairs with `new`.
            let team = unsafe { (*self.0).0.load(Acquire).as_ref() };
            team.unwrap_or_else(|| fail!(routine, "the team {:p} has been destroyed", self.0))
        }
    }

    /// As [`get`](Self::get), for routines that accept `SHMEM_TEAM_INVALID`.
    pub unsafe fn get_valid<'a>(self, routine: Routine) -> Option<&'a Team> {
        // SAFETY: passed on to the caller.
        (self != Self::INVALID).then(|| unsafe { self.get(routine) })
    }
}

impl Slot {
    pub fn empty(&'static self) {
        // Pairs with the store in `TeamHandle::new`.
        let team = self.0.swap(ptr::null_mut(), AcqRel);
        if !team.is_null() {
            // SAFETY: the slot owned this box, and the program has finished with the team.
            drop(unsafe { Box::from_raw(team) });
            TEAMS.release(self);
        }
    }
}

pub fn destroy_all() {
    TEAMS.all().into_iter().for_each(Slot::empty);
}
