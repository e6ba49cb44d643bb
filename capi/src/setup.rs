//! Initialisation, finalisation and queries.
//!
//! The runtime starts once and ends when the process exits. Initialising and finalising again only
//! open and close this layer.

use std::env;
use std::ffi::{c_char, c_int};
use std::sync::Mutex;

use symheap::bridge;

use crate::error::{Routine, fail, give};
use crate::state::device::check_local;
use crate::state::library::{self, LIBRARY, Library, has_exited, is_forked, refuse, started};
use crate::state::slots::lock;
use crate::state::team::{Team, TeamConfig};
use crate::state::{objects, team_handle};
use crate::{active_sets, address, contexts, exit};

const NAME: &str = concat!("symheap ", env!("CARGO_PKG_VERSION"), "\0");
const THREAD_MULTIPLE: c_int = 3;

/// Initialisations that have not been finalised.
static DEPTH: Mutex<usize> = Mutex::new(0);

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

extern "C" fn on_load() {
    // A child still maps the job's heaps, and must not act as the PE.
    extern "C" fn in_child() {
        if LIBRARY.get().is_some() {
            library::set_forked();
            exit::close();
        }
    }
    // These come first, so that `in_child` writes to the child's own variables.
    bridge::watch_forks();
    // SAFETY: the library is never unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
}

fn try_init(routine: Routine) -> symheap::Result<()> {
    if is_forked() || has_exited() {
        refuse(routine);
    }
    let mut depth = lock(&DEPTH);
    let library = match LIBRARY.get() {
        Some(library) if *depth == 0 => {
            // No PE may put to another before that one has initialised again.
            library.world.core.restart(routine);
            library
        }
        Some(library) => library,
        None => {
            let library = start().map(|library| LIBRARY.get_or_init(|| library))?;
            exit::watch_notices();
            library
        }
    };
    if *depth == 0 {
        address::open(library);
        library::open(library);
    }
    *depth += 1;
    Ok(())
}

fn start() -> symheap::Result<Library> {
    let is_set = |name| {
        ["SHMEM_", "SMA_"]
            .iter()
            .any(|prefix| env::var_os(format!("{prefix}{name}")).is_some())
    };
    // It is in place before any PE can return from initialisation and end the job.
    exit::watch_termination();
    let core = bridge::start()?;
    exit::watch_exit();
    let team = |team| Team::new(team, TeamConfig::default());
    let (world, shared) = (team(core.world.clone()), team(core.world.split_host()?));
    if core.world.my_pe() == 0 && (is_set("VERSION") || is_set("INFO")) {
        println!("{}: OpenSHMEM 1.6", NAME.trim_end_matches('\0'));
    }
    if core.world.my_pe() == 0 && is_set("INFO") {
        let switches = [
            ("VERSION", "print the version"),
            ("INFO", "print this list"),
            ("DEBUG", "check transfers against heap objects"),
        ];
        for (name, effect) in switches {
            println!(
                "  SHMEM_{name:<17} {} (any value: {effect})",
                if is_set(name) { "set" } else { "not set" }
            );
        }
        for (name, value) in bridge::settings() {
            println!("  {name:<23} {value}");
        }
    }
    if is_set("DEBUG") {
        let (heap, globals) = (&core.heap.addresses, address::list(&core.globals));
        let globals_size = core.globals.iter().map(|run| run.addresses.len()).sum();
        let [heap_size, globals_size] = [heap.len(), globals_size].map(bridge::bytes);
        bridge::report(format_args!(
            "heap: {heap_size} at {heap:#x?}; global variables: {globals_size} at {globals}"
        ));
    }
    Ok(Library {
        core,
        world,
        shared,
        debug: is_set("DEBUG"),
    })
}

pub fn init(routine: Routine) {
    try_init(routine).unwrap_or_else(|error| fail!(routine, "{error}"));
}

/// Every level gets `SHMEM_THREAD_MULTIPLE`.
pub unsafe fn init_thread(routine: Routine, _requested: c_int, provided: *mut c_int) -> c_int {
    if let Err(error) = try_init(routine) {
        bridge::report(format_args!("{routine}: {error}"));
        return 1;
    }
    if !provided.is_null() {
        // SAFETY: the crate's conditions.
        unsafe { provided.write(THREAD_MULTIPLE) };
    }
    0
}

pub fn start_pes(routine: Routine, _ignored: c_int) {
    if library::if_open().is_none() {
        init(routine);
    }
}

/// A call that matches no initialisation does nothing.
pub fn finalize(routine: Routine) {
    // A child of `fork` must not take the lock, which another thread may have held.
    if has_exited() || is_forked() {
        return;
    }
    let mut depth = lock(&DEPTH);
    let Some(library) = library::if_open() else {
        return;
    };
    library.world.core.finalize(routine, *depth == 1);
    *depth -= 1;
    if *depth == 0 {
        exit::close_after_finalize();
        contexts::destroy_all();
        objects::release_all();
        team_handle::destroy_all();
        active_sets::forget_all();
    }
}

pub unsafe fn query_initialized(routine: Routine, initialized: *mut c_int) {
    // SAFETY: the crate's conditions.
    unsafe {
        give(
            routine,
            "initialized",
            initialized,
            c_int::from(library::if_open().is_some()),
        )
    }
}

pub unsafe fn query_thread(routine: Routine, provided: *mut c_int) {
    // SAFETY: the crate's conditions.
    unsafe { give(routine, "provided", provided, THREAD_MULTIPLE) }
}

#[inline]
pub fn my_pe(routine: Routine) -> c_int {
    started(routine).world.core.my_pe() as c_int
}

#[inline]
pub fn n_pes(routine: Routine) -> c_int {
    started(routine).world.peers.len() as c_int
}

pub unsafe fn version(routine: Routine, major: *mut c_int, minor: *mut c_int) {
    // SAFETY: the crate's conditions.
    unsafe {
        give(routine, "major", major, 1);
        give(routine, "minor", minor, 6);
    }
}

pub unsafe fn name(routine: Routine, name: *mut c_char) {
    check_local(routine, "name", name);
    // SAFETY: the buffer has `SHMEM_MAX_NAME_LEN` bytes, which is more.
    unsafe { name.copy_from(NAME.as_ptr().cast(), NAME.len()) }
}
