//! Initialisation, finalisation and queries.
//!
//! The runtime starts once and ends when the process exits. Initialising and finalising again only
//! open and close this layer.

use std::ffi::{c_char, c_int};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::sync::{Mutex, OnceLock};
use std::{env, mem, ptr};

use symheap::bridge::{self, Core};

use crate::pool::lock;
use crate::teams::{self, Team, TeamConfig};
use crate::{Routine, active_sets, address, contexts, fail, give, memory};

const NAME: &str = concat!("symheap ", env!("CARGO_PKG_VERSION"), "\0");
const THREAD_MULTIPLE: c_int = 3;

pub struct Library {
    pub core: Core,
    pub world: Team,
    pub shared: Team,
    /// `SHMEM_DEBUG` is set.
    pub debug: bool,
}

static LIBRARY: OnceLock<Library> = OnceLock::new();
/// [`LIBRARY`] while it is initialised, and otherwise null.
static OPEN: AtomicPtr<Library> = AtomicPtr::new(ptr::null_mut());
/// Initialisations that have not been finalised.
static DEPTH: Mutex<usize> = Mutex::new(0);
static FORKED: AtomicBool = AtomicBool::new(false);
static EXITED: AtomicBool = AtomicBool::new(false);

/// Whether the process is exiting and the job has ended. Exit handlers that were registered before
/// `shmem_init`, and destructors, run after that; routines that only tidy up then do nothing.
#[inline]
pub fn has_exited() -> bool {
    EXITED.load(Relaxed)
}

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

extern "C" fn on_load() {
    // A child still maps the job's heaps, and must not act as the PE.
    extern "C" fn in_child() {
        if LIBRARY.get().is_some() {
            FORKED.store(true, Relaxed);
            close();
        }
    }
    // These come first, so that `in_child` writes to the child's own variables.
    bridge::watch_forks();
    // SAFETY: the library is never unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
}

/// The initialised library. Ends the job if there is none.
#[inline]
pub fn library(routine: Routine) -> &'static Library {
    // SAFETY: the pointer is null or to `LIBRARY`. Acquire pairs with the store in `try_init`.
    unsafe { OPEN.load(Acquire).as_ref() }.unwrap_or_else(|| refuse(routine))
}

#[cold]
fn refuse(routine: Routine) -> ! {
    if FORKED.load(Relaxed) {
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

fn close() {
    address::close();
    OPEN.store(ptr::null_mut(), Relaxed);
}

fn try_init(routine: Routine) -> symheap::Result<()> {
    if FORKED.load(Relaxed) || has_exited() {
        refuse(routine);
    }
    let mut depth = lock(&DEPTH);
    let library = match LIBRARY.get() {
        Some(library) if *depth == 0 => {
            // No PE may put to another before that one has initialised again.
            library.world.core.sync(routine);
            library
        }
        Some(library) => library,
        None => start().map(|library| LIBRARY.get_or_init(|| library))?,
    };
    if *depth == 0 {
        address::open(library);
        // Release: pairs with the load in `library`.
        OPEN.store(ptr::from_ref(library).cast_mut(), Release);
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
    flush_on_termination();
    extern "C" fn after_the_runtime() {
        EXITED.store(true, Relaxed);
        close();
    }
    // SAFETY: the library is never unloaded. Exit handlers run in reverse order.
    unsafe { libc::atexit(after_the_runtime) };
    let core = bridge::start()?;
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
        let [heap, globals] = [&core.heap.addresses, &core.globals.addresses];
        let [heap_size, globals_size] = [heap.len(), globals.len()].map(bridge::bytes);
        bridge::report(format_args!(
            "heap: {heap_size} at {heap:#x?}; global variables: {globals_size} at {globals:#x?}"
        ));
    }
    Ok(Library {
        core,
        world,
        shared,
        debug: is_set("DEBUG"),
    })
}

/// The launcher ends a job by `SIGTERM`, and `shmem_global_exit` promises that output is flushed.
fn flush_on_termination() {
    extern "C" fn flush(signal: c_int) {
        // SAFETY: the process is ending. `fflush` is not meant for signal handlers: at worst it
        // repeats bytes that were being written, or blocks on a lock until the alarm.
        unsafe {
            libc::signal(libc::SIGALRM, libc::SIG_DFL);
            libc::alarm(1);
            // A child's buffers hold what its parent will write too.
            if !FORKED.load(Relaxed) {
                libc::fflush(ptr::null_mut());
            }
            libc::raise(signal);
        }
    }
    // SAFETY: zeros are a valid `sigaction`, and `flush` has a handler's signature.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(libc::SIGTERM, ptr::null(), &mut action);
        if action.sa_sigaction == libc::SIG_DFL {
            action.sa_sigaction = flush as extern "C" fn(c_int) as usize;
            action.sa_flags = libc::SA_RESETHAND;
            libc::sigaction(libc::SIGTERM, &action, ptr::null_mut());
        }
    }
}

pub fn init(routine: Routine) {
    try_init(routine).unwrap_or_else(|error| fail!(routine, "{error}"));
}

pub unsafe fn init_thread(routine: Routine, requested: c_int, provided: *mut c_int) -> c_int {
    if !(0..=THREAD_MULTIPLE).contains(&requested) {
        fail!(
            routine,
            "the level {requested} is not one of the SHMEM_THREAD_* constants"
        );
    }
    if let Err(error) = try_init(routine) {
        bridge::report(format_args!("{routine}: {error}"));
        return 1;
    }
    // SAFETY: the crate's conditions.
    unsafe { give(routine, "provided", provided, THREAD_MULTIPLE) };
    0
}

pub fn start_pes(routine: Routine, _ignored: c_int) {
    if OPEN.load(Relaxed).is_null() {
        init(routine);
    }
}

pub fn finalize(routine: Routine) {
    if has_exited() {
        return;
    }
    let library = library(routine);
    let mut depth = lock(&DEPTH);
    library.world.core.finalize(routine, *depth == 1);
    *depth = depth.saturating_sub(1);
    if *depth == 0 {
        close();
        contexts::destroy_all(None);
        memory::release_all();
        teams::destroy_all();
        active_sets::forget_all();
    }
}

pub fn global_exit(routine: Routine, status: c_int) -> ! {
    if FORKED.load(Relaxed) {
        refuse(routine);
    }
    bridge::abort(status)
}

pub unsafe fn query_initialized(routine: Routine, initialized: *mut c_int) {
    // SAFETY: the crate's conditions. Acquire pairs with the store in `try_init`.
    unsafe {
        give(
            routine,
            "initialized",
            initialized,
            c_int::from(!OPEN.load(Acquire).is_null()),
        )
    }
}

pub unsafe fn query_thread(routine: Routine, provided: *mut c_int) {
    // SAFETY: the crate's conditions.
    unsafe { give(routine, "provided", provided, THREAD_MULTIPLE) }
}

/// Programs print their rank after finalising, and that is harmless.
#[inline]
fn started(routine: Routine) -> &'static Library {
    LIBRARY.get().unwrap_or_else(|| refuse(routine))
}

#[inline]
pub fn my_pe(routine: Routine) -> c_int {
    started(routine).world.core.my_pe() as c_int
}

#[inline]
pub fn n_pes(routine: Routine) -> c_int {
    started(routine).world.peers.len() as c_int
}

pub fn pe_accessible(routine: Routine, pe: c_int) -> c_int {
    (0..n_pes(routine)).contains(&pe).into()
}

pub unsafe fn version(routine: Routine, major: *mut c_int, minor: *mut c_int) {
    // SAFETY: the crate's conditions.
    unsafe {
        give(routine, "major", major, 1);
        give(routine, "minor", minor, 6);
    }
}

pub unsafe fn name(routine: Routine, name: *mut c_char) {
    crate::rma::check_local(routine, "name", name);
    // SAFETY: the buffer has `SHMEM_MAX_NAME_LEN` bytes, which is more.
    unsafe { name.copy_from(NAME.as_ptr().cast(), NAME.len()) }
}
