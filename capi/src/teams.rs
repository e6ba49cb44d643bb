//! Making, destroying and querying teams.

use std::ffi::c_int;
use std::slice;

use symheap::bridge;

use crate::contexts;
use crate::error::{Routine, fail, give};
use crate::state::library;
use crate::state::team::{Team, TeamConfig};
use crate::state::team_handle::TeamHandle;

const NUM_CONTEXTS: i64 = 1;

pub unsafe fn destroy(routine: Routine, team: TeamHandle) {
    if library::is_finalized() {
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
            contexts::destroy_those_of(team);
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
    if selects_contexts(mask) {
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

/// Other bits select nothing that a configuration has.
fn selects_contexts(mask: i64) -> bool {
    mask & NUM_CONTEXTS != 0
}

unsafe fn read_config(routine: Routine, config: *const TeamConfig, mask: i64) -> TeamConfig {
    if !selects_contexts(mask) {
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
    let world = &library::get(routine).world;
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
