//! This PE's part in a `shmem_global_exit`: one thread runs the program's exit handlers and
//! destructors, which is the only way to flush C++ streams, and the process ends.
//!
//! That thread calls `__cxa_finalize`, not `exit`, because it may have been interrupted inside the
//! library: the destructors of its thread-local variables and the runtime's exit handler would
//! then wait for locks that it holds.

use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize};
use std::time::Duration;

use symheap::bridge::{self, Action, exit_notice};

/// A PE that is stopped, or that computes under manual progress, does not answer.
pub const ANSWER_LIMIT: Duration = Duration::from_secs(2);
/// A handler may wait for a thread that is held in a collective.
pub const HANDLER_LIMIT: Duration = Duration::from_secs(3);

/// The thread that runs the handlers, or 0.
static THREAD: AtomicUsize = AtomicUsize::new(0);
static STATUS: AtomicI32 = AtomicI32::new(0);
/// This PE is the one that has the launcher end the job.
static ABORTS_JOB: AtomicBool = AtomicBool::new(false);
/// The PEs have yet to meet at the launcher.
static AWAITS_OTHERS: AtomicBool = AtomicBool::new(false);

fn this_thread() -> usize {
    // SAFETY: `pthread_self` has no preconditions.
    unsafe { libc::pthread_self() as usize }
}

/// Makes this thread the one that runs the handlers. It does not return if there is one already.
pub fn begin(status: i32) {
    // The launcher's signal must not cut the handlers short.
    bridge::set_blocked(libc::SIGTERM, true);
    if THREAD
        .compare_exchange(0, this_thread(), Relaxed, Relaxed)
        .is_err()
    {
        join_if_begun();
    }
    STATUS.store(status, Relaxed);
}

pub fn has_begun() -> bool {
    THREAD.load(Relaxed) != 0
}

/// Has this PE wait after its handlers until the others have run theirs.
pub fn await_others_afterwards() {
    AWAITS_OTHERS.store(true, Relaxed);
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
    // This flush is for a handler that never returns.
    bridge::flush_c_streams();
    // SAFETY: a null pointer stands for all handlers. Each is taken off the list before it is called.
    unsafe { __cxa_finalize(ptr::null_mut()) };
    bridge::flush_c_streams();
    give_up()
}

/// Ends the process without running any further handler.
pub fn give_up() -> ! {
    let (aborts_job, status) = (ABORTS_JOB.load(Relaxed), STATUS.load(Relaxed));
    if !aborts_job {
        bridge::set_action(libc::SIGTERM, Action::Default);
        bridge::set_blocked(libc::SIGTERM, false);
    }
    if AWAITS_OTHERS.swap(false, Relaxed) {
        // The others outlast the PE that ends the job, even if its handlers are slow.
        let limit = match aborts_job {
            true => ANSWER_LIMIT,
            false => 2 * ANSWER_LIMIT + HANDLER_LIMIT,
        };
        // The launcher cannot be told of an abort during the wait.
        bridge::abort_after(limit + Duration::from_secs(1), status);
        exit_notice::await_others(limit);
    }
    if aborts_job {
        bridge::abort(status);
    }
    sleep_for_ever()
}

fn sleep_for_ever() -> ! {
    loop {
        // SAFETY: `pause` has no preconditions.
        unsafe { libc::pause() };
    }
}
