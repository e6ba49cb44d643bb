//! Allocating and freeing symmetric objects.

use std::cell::Cell;
use std::ptr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use symheap::ErrorKind;
use symheap::bridge::Object;

use crate::device;
use crate::error::Routine;
use crate::state::device::is_open;
use crate::state::library;
use crate::state::objects::{self, hold, take};
use crate::state::team::Team;
use crate::state::team_handle::TeamHandle;

const MALLOC_ALIGN: usize = 16;

/// A request for memory, in which the members may turn out to differ.
struct Request<'a> {
    routine: Routine,
    team: &'a Team,
    unequal: Cell<bool>,
}

impl<'a> Request<'a> {
    fn new(routine: Routine, team: &'a Team) -> Self {
        let unequal = Cell::new(false);
        Self {
            routine,
            team,
            unequal,
        }
    }

    fn note_unequal(&self, disagreement: &str) {
        static WARNED: AtomicBool = AtomicBool::new(false);
        self.unequal.set(true);
        if !WARNED.swap(true, Relaxed) {
            self.team.report(
                self.routine,
                format_args!("warning: {disagreement}; here and from now on, all get the largest"),
            );
        }
    }

    /// Holds the object. The program may use all of it if members asked for different sizes.
    fn grant(self, object: Object, asked: usize) -> *mut u8 {
        let size = if self.unequal.get() {
            object.capacity()
        } else {
            asked
        };
        hold(object, size)
    }
}

fn allocate(
    routine: Routine,
    team: &Team,
    [count, size]: [usize; 2],
    align: usize,
    zeroed: bool,
) -> *mut u8 {
    if count == 0 || size == 0 {
        return ptr::null_mut();
    }
    if team.core != library::get(routine).world.core {
        objects::expect_team_objects();
    }
    let request = Request::new(routine, team);
    let if_unequal = |disagreement: &str| request.note_unequal(disagreement);
    match team
        .core
        .allocate(routine, [count, size], align, zeroed, &if_unequal)
    {
        Ok(object) => request.grant(object, count * size),
        // Programs try alignments to see which are served.
        Err(error) if error.kind() == ErrorKind::InvalidArgument && !align.is_power_of_two() => {
            library::get(routine).warn(routine, error);
            ptr::null_mut()
        }
        Err(error) => {
            team.report(routine, error);
            ptr::null_mut()
        }
    }
}

pub unsafe fn malloc_on(routine: Routine, team: TeamHandle, size: usize) -> *mut u8 {
    // SAFETY: the crate's conditions.
    allocate(
        routine,
        unsafe { team.get(routine) },
        [size, 1],
        MALLOC_ALIGN,
        false,
    )
}

pub unsafe fn calloc_on(routine: Routine, team: TeamHandle, count: usize, size: usize) -> *mut u8 {
    // SAFETY: the crate's conditions.
    allocate(
        routine,
        unsafe { team.get(routine) },
        [count, size],
        MALLOC_ALIGN,
        true,
    )
}

pub unsafe fn align_on(
    routine: Routine,
    team: TeamHandle,
    alignment: usize,
    size: usize,
) -> *mut u8 {
    // SAFETY: the crate's conditions.
    allocate(
        routine,
        unsafe { team.get(routine) },
        [size, 1],
        alignment,
        false,
    )
}

pub unsafe fn free_on(routine: Routine, team: TeamHandle, ptr: *mut u8) {
    if !ptr.is_null() && !library::is_finalized() {
        // SAFETY: the crate's conditions.
        let team = unsafe { team.get(routine) };
        if !(is_open() && device::memory::free(routine, team, ptr)) {
            take(routine, team, ptr).object.free(routine);
        }
    }
}

/// Defines routines as their namesakes on the world.
macro_rules! on_world {
    ($($name:ident($($parameter:ident: $type:ty),*) $(-> $result:ty)? = $on_team:ident;)*) => {$(
        pub fn $name(routine: Routine, $($parameter: $type),*) $(-> $result)? {
            // SAFETY: the handle is predefined, and no pointer is followed.
            unsafe { $on_team(routine, TeamHandle::WORLD, $($parameter),*) }
        }
    )*};
}

on_world! {
    malloc(size: usize) -> *mut u8 = malloc_on;
    calloc(count: usize, size: usize) -> *mut u8 = calloc_on;
    align(alignment: usize, size: usize) -> *mut u8 = align_on;
    free(ptr: *mut u8) = free_on;
}

/// All of the heap suits atomics and signals equally.
pub fn malloc_with_hints(routine: Routine, size: usize, _hints: i64) -> *mut u8 {
    malloc(routine, size)
}

pub fn realloc(routine: Routine, ptr: *mut u8, size: usize) -> *mut u8 {
    if ptr.is_null() {
        return malloc(routine, size);
    }
    if size == 0 {
        free(routine, ptr);
        return ptr::null_mut();
    }
    let world = &library::get(routine).world;
    let mut held = take(routine, world, ptr);
    let request = Request::new(routine, world);
    let if_unequal = |disagreement: &str| request.note_unequal(disagreement);
    if let Err(error) = held.object.resize(routine, held.size, size, &if_unequal) {
        world.report(routine, error);
        hold(held.object, held.size);
        return ptr::null_mut();
    }
    request.grant(held.object, size)
}

pub unsafe fn heap_query(
    routine: Routine,
    size: *mut usize,
    free: *mut usize,
    largest: *mut usize,
) {
    let stats = library::get(routine).world.core.heap_stats();
    for (place, value) in [
        (size, stats.size),
        (free, stats.free),
        (largest, stats.largest_free),
    ] {
        if !place.is_null() {
            // SAFETY: the crate's conditions.
            unsafe { place.write(value) };
        }
    }
}
