//! The initialised library, and the message for a call that finds none.

use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};

use symheap::bridge::{self, Core};

use super::team::Team;
use crate::error::{Routine, fail};

pub struct Library {
    pub core: Core,
    pub world: Team,
    pub shared: Team,
    /// `SHMEM_DEBUG` is set.
    pub debug: bool,
}

/// Set by the first initialisation.
pub static LIBRARY: OnceLock<Library> = OnceLock::new();
/// [`LIBRARY`] while it is initialised, and otherwise null.
static OPEN: AtomicPtr<Library> = AtomicPtr::new(ptr::null_mut());
static FORKED: AtomicBool = AtomicBool::new(false);
static EXITED: AtomicBool = AtomicBool::new(false);

pub fn open(library: &'static Library) {
    // Release: pairs with the load in `if_open`.
    OPEN.store(ptr::from_ref(library).cast_mut(), Release);
}

pub fn close() {
    OPEN.store(ptr::null_mut(), Relaxed);
}

/// The library, between `shmem_init` and the last `shmem_finalize`.
#[inline]
pub fn if_open() -> Option<&'static Library> {
    // SAFETY: the pointer is null or to `LIBRARY`. Acquire pairs with the store in `open`.
    unsafe { OPEN.load(Acquire).as_ref() }
}

/// The initialised library. Ends the job if there is none.
#[inline]
pub fn get(routine: Routine) -> &'static Library {
    if_open().unwrap_or_else(|| refuse(routine))
}

/// Programs print their rank after finalising, and that is harmless.
#[inline]
pub fn started(routine: Routine) -> &'static Library {
    LIBRARY.get().unwrap_or_else(|| refuse(routine))
}

/// Whether this process is a child of a PE.
pub fn is_forked() -> bool {
    FORKED.load(Relaxed)
}

pub fn set_forked() {
    FORKED.store(true, Relaxed);
}

/// Whether the process is exiting and the job has ended. Exit handlers that were registered before
/// `shmem_init`, and destructors, run after that; routines that only tidy up then do nothing.
#[inline]
pub fn has_exited() -> bool {
    EXITED.load(Relaxed)
}

pub fn set_exited() {
    EXITED.store(true, Relaxed);
}

#[cold]
pub fn refuse(routine: Routine) -> ! {
    if is_forked() {
        bridge::report(format_args!(
            "{routine}: called in a child of fork, which is not a PE"
        ));
        // SAFETY: `_exit` has no preconditions. The link to the launcher is the parent's.
        unsafe { libc::_exit(1) }
    } else if has_exited() {
        fail!(
            routine,
            "called from an exit handler or destructor, after the job has ended"
        )
    } else if LIBRARY.get().is_some() {
        fail!(routine, "called after shmem_finalize")
    } else {
        fail!(routine, "called before shmem_init")
    }
}
