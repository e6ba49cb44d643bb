//! Safe wrappers of the system calls that the launcher and its clients need.

use std::ffi::{c_int, c_short};
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::time::Instant;

/// Turns a return value of -1 into the error in `errno`.
pub(crate) fn check(code: c_int) -> io::Result<c_int> {
    if code == -1 {
        Err(io::Error::last_os_error())
    } else {
        Ok(code)
    }
}

/// An entry for [`poll`], which skips negative descriptors.
pub(crate) fn interest(fd: RawFd, events: c_short) -> libc::pollfd {
    libc::pollfd {
        fd,
        events,
        revents: 0,
    }
}

/// Sleeps until an entry is ready (true) or the deadline has passed (false).
pub(crate) fn poll(fds: &mut [libc::pollfd], deadline: Option<Instant>) -> bool {
    loop {
        let millis = deadline.map_or(-1, |deadline| {
            let left = deadline.saturating_duration_since(Instant::now());
            left.as_micros()
                .div_ceil(1000)
                .try_into()
                .unwrap_or(c_int::MAX)
        });
        // SAFETY: the pointer and the length describe `fds`.
        match check(unsafe { libc::poll(fds.as_mut_ptr(), fds.len() as _, millis) }) {
            Ok(ready) => return ready > 0,
            Err(e) => assert_eq!(e.kind(), io::ErrorKind::Interrupted, "poll failed: {e}"),
        }
    }
}

/// Writes to a socket without raising SIGPIPE, which a C program does not ignore.
pub(crate) fn send(socket: &impl AsRawFd, bytes: &[u8]) -> io::Result<usize> {
    loop {
        let (fd, start) = (socket.as_raw_fd(), bytes.as_ptr().cast());
        // SAFETY: the pointer and the length describe `bytes`.
        let sent = unsafe { libc::send(fd, start, bytes.len(), libc::MSG_NOSIGNAL) };
        match usize::try_from(sent).map_err(|_| io::Error::last_os_error()) {
            Err(e) if e.kind() == io::ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}

/// Sends all of `bytes` on a blocking socket.
pub(crate) fn send_all(socket: &impl AsRawFd, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        bytes = &bytes[send(socket, bytes)?..];
    }
    Ok(())
}

/// Safe to call between `fork` and `exec`.
pub(crate) fn close_on_exec(fd: RawFd, close: bool) -> io::Result<()> {
    let flags = if close { libc::FD_CLOEXEC } else { 0 };
    // SAFETY: `F_SETFD` takes an integer and touches no memory.
    check(unsafe { libc::fcntl(fd, libc::F_SETFD, flags) }).map(drop)
}

/// Has this new process killed when the thread of `parent` that forked it ends.
///
/// Safe to call between `fork` and `exec`.
pub(crate) fn die_with(parent: u32) -> io::Result<()> {
    // SAFETY: `PR_SET_PDEATHSIG` takes an integer and touches no memory.
    check(unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong) })?;
    if std::os::unix::process::parent_id() == parent {
        Ok(())
    } else {
        Err(io::Error::from_raw_os_error(libc::ESRCH))
    }
}

/// Signals a child that has not been reaped, or with a negative `pid` its process group.
pub(crate) fn kill(pid: libc::pid_t, signal: c_int) {
    // SAFETY: `kill` touches no memory.
    unsafe { libc::kill(pid, signal) };
}

/// This machine's name, as the PEs' own messages give it.
pub(super) fn host_name() -> String {
    let name = std::fs::read_to_string("/proc/sys/kernel/hostname");
    name.map_or_else(|_| "unknown".into(), |name| name.trim().into())
}

/// Raises the limit on open files to `wanted`, or returns the hard limit that forbids it.
pub(super) fn allow_open_files(wanted: libc::rlim_t) -> Result<(), libc::rlim_t> {
    let mut limit = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: `limit` is valid for writing.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
    limit.rlim_cur = limit.rlim_cur.max(wanted);
    // SAFETY: `limit` is valid for reading.
    match unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &limit) } {
        0 => Ok(()),
        _ => Err(limit.rlim_max),
    }
}
