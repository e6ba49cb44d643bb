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
use std::{fs, io, mem, ptr};

use super::image::Segment;

/// The frozen addresses, and the handler that ours displaced.
static WATCHED: OnceLock<(Range<usize>, libc::sigaction)> = OnceLock::new();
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
    let _blocked = BlockedSignals::new();
    if alone {
        return work();
    }

    FROZEN.store(true, Relaxed);
    install_handler(first.pages.start..last.pages.end);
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
    // SAFETY: all zeros is a valid `sigaction`.
    let [mut ours, mut previous]: [libc::sigaction; 2] = unsafe { mem::zeroed() };
    // SAFETY: this only reads the current disposition.
    unsafe { libc::sigaction(libc::SIGSEGV, ptr::null(), &mut previous) };
    WATCHED.get_or_init(|| (range, previous));
    ours.sa_sigaction = on_fault as *const () as usize;
    ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART;
    // SAFETY: `on_fault` has the signature that `SA_SIGINFO` asks for.
    unsafe { libc::sigaction(libc::SIGSEGV, &ours, ptr::null_mut()) };
}

extern "C" fn on_fault(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    let Some((range, previous)) = WATCHED.get() else {
        return;
    };
    // SAFETY: the kernel passes a valid description of a segmentation fault.
    let (address, was_sent) = unsafe { ((*info).si_addr().addr(), (*info).si_code <= 0) };
    // Acquire: pairs with the store in `while_frozen`.
    while FROZEN.load(Acquire) {
        std::thread::yield_now();
    }
    if was_sent || !range.contains(&address) || FAULTS_LEFT.fetch_sub(1, Relaxed) <= 0 {
        // SAFETY: this puts back what was there. The repeated fault then goes to it.
        unsafe { libc::sigaction(signal, previous, ptr::null_mut()) };
        if was_sent {
            // SAFETY: `raise` has no preconditions.
            unsafe { libc::raise(signal) };
        }
    }
}

/// Blocks this thread's signals, and holds the mask to go back to.
struct BlockedSignals(libc::sigset_t);

impl BlockedSignals {
    fn new() -> Self {
        // SAFETY: all zeros is a valid signal set, and both calls get valid pointers.
        unsafe {
            let [mut all, mut previous]: [libc::sigset_t; 2] = mem::zeroed();
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_BLOCK, &all, &mut previous);
            Self(previous)
        }
    }
}

impl Drop for BlockedSignals {
    fn drop(&mut self) {
        // SAFETY: the set came from `pthread_sigmask`.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, ptr::null_mut()) };
    }
}
