//! Messages to the user, and the end of a job that cannot go on.
//!
//! The caller may be a signal handler that has interrupted `malloc` or stdio, and another thread may
//! hold any lock for ever. So nothing here allocates, and a timer cuts each step short.

use std::ffi::{c_int, c_void};
use std::fmt::{self, Write as _};
use std::io::{self, Write as _};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU8};
use std::time::Duration;

use super::member::MEMBER;
use crate::sys::{fd, open_files, process, signal};

/// The steps by which a process ends its job, in order.
#[derive(Clone, Copy)]
enum Step {
    Report = 1,
    Flush,
    TellLauncher,
}

impl Step {
    fn limit(self) -> Duration {
        match self {
            Self::Flush => Duration::from_millis(500),
            Self::Report | Self::TellLauncher => Duration::from_secs(3),
        }
    }

    /// Starts this step's timer. Returns false if some thread has come further.
    fn begin(self) -> bool {
        let is_current = STEP.fetch_max(self as u8, SeqCst) <= self as u8;
        if is_current {
            signal::set_alarm(self.limit(), step_is_overdue);
        }
        is_current
    }
}

/// The furthest [`Step`] that any thread has begun, or 0.
static STEP: AtomicU8 = AtomicU8::new(0);
/// The status with which the process is ending.
static STATUS: AtomicI32 = AtomicI32::new(1);

/// What saves a layer's buffers as the job ends early. It allocates nothing.
pub(crate) static BEFORE_ABORT: OnceLock<fn()> = OnceLock::new();

/// Has Rust's standard output allocate its buffer now, and not when [`abort`] flushes it.
pub(super) fn prepare() {
    let _ = io::stdout();
}

/// Collects text for standard error, in pieces that a pipe takes whole.
struct Pieces {
    bytes: [u8; libc::PIPE_BUF],
    len: usize,
}

impl Pieces {
    fn flush(&mut self) {
        // Rust's handle has a lock, which a stuck thread may be holding.
        let _ = fd::write_all(fd::stderr(), &self.bytes[..std::mem::take(&mut self.len)]);
    }
}

impl fmt::Write for Pieces {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for byte in text.bytes() {
            if self.len == self.bytes.len() {
                self.flush();
            }
            self.bytes[self.len] = byte;
            self.len += 1;
        }
        Ok(())
    }
}

/// Prints a message under this PE's name. Up to 4 KiB are one write, so that PEs' lines do not mix.
pub(crate) fn report(message: impl fmt::Display) {
    print_line(&message);
}

#[inline(never)]
fn print_line(message: &dyn fmt::Display) {
    let mut line = Pieces {
        bytes: [0; _],
        len: 0,
    };
    let _ = match MEMBER.get() {
        Some(member) => writeln!(line, "symheap: {}: {message}", member.me),
        None => writeln!(line, "symheap: {message}"),
    };
    line.flush();
}

/// Says, once, that this process cannot open another file, if that is so. Such a PE cannot accept a
/// connection, and the provider does not tell it.
pub(crate) fn report_if_out_of_descriptors() {
    static REPORTED: AtomicBool = AtomicBool::new(false);
    if let Some(limit) = open_files::own_exhausted_limit()
        && !REPORTED.swap(true, Relaxed)
    {
        report(format_args!(
            "has used all of its {limit} file descriptors, so raise `ulimit -n`"
        ));
    }
}

/// Prints a message and ends every PE.
#[cold]
pub(crate) fn fatal(message: impl fmt::Display) -> ! {
    Step::Report.begin();
    report_if_out_of_descriptors();
    report(message);
    abort(1)
}

/// Ends every PE with `status` after `limit`, whatever this process is doing by then.
///
/// A caller that allocates or locks on its way to [`abort`] calls this first.
#[cfg(feature = "bridge")]
pub(crate) fn abort_after(limit: Duration, status: i32) {
    if STEP.load(SeqCst) == 0 {
        STATUS.store(status, SeqCst);
        signal::set_alarm(limit, step_is_overdue);
    }
}

/// Ends every PE, with `status` as the job's.
#[cold]
pub(crate) fn abort(status: i32) -> ! {
    if STEP.load(SeqCst) < Step::Flush as u8 {
        STATUS.store(status, SeqCst);
    }
    if Step::Flush.begin() {
        BEFORE_ABORT.get().inspect(|save| save());
        process::flush_c_streams();
        // It panics if this thread was interrupted while it printed.
        let _ = std::panic::catch_unwind(|| io::stdout().flush());
    }
    tell_launcher_and_exit()
}

extern "C" fn step_is_overdue(_: c_int, _: &libc::siginfo_t, _: *mut c_void) {
    if STEP.load(SeqCst) == Step::TellLauncher as u8 {
        process::exit_now(STATUS.load(SeqCst));
    }
    tell_launcher_and_exit()
}

fn tell_launcher_and_exit() -> ! {
    static TELLING: AtomicBool = AtomicBool::new(false);
    let status = STATUS.load(SeqCst);
    if TELLING.swap(true, SeqCst) {
        // An exit now could overtake the other thread's request.
        std::thread::sleep(Step::TellLauncher.limit());
    } else {
        Step::TellLauncher.begin();
        // If another thread is talking to the launcher, it learns of the end from the exit instead.
        if let Some(Ok(mut launcher)) = MEMBER.get().map(|member| member.launcher.try_lock()) {
            launcher.abort(status);
        }
    }
    // Exit handlers would wait for the other PEs.
    process::exit_now(status)
}

/// Ends the job if it is dropped by a panic: the other PEs would wait for this one for ever, or
/// reach into memory that it has lent out.
pub(crate) struct NoUnwind(pub &'static str);

impl NoUnwind {
    /// Runs `body` under the guard. Unlike a test of `thread::panicking`, this lets a destructor
    /// use the library while some other panic unwinds.
    #[inline(always)]
    pub fn run<R>(self, body: impl FnOnce() -> R) -> R {
        let result = body();
        std::mem::forget(self);
        result
    }
}

impl Drop for NoUnwind {
    fn drop(&mut self) {
        fatal(format_args!(
            "panicked inside {}, which the other PEs cannot complete without it",
            self.0
        ));
    }
}
