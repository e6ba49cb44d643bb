//! Turns the launcher's signals into bytes on a socket, so that one `poll` waits for everything.
//!
//! A handler is used, not `signalfd`, because a program that becomes the launcher may already
//! have threads in which the signals cannot be blocked.

use std::ffi::{c_int, c_void};
use std::io::{self, Read};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::OnceLock;

use libc::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};

use crate::sys::fd;
use crate::sys::signal::{self, Action};

const CAUGHT: [c_int; 7] = [SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2];
/// Set in a signal's byte if a key was pressed for it.
const FROM_TERMINAL: u8 = 0x80;

/// Where the handler writes. Set before the handler is installed, and never closed.
static WRITER: OnceLock<UnixStream> = OnceLock::new();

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
        WRITER.set(writer).expect("a process runs one job");
        signal::set_action(libc::SIGPIPE, Action::Ignore);
        // What `nohup` ignores stays ignored, here and in the PEs.
        let mut caught = CAUGHT.to_vec();
        caught.retain(|&number| number == SIGCHLD || !signal::is_ignored(number));
        for &number in &caught {
            signal::set_action(number, Action::Call(record));
        }
        signal::unblock_all();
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
        for &number in &self.caught {
            signal::set_action(number, Action::Default);
        }
    }
}

extern "C" fn record(number: c_int, info: &libc::siginfo_t, _context: *mut c_void) {
    let typed = matches!(number, SIGINT | SIGQUIT) && info.si_code == libc::SI_KERNEL;
    let byte = number as u8 | if typed { FROM_TERMINAL } else { 0 };
    if let Some(writer) = WRITER.get() {
        signal::keeping_errno(|| _ = fd::send(writer, &[byte]));
    }
}
