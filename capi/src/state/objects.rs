//! The table of allocated objects: C names an object by its address, so this holds the handles.

use std::collections::BTreeMap;
use std::mem;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{PoisonError, RwLock, RwLockWriteGuard};

use symheap::bridge::{Object, Peer};

use super::team::Team;
use super::{device, library};
use crate::error::{Routine, fail};

pub struct Held {
    pub object: Object,
    /// The bytes that the program may use.
    pub size: usize,
}

/// By address. No collective runs under this lock.
static OBJECTS: RwLock<BTreeMap<usize, Held>> = RwLock::new(BTreeMap::new());

/// Whether any object has been allocated on a team other than the world.
static ANY_ON_TEAM: AtomicBool = AtomicBool::new(false);

fn objects() -> RwLockWriteGuard<'static, BTreeMap<usize, Held>> {
    OBJECTS.write().unwrap_or_else(PoisonError::into_inner)
}

/// Notes that a team other than the world is about to allocate.
pub fn expect_team_objects() {
    ANY_ON_TEAM.store(true, Relaxed);
}

pub fn hold(object: Object, size: usize) -> *mut u8 {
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
pub fn take(routine: Routine, team: &Team, ptr: *mut u8) -> Held {
    let removed = objects().remove(&ptr.addr());
    let Some(held) = removed else {
        if let Some((start, size)) = around(ptr.addr()) {
            fail!(
                routine,
                "{ptr:p} is {} bytes into an object of {size} bytes at {start:#x}",
                ptr.addr() - start
            );
        } else if library::get(routine)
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
        device::refuse(routine, ptr);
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
    drop(mem::take(&mut *device::objects()));
}
