//! The initialised library, and the message for a call that finds none.

use std::fmt::Display;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};

use symheap::bridge::{self, Core, Peer};

use super::global_exit;
use super::team::Team;
use crate::error::{Routine, fail};

pub struct Library {
    pub core: Core,
    pub world: Team,
    pub shared: Team,
    /// `SHMEM_DEBUG` is set.
    pub debug: bool,
}

impl Library {
    /// Whether `peer` runs this PE's executable, and so has its variables.
    pub fn shares_globals_with(&self, peer: &Peer) -> bool {
        let same = &self.core.same_executable;
        !self.has_several_executables()
            || same
                .binary_search_by_key(&peer.world_pe(), |peer| peer.world_pe())
                .is_ok()
    }

    pub fn has_several_executables(&self) -> bool {
        self.core.same_executable.len() < self.core.peers.len()
    }

    /// Under `SHMEM_DEBUG`, reports a call that is accepted although the specification forbids it.
    #[cold]
    pub fn warn(&self, routine: Routine, message: impl Display) {
        if self.debug {
            bridge::report(format_args!("{routine}: warning: {message}"));
        }
    }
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

/// Whether the process is exiting and the PE has finished. Exit handlers and destructors may run
/// after that; routines that only tidy up then do nothing.
#[inline]
pub fn has_exited() -> bool {
    let has_exited = EXITED.load(Relaxed);
    if has_exited {
        std::hint::cold_path();
        global_exit::stop_other_thread();
    }
    has_exited
}

/// Whether the last `shmem_finalize` has completed every operation and freed everything, so that a
/// request for either has been met.
#[inline]
pub fn is_finalized() -> bool {
    if_open().is_none() && (has_exited() || LIBRARY.get().is_some() && !is_forked())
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
    }
    global_exit::join_if_begun();
    if has_exited() {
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
