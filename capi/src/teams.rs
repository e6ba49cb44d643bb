//! Teams and their handles.

use std::ffi::c_int;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::{ptr, slice};

use symheap::bridge::{self, Peer};

use crate::pool::Pool;
use crate::{Routine, contexts, fail, give, setup};

const NUM_CONTEXTS: i64 = 1;

/// `shmem_team_t`.
#[repr(transparent)]
#[derive(Clone, Copy, PartialEq)]
pub struct TeamHandle(pub *const Slot);

/// `shmem_team_config_t`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct TeamConfig {
    /// Only remembered: a team can have any number of contexts.
    num_contexts: c_int,
}

/// Owns a boxed team, or holds null once that has been destroyed.
#[derive(Default)]
pub struct Slot(AtomicPtr<Team>);

pub struct Team {
    pub core: bridge::Team,
    pub peers: Box<[&'static Peer]>,
    config: TeamConfig,
}

static TEAMS: Pool<Slot> = Pool::new();

impl Team {
    pub fn new(core: bridge::Team, config: TeamConfig) -> Self {
        Self {
            peers: core.peers().collect(),
            core,
            config,
        }
    }

    /// The member numbered `pe`. Ends the job if there is none.
    pub fn peer(&self, routine: Routine, pe: c_int) -> &'static Peer {
        let last = self.peers.len() - 1;
        let found = self.peers.get(pe as usize);
        found.unwrap_or_else(|| {
            fail!(
                routine,
                "PE {pe} is out of range: the team has PEs 0 to {last}"
            )
        })
    }
}

impl TeamHandle {
    pub const INVALID: Self = Self(ptr::null());
    pub const WORLD: Self = Self(ptr::without_provenance(1));
    pub const SHARED: Self = Self(ptr::without_provenance(2));

    fn new(core: bridge::Team, config: TeamConfig) -> Self {
        let slot = TEAMS.take();
        // Release: pairs with the load in `get`.
        slot.0
            .store(Box::into_raw(Box::new(Team::new(core, config))), Release);
        Self(slot)
    }

    /// The team, for use until it is destroyed. Ends the job if there is none.
    #[inline]
    pub unsafe fn get<'a>(self, routine: Routine) -> &'a Team {
        let library = setup::library(routine);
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
    unsafe fn get_valid<'a>(self, routine: Routine) -> Option<&'a Team> {
        // SAFETY: passed on to the caller.
        (self != Self::INVALID).then(|| unsafe { self.get(routine) })
    }
}

impl Slot {
    fn empty(&'static self) {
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

pub unsafe fn destroy(routine: Routine, team: TeamHandle) {
    if crate::setup::has_exited() {
        return;
    }
    if team == TeamHandle::WORLD || team == TeamHandle::SHARED {
        fail!(
            routine,
            "SHMEM_TEAM_WORLD and SHMEM_TEAM_SHARED are predefined and cannot be destroyed"
        );
    }
    // SAFETY: the crate's conditions; what is left is a slot.
    unsafe {
        if team.get_valid(routine).is_some() {
            contexts::destroy_all(Some(team));
            (*team.0).empty();
        }
    }
}

pub unsafe fn my_pe(routine: Routine, team: TeamHandle) -> c_int {
    // SAFETY: the crate's conditions.
    unsafe { team.get_valid(routine) }.map_or(-1, |team| team.core.my_pe() as c_int)
}

pub unsafe fn n_pes(routine: Routine, team: TeamHandle) -> c_int {
    // SAFETY: the crate's conditions.
    unsafe { team.get_valid(routine) }.map_or(-1, |team| team.peers.len() as c_int)
}

pub unsafe fn get_config(
    routine: Routine,
    team: TeamHandle,
    mask: i64,
    config: *mut TeamConfig,
) -> c_int {
    // SAFETY: the crate's conditions.
    let Some(team) = (unsafe { team.get_valid(routine) }) else {
        return 1;
    };
    if selects_contexts(routine, mask) {
        // SAFETY: the crate's conditions.
        unsafe { give(routine, "config", config, team.config) };
    }
    0
}

pub unsafe fn translate_pe(routine: Routine, from: TeamHandle, pe: c_int, to: TeamHandle) -> c_int {
    // SAFETY: the crate's conditions.
    let (from, to) = unsafe { (from.get_valid(routine), to.get_valid(routine)) };
    let rank = || to?.core.rank_of(from?.peers.get(pe as usize)?);
    rank().map_or(-1, |rank| rank as c_int)
}

fn selects_contexts(routine: Routine, mask: i64) -> bool {
    if mask & !NUM_CONTEXTS != 0 {
        fail!(
            routine,
            "the mask {mask:#x} is neither 0 nor SHMEM_TEAM_NUM_CONTEXTS"
        );
    }
    mask != 0
}

unsafe fn read_config(routine: Routine, config: *const TeamConfig, mask: i64) -> TeamConfig {
    if !selects_contexts(routine, mask) {
        return TeamConfig::default();
    }
    // SAFETY: the crate's conditions.
    let config = unsafe { config.as_ref() };
    *config.unwrap_or_else(|| {
        fail!(
            routine,
            "the mask is {mask:#x}, but the configuration is a null pointer"
        )
    })
}

/// Says why no team was made, since a status cannot, and returns the status.
fn refuse(routine: Routine, parent: &Team, reason: impl std::fmt::Display) -> c_int {
    if parent.core.my_pe() == 0 {
        bridge::report(format_args!("{routine}: {reason}"));
    }
    1
}

#[allow(clippy::too_many_arguments, reason = "the specification's signature")]
pub unsafe fn split_strided(
    routine: Routine,
    parent: TeamHandle,
    start: c_int,
    stride: c_int,
    size: c_int,
    config: *const TeamConfig,
    mask: i64,
    new_team: *mut TeamHandle,
) -> c_int {
    // SAFETY: the crate's conditions.
    unsafe {
        give(routine, "new_team", new_team, TeamHandle::INVALID);
        let Some(parent) = parent.get_valid(routine) else {
            return 1;
        };
        let config = read_config(routine, config, mask);
        let (Ok(start), Ok(size)) = (usize::try_from(start), usize::try_from(size)) else {
            let reason = format_args!("start {start} and size {size} must not be negative");
            return refuse(routine, parent, reason);
        };
        let stride = if size == 1 { 1 } else { stride };
        match parent
            .core
            .split_strided(routine, start, stride as isize, size)
        {
            Ok(Some(team)) => new_team.write(TeamHandle::new(team, config)),
            Ok(None) => {}
            Err(error) => return refuse(routine, parent, error),
        }
    }
    0
}

#[allow(clippy::too_many_arguments, reason = "the specification's signature")]
pub unsafe fn split_2d(
    routine: Routine,
    parent: TeamHandle,
    xrange: c_int,
    x_config: *const TeamConfig,
    x_mask: i64,
    x_team: *mut TeamHandle,
    y_config: *const TeamConfig,
    y_mask: i64,
    y_team: *mut TeamHandle,
) -> c_int {
    // SAFETY: the crate's conditions.
    unsafe {
        give(routine, "xaxis_team", x_team, TeamHandle::INVALID);
        give(routine, "yaxis_team", y_team, TeamHandle::INVALID);
        let Some(parent) = parent.get_valid(routine) else {
            return 1;
        };
        let x_config = read_config(routine, x_config, x_mask);
        let y_config = read_config(routine, y_config, y_mask);
        let Ok(columns) = usize::try_from(xrange) else {
            return refuse(routine, parent, format_args!("xrange {xrange} is negative"));
        };
        match parent
            .core
            .split_2d(routine, parent.peers.len().min(columns))
        {
            Ok((row, column)) => {
                x_team.write(TeamHandle::new(row, x_config));
                y_team.write(TeamHandle::new(column, y_config));
            }
            Err(error) => return refuse(routine, parent, error),
        }
    }
    0
}

pub unsafe fn from_pe_list(
    routine: Routine,
    pes: *const c_int,
    count: c_int,
    new_team: *mut TeamHandle,
) -> c_int {
    let world = &setup::library(routine).world;
    if pes.is_null() || count < 1 {
        fail!(
            routine,
            "the list of {count} PEs at {pes:p} is empty, and must hold the caller"
        );
    }
    // SAFETY: the crate's conditions.
    let pes = unsafe { slice::from_raw_parts(pes, count as usize) };
    let pes: Vec<usize> = pes
        .iter()
        .map(|&pe| world.peer(routine, pe).world_pe())
        .collect();
    // A PE that returned an error would leave the others waiting for it.
    let team = world
        .core
        .subteam(routine, &pes)
        .unwrap_or_else(|error| fail!(routine, "{error}"));
    // SAFETY: the crate's conditions.
    unsafe {
        give(
            routine,
            "new_team",
            new_team,
            TeamHandle::new(team, TeamConfig::default()),
        )
    };
    0
}
