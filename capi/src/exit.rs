//! How the process of a PE ends: by `exit`, by `shmem_global_exit`, or by the launcher's `SIGTERM`.
//!
//! **`exit`.** Handlers run in the reverse order of their registration, so those that are older than
//! `shmem_init` run after ours. If the program has yet to finalise, one of them may do that, so the
//! PE stays in the job until this library's destructor, which the loader runs after the program's.
//!
//! **`shmem_global_exit`.** The caller writes the status to a word of every other PE, runs its own exit
//! handlers, and has the launcher end the job. A PE that gets `SIGTERM` and finds its word written
//! runs its handlers too. Under a launcher that may kill at once, an [`exit_notice`] comes first. Of
//! several callers, the first to mark a word of PE 0 acts for all.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{ptr, thread};

use symheap::bridge::{self, Action, Core, Op, Stream, exit_notice};

use crate::address;
use crate::error::Routine;
use crate::state::global_exit::{self, ANSWER_LIMIT, HANDLER_LIMIT};
use crate::state::library::{self, LIBRARY};

/// Among the core's control words: the one that the first caller of a global exit marks on PE 0.
const CALLED: usize = 0;
/// Among the core's control words: 0, or [`ANNOUNCED`] and the status of a global exit.
const STATUS: usize = 8;
const ANNOUNCED: u64 = 1 << 32;

/// The process is exiting with status 0, and the PE is still in the job.
static END_IS_DEFERRED: AtomicBool = AtomicBool::new(false);

/// Makes every routine that needs the library find it closed.
pub fn close() {
    address::close();
    library::close();
}

fn close_for_good() {
    library::set_exited();
    close();
}

/// Follows the last `shmem_finalize`. In an exit handler, the program cannot initialise again.
pub fn close_after_finalize() {
    if END_IS_DEFERRED.load(Relaxed) {
        library::set_exited();
    }
    close();
}

/// Takes the place of the runtime's exit handler. The runtime must have started.
pub fn watch_exit() {
    extern "C" fn at_exit(status: c_int, _: *mut c_void) {
        global_exit::join_if_begun();
        if status & 0xff == 0 && library::if_open().is_some() {
            END_IS_DEFERRED.store(true, Relaxed);
        } else {
            bridge::end_process(status);
            close_for_good();
        }
    }
    bridge::take_over_exit();
    bridge::on_exit(at_exit);
}

/// The loader runs it before libfabric's destructors, since that library was loaded later. In a
/// static link, the priority puts it after the program's own.
#[used]
#[unsafe(link_section = ".fini_array.00099")]
static ON_UNLOAD: extern "C" fn() = on_unload;

extern "C" fn on_unload() {
    // The progress thread still runs during a global exit, so libfabric's destructors must not.
    global_exit::join_if_begun();
    if END_IS_DEFERRED.load(Relaxed) {
        bridge::end_process(0);
        close_for_good();
    }
}

/// Flushes output on `SIGTERM`, by which the launcher ends a job, unless the program handles that.
pub fn watch_termination() {
    bridge::handle_if_default(libc::SIGTERM, on_termination);
}

/// Neither `fflush` nor an exit handler is meant for a signal handler. At worst they repeat bytes
/// that were being written, crash a process that is ending anyway, or block until the alarm.
extern "C" fn on_termination(signal: c_int, _: &libc::siginfo_t, _: *mut c_void) {
    bridge::set_action(signal, Action::Default);
    global_exit::stop_other_thread();
    bridge::set_action(libc::SIGALRM, Action::Default);
    // SAFETY: these have no preconditions. The signal stays pending while this handler runs.
    unsafe {
        libc::alarm(1);
        libc::raise(signal);
    }
    // A child's buffers hold what its parent will write too.
    if library::is_forked() {
        return;
    }
    if let Some(status) = announced_status() {
        global_exit::begin(status);
        close_for_good();
        global_exit::run_handlers();
    }
    bridge::flush_c_streams();
}

/// Lets another PE's global exit interrupt this one. [`LIBRARY`] must have been set.
pub fn watch_notices() {
    extern "C" fn on_notice(_: c_int, _: &libc::siginfo_t, _: *mut c_void) {
        let is_free = !library::is_forked() && !global_exit::has_begun();
        if let Some(status) = announced_status().filter(|_| is_free) {
            begin_with_limit(status);
            run_handlers_before_the_abort(true);
        }
    }
    if let Some(word) = status_word() {
        bridge::handle_if_default(exit_notice::SIGNAL, on_notice);
        exit_notice::watch(word);
    }
}

fn status_word() -> Option<&'static AtomicU64> {
    let core = &LIBRARY.get()?.core;
    let address = core.heap.addresses.start + core.control? + STATUS;
    // SAFETY: the word is aligned, stays mapped, and is only ever written whole.
    Some(unsafe { AtomicU64::from_ptr(ptr::with_exposed_provenance_mut(address)) })
}

fn announced_status() -> Option<c_int> {
    let word = status_word()?.load(Relaxed);
    (word != 0).then_some(word as c_int)
}

/// Tells the other PEs of a global exit, unless another caller does. Returns whether this one did.
fn announce(core: &Core, status: c_int) -> bool {
    let Some(control) = core.control else {
        return true;
    };
    // SAFETY: every PE has the control words, which are aligned and which no reference covers.
    unsafe {
        let called = core.peers[0].at(Stream::DEFAULT, control + CALLED);
        if called.fetch(Op::Write, [1u64; 2]) != 0 {
            return false;
        }
        let others = core.peers.iter();
        for peer in others.filter(|peer| peer.world_pe() != core.world.my_pe()) {
            let word = peer.at(Stream::DEFAULT, control + STATUS);
            word.store(ANNOUNCED | u64::from(status as u32));
        }
    }
    Stream::DEFAULT.quiet();
    true
}

/// Waits for the result of [`announce`]. Without one, this PE cannot count on another to end the job.
fn acts_for_all(announced: &mpsc::Receiver<bool>) -> bool {
    let start = Instant::now();
    // Once another caller has told this PE, PE 0 may be gone and never answer.
    while announced_status().is_none() {
        match announced.recv_timeout(Duration::from_millis(1)) {
            Ok(did_announce) => return did_announce,
            Err(_) if start.elapsed() > ANSWER_LIMIT => return true,
            Err(_) => {}
        }
    }
    false
}

pub fn global_exit(routine: Routine, status: c_int) -> ! {
    if library::is_forked() {
        library::refuse(routine);
    }
    begin_with_limit(status);
    let (done, announced) = mpsc::channel();
    let core = library::if_open().map(|library| &library.core);
    let announcer = thread::Builder::new().spawn(move || {
        let _ = done.send(core.is_none_or(|core| announce(core, status)));
    });
    if announcer.is_err() {
        bridge::abort(status);
    }
    let to_notify = core.filter(|_| exit_notice::is_in_use());
    if acts_for_all(&announced) {
        global_exit::abort_job_afterwards();
        let peers = to_notify.into_iter().flat_map(|core| core.peers);
        (peers.filter_map(bridge::Peer::process)).for_each(exit_notice::send);
    }
    run_handlers_before_the_abort(to_notify.is_some())
}

/// It comes before any allocation, since a signal handler may have interrupted `malloc`.
fn begin_with_limit(status: c_int) {
    global_exit::begin(status);
    bridge::abort_after(ANSWER_LIMIT + HANDLER_LIMIT, status);
}

fn run_handlers_before_the_abort(awaits_others: bool) -> ! {
    extern "C" fn on_crash(_: c_int, _: &libc::siginfo_t, _: *mut c_void) {
        global_exit::stop_other_thread();
        global_exit::give_up();
    }
    if awaits_others {
        global_exit::await_others_afterwards();
    }
    // Destructors may pull objects from under other threads, which must not change the status.
    for signal in [libc::SIGSEGV, libc::SIGBUS, libc::SIGABRT] {
        bridge::set_action(signal, Action::Call(on_crash));
    }
    close_for_good();
    global_exit::run_handlers()
}
