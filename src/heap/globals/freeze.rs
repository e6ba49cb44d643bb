//! Holds back every write to the program's variables while they are moved.
//!
//! The program may have started threads before it initialised the library, and a write between the
//! copy and the new mapping would be lost. So the pages are made read-only, and a thread that
//! faults on them waits in a signal handler, then repeats its instruction.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicIsize};
use std::{fs, io};

use super::image::Segment;
use crate::sys::{fault, signal};

/// The frozen addresses, and the handler that ours displaced.
static WATCHED: OnceLock<(Range<usize>, fault::SavedAction)> = OnceLock::new();
static FROZEN: AtomicBool = AtomicBool::new(false);
/// A thread faults on frozen pages once. Any further fault there is the program's own.
static FAULTS_LEFT: AtomicIsize = AtomicIsize::new(1 << 16);

/// Runs `work`, which must not write to a static, while nobody can write to `segments`.
pub(super) fn while_frozen(
    segments: &[Segment],
    work: impl FnOnce() -> io::Result<()>,
) -> io::Result<()> {
    let (Some(first), Some(last)) = (segments.first(), segments.last()) else {
        return work();
    };
    let alone = fs::read_dir("/proc/self/task").is_ok_and(|threads| threads.count() == 1);
    // This thread's own signal handlers could write to variables too.
    signal::with_all_blocked(|| {
        if alone {
            return work();
        }
        FROZEN.store(true, Relaxed);
        install_handler(first.pages.start..last.pages.end);
        with_writers_held(segments, work)
    })
}

fn with_writers_held(
    segments: &[Segment],
    work: impl FnOnce() -> io::Result<()>,
) -> io::Result<()> {
    let protect = |mask: c_int| {
        segments.iter().try_for_each(|segment| {
            // SAFETY: the pages stay readable, and writers are held in `on_fault`.
            match unsafe {
                libc::mprotect(
                    segment.start(),
                    segment.pages.len(),
                    segment.protection & mask,
                )
            } {
                0 => Ok(()),
                _ => Err(io::Error::last_os_error()),
            }
        })
    };
    let result = protect(!libc::PROT_WRITE).and_then(|()| work());
    let thawed = protect(!0);
    // Release: pairs with the load in `on_fault`.
    FROZEN.store(false, Release);
    result.and(thawed)
}

/// The handler stays afterwards, because a thread may have faulted without having entered it yet.
fn install_handler(range: Range<usize>) {
    WATCHED.get_or_init(|| (range, fault::SavedAction::current()));
    fault::handle(on_fault);
}

extern "C" fn on_fault(_: c_int, info: &libc::siginfo_t, _: *mut c_void) {
    let Some((range, previous)) = WATCHED.get() else {
        return;
    };
    // Acquire: pairs with the store in `with_writers_held`.
    while FROZEN.load(Acquire) {
        std::thread::yield_now();
    }
    let is_watched = fault::address(info).is_some_and(|address| range.contains(&address));
    if !is_watched || FAULTS_LEFT.fetch_sub(1, Relaxed) <= 0 {
        previous.take_over(info);
    }
}
