//! This PE's part in a `shmem_global_exit`: one thread runs the program's exit handlers and
//! destructors, which is the only way to flush C++ streams, and the process ends.
//!
//! That thread calls `__cxa_finalize`, not `exit`, because it may have been interrupted inside the
//! library: the destructors of its thread-local variables and the runtime's exit handler would
//! then wait for locks that it holds.

use std::ffi::c_void;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize};
use std::{mem, ptr};

use symheap::bridge;

/// The thread that runs the handlers, or 0.
static THREAD: AtomicUsize = AtomicUsize::new(0);
static STATUS: AtomicI32 = AtomicI32::new(0);
/// This PE is the one that has the launcher end the job.
static ABORTS_JOB: AtomicBool = AtomicBool::new(false);

fn this_thread() -> usize {
    // SAFETY: `pthread_self` has no preconditions.
    unsafe { libc::pthread_self() as usize }
}

/// Makes this thread the one that runs the handlers. It does not return if there is one already.
pub fn begin(status: i32) {
    // The launcher's signal must not cut the handlers short.
    mask_termination(libc::SIG_BLOCK);
    if THREAD
        .compare_exchange(0, this_thread(), Relaxed, Relaxed)
        .is_err()
    {
        join_if_begun();
    }
    STATUS.store(status, Relaxed);
}

/// Has this PE end the job after its handlers, instead of waiting for the launcher's signal.
pub fn abort_job_afterwards() {
    ABORTS_JOB.store(true, Relaxed);
}

/// During a global exit, stops the calling thread for good unless it runs the handlers.
pub fn stop_other_thread() {
    if ![0, this_thread()].contains(&THREAD.load(Relaxed)) {
        sleep_for_ever();
    }
}

/// During a global exit, abandons the handler that is running and goes on with the next one.
pub fn join_if_begun() {
    stop_other_thread();
    if THREAD.load(Relaxed) == this_thread() {
        run_handlers();
    }
}

/// Runs the handlers that have not started yet, and ends the process.
pub fn run_handlers() -> ! {
    unsafe extern "C" {
        fn __cxa_finalize(library: *mut c_void);
    }
    // SAFETY: a null pointer stands for all streams, and for all handlers. Each handler is taken off
    // the list before it is called. The first flush is for a handler that never returns.
    unsafe {
        libc::fflush(ptr::null_mut());
        __cxa_finalize(ptr::null_mut());
        libc::fflush(ptr::null_mut());
    }
    give_up()
}

/// Ends the process without running any further handler.
pub fn give_up() -> ! {
    if ABORTS_JOB.load(Relaxed) {
        bridge::abort(STATUS.load(Relaxed));
    }
    // SAFETY: `SIG_DFL` is a valid action.
    unsafe { libc::signal(libc::SIGTERM, libc::SIG_DFL) };
    mask_termination(libc::SIG_UNBLOCK);
    sleep_for_ever()
}

fn mask_termination(how: i32) {
    // SAFETY: zeros are the empty set, which outlives the calls.
    unsafe {
        let mut set: libc::sigset_t = mem::zeroed();
        libc::sigaddset(&mut set, libc::SIGTERM);
        libc::pthread_sigmask(how, &set, ptr::null_mut());
    }
}

fn sleep_for_ever() -> ! {
    loop {
        // SAFETY: `pause` has no preconditions.
        unsafe { libc::pause() };
    }
}
