//! This process's place in its job, and the one way to end the job early.

use crate::Result;
use crate::boot::Launcher;
use std::fmt;
use std::io::Write;
use std::sync::{Mutex, OnceLock, PoisonError};

/// A PE's rank in the world, as opposed to its rank in a team.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Pe(pub u32);

impl Pe {
    #[inline(always)]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl fmt::Display for Pe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PE {}", self.0)
    }
}

struct Job {
    me: Pe,
    launcher: Mutex<Box<dyn Launcher>>,
}

static JOB: OnceLock<Job> = OnceLock::new();

/// Records the launcher, and returns this PE.
pub(crate) fn join(launcher: Box<dyn Launcher>) -> Pe {
    let me = Pe(launcher.rank() as u32);
    assert!(
        JOB.set(Job {
            me,
            launcher: Mutex::new(launcher)
        })
        .is_ok(),
        "a process joins one job"
    );
    me
}

fn with_launcher<R>(call: impl FnOnce(&mut dyn Launcher) -> R) -> R {
    let job = JOB.get().expect("the job has been joined");
    call(&mut **job.launcher.lock().unwrap_or_else(PoisonError::into_inner))
}

/// Every PE's bytes, by way of the launcher. It is also a barrier.
pub(crate) fn allgather(mine: &[u8]) -> Result<Vec<Vec<u8>>> {
    with_launcher(|launcher| launcher.allgather(mine))
}

/// Tells the launcher that this PE ends in good order.
pub(crate) fn leave() {
    with_launcher(|launcher| launcher.finish());
}

/// Prints a message under this PE's name, in one write so that PEs' lines do not mix.
pub(crate) fn report(message: impl fmt::Display) {
    let line = match JOB.get() {
        Some(job) => format!("symheap: {}: {message}\n", job.me),
        None => format!("symheap: {message}\n"),
    };
    // SAFETY: the bytes are valid. Rust's handle has a lock, which a stuck thread may be holding.
    unsafe { libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) };
}

/// Prints a message and ends every PE.
#[cold]
pub(crate) fn fatal(message: impl fmt::Display) -> ! {
    report(message);
    abort(1)
}

/// Ends every PE, with `status` as the job's.
#[cold]
pub(crate) fn abort(status: i32) -> ! {
    flush_output();
    // If another thread is talking to the launcher, it learns of the end from the exit instead.
    if let Some(Ok(mut launcher)) = JOB.get().map(|job| job.launcher.try_lock()) {
        launcher.abort(status);
    }
    // SAFETY: `_exit` has no preconditions. Exit handlers would wait for the other PEs.
    unsafe { libc::_exit(status) }
}

/// Flushes Rust's and C's buffered output, unless another thread keeps it locked.
fn flush_output() {
    let (flushed, wait) = std::sync::mpsc::channel();
    let flush = move || {
        // SAFETY: a null stream stands for all open streams.
        unsafe { libc::fflush(std::ptr::null_mut()) };
        let _ = std::io::stdout().flush();
        let _ = flushed.send(());
    };
    if std::thread::Builder::new().spawn(flush).is_ok() {
        let _ = wait.recv_timeout(std::time::Duration::from_millis(500));
    }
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
