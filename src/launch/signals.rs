//! Turns the launcher's signals into bytes on a socket, so that one `poll` waits for everything.
//!
//! A handler is used, not `signalfd`, because a program that becomes the launcher may already
//! have threads in which the signals cannot be blocked.

use std::ffi::{c_int, c_void};
use std::io::{self, Read};
use std::os::fd::{AsRawFd, IntoRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::{mem, ptr};

use libc::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};

use super::sys;

const CAUGHT: [c_int; 7] = [SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2];
/// Set in a signal's byte if a key was pressed for it.
const FROM_TERMINAL: u8 = 0x80;

/// Where the handler writes. Set before the handler is installed, and never closed.
static WRITER: AtomicI32 = AtomicI32::new(-1);

pub(super) struct Signals {
    reader: UnixStream,
    caught: Vec<c_int>,
}

pub(super) struct Signal {
    pub number: c_int,
    /// The terminal signals the PEs itself: they are in the launcher's process group.
    pub reached_pes: bool,
}

impl Signals {
    pub(super) fn catch() -> io::Result<Self> {
        let (reader, writer) = UnixStream::pair()?;
        reader.set_nonblocking(true)?;
        writer.set_nonblocking(true)?;
        WRITER.store(writer.into_raw_fd(), Relaxed);
        set_action(libc::SIGPIPE, libc::SIG_IGN);
        let mut caught = Vec::new();
        for signal in CAUGHT {
            // What `nohup` ignores stays ignored, here and in the PEs.
            if set_action(signal, note as *const () as _) == libc::SIG_IGN && signal != SIGCHLD {
                set_action(signal, libc::SIG_IGN);
            } else {
                caught.push(signal);
            }
        }
        // SAFETY: all zeros is the empty set, and `none` outlives the call.
        unsafe {
            let none = mem::zeroed();
            libc::pthread_sigmask(libc::SIG_SETMASK, &none, ptr::null_mut());
        }
        Ok(Self { reader, caught })
    }

    pub(super) fn fd(&self) -> RawFd {
        self.reader.as_raw_fd()
    }

    /// Some of the signals that have arrived; the socket stays readable if there are more.
    pub(super) fn take(&self) -> Vec<Signal> {
        let mut bytes = [0; 256];
        let len = (&self.reader).read(&mut bytes).unwrap_or(0);
        let signal = |byte: &u8| Signal {
            number: (byte & !FROM_TERMINAL).into(),
            reached_pes: byte & FROM_TERMINAL != 0,
        };
        bytes[..len].iter().map(signal).collect()
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        for &signal in &self.caught {
            set_action(signal, libc::SIG_DFL);
        }
    }
}

/// Returns the previous action.
fn set_action(signal: c_int, handler: libc::sighandler_t) -> libc::sighandler_t {
    // SAFETY: all zeros is a valid `sigaction`, with an empty mask.
    let [mut new, mut old]: [libc::sigaction; 2] = unsafe { mem::zeroed() };
    new.sa_sigaction = handler;
    new.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_NOCLDSTOP;
    // SAFETY: `handler` is a standard action or `note`, which is async-signal-safe.
    let code = unsafe { libc::sigaction(signal, &new, &mut old) };
    sys::check(code).expect("these signals can be caught");
    old.sa_sigaction
}

extern "C" fn note(signal: c_int, info: *mut libc::siginfo_t, _context: *mut c_void) {
    // SAFETY: with `SA_SIGINFO` the kernel passes a valid `info`.
    let typed = matches!(signal, SIGINT | SIGQUIT) && unsafe { (*info).si_code } == libc::SI_KERNEL;
    let byte = signal as u8 | if typed { FROM_TERMINAL } else { 0 };
    // SAFETY: `write` reads one byte, and `errno` is this thread's own.
    unsafe {
        let errno = *libc::__errno_location();
        libc::write(WRITER.load(Relaxed), (&raw const byte).cast(), 1);
        *libc::__errno_location() = errno;
    }
}

/// A signal's usual name, such as `SIGKILL`.
pub(super) fn name(signal: c_int) -> String {
    macro_rules! names {
        ($($name:ident)*) => {
            match signal {
                $(libc::$name => stringify!($name).into(),)*
                _ => format!("signal {signal}"),
            }
        };
    }
    names!(SIGHUP SIGINT SIGQUIT SIGILL SIGTRAP SIGABRT SIGBUS SIGFPE SIGKILL SIGUSR1 SIGSEGV
           SIGUSR2 SIGPIPE SIGALRM SIGTERM SIGXCPU SIGXFSZ SIGSYS)
}
