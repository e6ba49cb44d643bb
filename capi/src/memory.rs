//! The symmetric heap: C names an object by its address, so this holds the handles.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{PoisonError, RwLock, RwLockWriteGuard};
use std::{mem, ptr};

use symheap::bridge::{self, Object, Peer};

use crate::teams::{Team, TeamHandle};
use crate::{Routine, fail, setup};

const MALLOC_ALIGN: usize = 16;

struct Held {
    object: Object,
    /// The bytes that the program may use.
    size: usize,
}

/// By address. No collective runs under this lock.
static OBJECTS: RwLock<BTreeMap<usize, Held>> = RwLock::new(BTreeMap::new());

/// Whether any object has been allocated on a team other than the world.
static ANY_ON_TEAM: AtomicBool = AtomicBool::new(false);

fn objects() -> RwLockWriteGuard<'static, BTreeMap<usize, Held>> {
    OBJECTS.write().unwrap_or_else(PoisonError::into_inner)
}

fn hold(object: Object, size: usize) -> *mut u8 {
    let address = object.address();
    objects().insert(address.addr(), Held { object, size });
    address
}

/// Shows `look` the object that holds `address`, and where it starts.
fn find<R>(address: usize, look: impl FnOnce(usize, &Held) -> R) -> Option<R> {
    let objects = OBJECTS.read().unwrap_or_else(PoisonError::into_inner);
    let (&start, held) = objects.range(..=address).next_back()?;
    (address - start < held.object.capacity()).then(|| look(start, held))
}

/// The address and size of the object that holds `address`.
fn around(address: usize) -> Option<(usize, usize)> {
    find(address, |start, held| (start, held.size))
}

/// Member `turn`, modulo their number, of the team whose object holds `address`. `None` stands for
/// the world, so that a program that allocates on no other team is spared the search.
#[inline]
pub fn member_with(address: usize, turn: usize) -> Option<&'static Peer> {
    if !ANY_ON_TEAM.load(Relaxed) {
        return None;
    }
    find(address, |_, held| held.object.member(turn))
}

/// Takes the object at `ptr` out of the table. Ends the job unless `team` has one there.
fn take(routine: Routine, team: &Team, ptr: *mut u8) -> Held {
    let removed = objects().remove(&ptr.addr());
    let Some(held) = removed else {
        if let Some((start, size)) = around(ptr.addr()) {
            fail!(
                routine,
                "{ptr:p} is {} bytes into an object of {size} bytes at {start:#x}",
                ptr.addr() - start
            );
        } else if setup::library(routine)
            .core
            .heap
            .addresses
            .contains(&ptr.addr())
        {
            fail!(
                routine,
                "the object at {ptr:p} has already been freed, or was never allocated"
            );
        }
        fail!(routine, "{ptr:p} is not in the symmetric heap");
    };
    if !held.object.belongs_to(&team.core) {
        fail!(
            routine,
            "the object at {ptr:p} was allocated by another team, which must free it"
        );
    }
    held
}

/// The check that `SHMEM_DEBUG` adds.
pub fn check_within_object(routine: Routine, address: usize, len: usize) {
    match around(address) {
        Some((start, size)) if address + len <= start + size => {}
        Some((start, size)) => fail!(
            routine,
            "{len} bytes at {address:#x} run past the end of an object of {size} bytes at {start:#x}"
        ),
        None => fail!(
            routine,
            "address {address:#x} is in the symmetric heap, but in no allocated object"
        ),
    }
}

pub fn release_all() {
    drop(mem::take(&mut *objects()));
}

/// One PE speaks for the team, since all of them get the same error.
fn report(routine: Routine, team: &Team, message: impl std::fmt::Display) {
    if team.core.my_pe() == 0 {
        bridge::report(format_args!("{routine}: {message}"));
    }
}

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
            report(
                self.routine,
                self.team,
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
    if team.core != setup::library(routine).world.core {
        ANY_ON_TEAM.store(true, Relaxed);
    }
    let request = Request::new(routine, team);
    let if_unequal = |disagreement: &str| request.note_unequal(disagreement);
    match team
        .core
        .allocate(routine, [count, size], align, zeroed, &if_unequal)
    {
        Ok(object) => request.grant(object, count * size),
        Err(error) => {
            report(routine, team, error);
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
    if size != 0 && !alignment.is_power_of_two() {
        fail!(routine, "the alignment {alignment} is not a power of two");
    }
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
    if !ptr.is_null() && !setup::has_exited() {
        // SAFETY: the crate's conditions.
        take(routine, unsafe { team.get(routine) }, ptr)
            .object
            .free(routine);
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
    let world = &setup::library(routine).world;
    let mut held = take(routine, world, ptr);
    let request = Request::new(routine, world);
    let if_unequal = |disagreement: &str| request.note_unequal(disagreement);
    if let Err(error) = held.object.resize(routine, held.size, size, &if_unequal) {
        report(routine, world, error);
        hold(held.object, held.size);
        return ptr::null_mut();
    }
    request.grant(held.object, size)
}
