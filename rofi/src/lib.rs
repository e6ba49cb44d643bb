//! ROFI 0.5's C interface. `include/rofi.h` describes each function; this file has the life of a job.
//!
//! # Safety
//! A pointer that is not null is valid for the length that goes with it, for as long as the header
//! says that it is used.

#![allow(
    clippy::missing_safety_doc,
    reason = "the crate states the conditions once"
)]

mod atomics;
mod memory;
mod regions;
mod transfer;

use regions::Group;
use std::ffi::{CStr, c_char, c_int, c_uint};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use symheap::World;
use symheap::bridge::{self, Core, Stream};

/// Why a call is refused.
type Refusal = Box<dyn std::error::Error>;

struct Job {
    core: Core,
    world: World,
    everyone: Group,
    /// Where each PE has its heap, in its own process.
    heaps: Vec<usize>,
}

static JOB: OnceLock<Job> = OnceLock::new();
static FINISHED: AtomicBool = AtomicBool::new(false);

#[inline]
fn job() -> Result<&'static Job, Refusal> {
    match (JOB.get(), FINISHED.load(Relaxed)) {
        (Some(job), false) => Ok(job),
        (Some(_), true) => Err("it was called after rofi_finit".into()),
        (None, _) => Err("rofi_init has not been called, or has failed".into()),
    }
}

/// For functions that have no way to fail.
#[inline]
fn job_or_end(routine: &str) -> &'static Job {
    job().unwrap_or_else(|why| bridge::fatal(format_args!("{routine}: {why}")))
}

/// Runs a function's body, and prints why if it is refused.
#[inline]
fn attempt<R>(routine: &str, body: impl FnOnce(&'static Job) -> Result<R, Refusal>) -> Option<R> {
    let report = |why: &Refusal| bridge::report(format_args!("{routine}: {why}"));
    job().and_then(body).inspect_err(report).ok()
}

/// [`attempt`], with the result as 0 or -1.
#[inline]
fn status(routine: &str, body: impl FnOnce(&'static Job) -> Result<(), Refusal>) -> c_int {
    attempt(routine, body).map_or(-1, |()| 0)
}

#[inline]
fn not_null<T>(what: &str, pointer: *const T) -> Result<(), Refusal> {
    if pointer.is_null() {
        return Err(format!("{what} is NULL").into());
    }
    Ok(())
}

impl Job {
    #[inline]
    fn rank(&self, pe: u64) -> Result<usize, Refusal> {
        match self.heaps.len() {
            n if pe < n as u64 => Ok(pe as usize),
            n => Err(format!("PE {pe} is out of range for a job of {n} PEs").into()),
        }
    }
}

unsafe fn names(list: *const c_char) -> Vec<String> {
    // SAFETY: the crate's conditions.
    let list = (!list.is_null()).then(|| unsafe { CStr::from_ptr(list) }.to_string_lossy());
    let names = list.iter().flat_map(|list| list.split(';')).map(str::trim);
    names
        .filter(|name| !name.is_empty())
        .map(String::from)
        .collect()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rofi_init(providers: *const c_char, domains: *const c_char) -> c_int {
    // SAFETY: the crate's conditions.
    match unsafe { bridge::start_preferring(names(providers), names(domains)) } {
        Ok((core, world)) => {
            JOB.get_or_init(|| Job {
                everyone: Group::new(core.world.clone(), None),
                heaps: world.allgather(core.heap.addresses.start),
                core,
                world,
            });
            0
        }
        Err(why) => {
            bridge::report(format_args!("rofi_init: {why}"));
            -1
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn rofi_finit() -> c_int {
    status("rofi_finit", |job| {
        FINISHED.store(true, Relaxed);
        job.world.clone().finalize();
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn rofi_get_size() -> c_uint {
    job_or_end("rofi_get_size").world.n_pes() as c_uint
}

#[unsafe(no_mangle)]
extern "C" fn rofi_get_id() -> c_uint {
    job_or_end("rofi_get_id").world.my_pe() as c_uint
}

#[unsafe(no_mangle)]
extern "C" fn rofi_barrier() {
    job_or_end("rofi_barrier")
        .core
        .world
        .barrier("rofi_barrier");
}

/// Programs wait for a put by looping on this or on `rofi_wait`, so both may give up the core.
#[unsafe(no_mangle)]
extern "C" fn rofi_flush() -> c_int {
    status("rofi_flush", |_| {
        bridge::test(|| None::<()>);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn rofi_wait() -> c_int {
    status("rofi_wait", |_| {
        Stream::DEFAULT.quiet();
        bridge::test(|| None::<()>);
        Ok(())
    })
}
