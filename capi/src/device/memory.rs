//! Allocating and freeing device objects.

use std::ffi::c_int;
use std::ptr;

use symheap::bridge::device::{Bases, DeviceTeam};

use crate::error::{Routine, fail, give};
use crate::state::device;
use crate::state::team::Team;
use crate::state::team_handle::TeamHandle;

/// The team's GPUs, which its first such call opens. Collective.
fn open(routine: Routine, team: &Team) -> symheap::Result<&DeviceTeam> {
    if team.gpus.get().is_none() {
        _ = team.gpus.set(DeviceTeam::new(routine, &team.core)?);
        device::open();
    }
    Ok(team.gpus.get().expect("it has just been set"))
}

/// As [`open`], for a routine that cannot fail.
pub fn gpus(routine: Routine, team: &Team) -> &DeviceTeam {
    open(routine, team).unwrap_or_else(|error| fail!(routine, "{error}"))
}

pub unsafe fn malloc_on(routine: Routine, team: TeamHandle, size: usize) -> *mut u8 {
    // SAFETY: the crate's conditions.
    let team = unsafe { team.get(routine) };
    if size == 0 {
        return ptr::null_mut();
    }
    match open(routine, team).and_then(|gpus| gpus.allocate(routine, size)) {
        Ok(object) => {
            let address = object.address();
            device::objects().insert(address.addr(), object);
            address
        }
        Err(error) => {
            team.report(routine, error);
            ptr::null_mut()
        }
    }
}

pub fn malloc(routine: Routine, size: usize) -> *mut u8 {
    // SAFETY: the handle is predefined.
    unsafe { malloc_on(routine, TeamHandle::WORLD, size) }
}

/// Frees the device object at `ptr`, and says whether there was one.
pub fn free(routine: Routine, team: &Team, ptr: *mut u8) -> bool {
    let Some(object) = device::objects().remove(&ptr.addr()) else {
        if device::is_on_gpu(routine, ptr) {
            fail!(
                routine,
                "{ptr:p} is device memory, but no live symmetric object starts there"
            );
        }
        return false;
    };
    if !object.belongs_to(&team.core) {
        fail!(
            routine,
            "the object at {ptr:p} was allocated by another team, which must free it"
        );
    }
    object.free(routine);
    true
}

pub unsafe fn bases(routine: Routine, team: TeamHandle, bases: *mut Bases) -> c_int {
    // SAFETY: the crate's conditions.
    unsafe {
        let team = team.get(routine);
        let opened = open(routine, team).inspect_err(|error| team.report(routine, error));
        opened.map_or(-1, |gpus| {
            give(routine, "bases", bases, gpus.bases());
            0
        })
    }
}
