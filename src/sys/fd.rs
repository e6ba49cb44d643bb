//! File descriptors: waiting on them, writing to them, and handing them on.

use std::ffi::{CStr, c_int, c_short};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, IntoRawFd, OwnedFd, RawFd};
use std::ptr::null;
use std::time::{Duration, Instant};

use rustix::io::{FdFlags, retry_on_intr};

pub(crate) use rustix::stdio::{stderr, stdout};

/// Turns a return value of -1 into the error in `errno`.
fn check(code: c_int) -> io::Result<c_int> {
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
        let left = deadline.map(|deadline| {
            let left = deadline.saturating_duration_since(Instant::now());
            libc::timespec {
                tv_sec: left.as_secs() as _,
                tv_nsec: left.subsec_nanos().into(),
            }
        });
        let left = left.as_ref().map_or(null(), std::ptr::from_ref);
        // SAFETY: the pointer and the length describe `fds`, and the time is null or valid.
        match check(unsafe { libc::ppoll(fds.as_mut_ptr(), fds.len() as _, left, null()) }) {
            Ok(ready) => return ready > 0,
            Err(e) => assert_eq!(e.kind(), io::ErrorKind::Interrupted, "poll failed: {e}"),
        }
    }
}

/// Whether one of `fds` is readable or closed within `limit`.
pub(crate) fn poll_readable(fds: &[RawFd], limit: Duration) -> bool {
    let deadline = Instant::now().checked_add(limit);
    let readable = |&fd: &RawFd| interest(fd, libc::POLLIN);
    match fds {
        [only] => poll(&mut [readable(only)], deadline),
        _ => poll(&mut Vec::from_iter(fds.iter().map(readable)), deadline),
    }
}

/// Writes to a socket without raising SIGPIPE, which a C program does not ignore.
pub(crate) fn send(socket: impl AsFd, bytes: &[u8]) -> io::Result<usize> {
    let flags = rustix::net::SendFlags::NOSIGNAL;
    Ok(retry_on_intr(|| rustix::net::send(&socket, bytes, flags))?)
}

/// Sends all of `bytes` on a blocking socket.
pub(crate) fn send_all(socket: impl AsFd, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        bytes = &bytes[send(&socket, bytes)?..];
    }
    Ok(())
}

/// Writes all of `bytes`, and waits for room if `fd` does not block. It neither locks nor allocates.
pub(crate) fn write_all(fd: impl AsFd, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match retry_on_intr(|| rustix::io::write(&fd, bytes)) {
            Ok(count) => bytes = &bytes[count..],
            Err(rustix::io::Errno::AGAIN) => {
                poll(&mut [interest(fd.as_fd().as_raw_fd(), libc::POLLOUT)], None);
            }
            Err(e) => return Err(e.into()),
        }
    }
    Ok(())
}

/// The bytes that wait in a pipe, or 0 if `fd` is no pipe.
pub(crate) fn unread_in_pipe(fd: impl AsFd) -> usize {
    let unread = rustix::pipe::fcntl_getpipe_size(&fd).and_then(|_| rustix::io::ioctl_fionread(fd));
    unread.unwrap_or(0) as usize
}

/// A file in memory that has no path. `label` shows in `/proc`.
pub(crate) fn nameless_file(label: &CStr) -> io::Result<File> {
    Ok(rustix::fs::memfd_create(label, rustix::fs::MemfdFlags::CLOEXEC)?.into())
}

/// Lets a program that this process executes inherit `fd`. It neither locks nor allocates.
pub(crate) fn keep_on_exec(fd: impl AsFd) -> io::Result<()> {
    Ok(rustix::io::fcntl_setfd(fd, FdFlags::empty())?)
}

/// A copy of the descriptor that this process inherited as number `fd`.
pub(crate) fn copy_inherited(fd: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: duplicating a descriptor, open or not, touches no memory, and nothing owns the copy.
    unsafe { check(libc::fcntl(fd, libc::F_DUPFD_CLOEXEC, 3)).map(|fd| OwnedFd::from_raw_fd(fd)) }
}

/// Makes the inherited number `fd` lead to `target`, until this process executes another program.
pub(crate) fn replace_inherited(fd: RawFd, target: impl AsFd) -> io::Result<()> {
    // SAFETY: the call touches no memory, and `fd` stays open for whoever uses that number.
    check(unsafe { libc::dup3(target.as_fd().as_raw_fd(), fd, libc::O_CLOEXEC) }).map(drop)
}

/// Has the kernel send this process SIGKILL when anything happens to the pipe that it reads as `fd`.
pub(crate) fn kill_on_activity(fd: RawFd) {
    /// From Linux's `fcntl.h`; the `libc` crate lacks it.
    const F_SETSIG: c_int = 10;
    // SAFETY: these requests take integers and touch no memory.
    unsafe {
        libc::fcntl(fd, libc::F_SETOWN, std::process::id());
        libc::fcntl(fd, F_SETSIG, libc::SIGKILL);
        libc::fcntl(fd, libc::F_SETFL, libc::O_ASYNC);
    }
}

/// Opens `/dev/null` in the place of each standard stream that is closed. Otherwise the next file
/// to be opened would get that number, and with it whatever the program prints.
pub(crate) fn fill_standard_streams() {
    use rustix::fs::{Mode, OFlags};
    while let Ok(null) = rustix::fs::open(c"/dev/null", OFlags::RDWR, Mode::empty())
        && null.as_raw_fd() <= libc::STDERR_FILENO
    {
        let _ = null.into_raw_fd();
    }
}

/// Keeps the inherited number `fd` from the programs that this process executes.
pub(crate) fn close_inherited_on_exec(fd: RawFd) -> io::Result<()> {
    // SAFETY: `F_SETFD` takes an integer and touches no memory.
    check(unsafe { libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC) }).map(drop)
}

pub(crate) fn set_nonblocking(fd: impl AsFd) -> io::Result<()> {
    Ok(rustix::io::ioctl_fionbio(fd, true)?)
}

/// The reading and the writing end of a new terminal that passes output on unchanged, and has the
/// size of `model`. It does not become the controlling terminal.
pub(crate) fn pseudo_terminal(model: impl AsFd) -> io::Result<(OwnedFd, OwnedFd)> {
    use rustix::pty::{self, OpenptFlags};
    use rustix::termios::{self, OptionalActions, OutputModes};
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let reader = pty::openpt(flags)?;
    pty::unlockpt(&reader)?;
    let writer = pty::ioctl_tiocgptpeer(&reader, flags)?;
    let mut settings = termios::tcgetattr(&writer)?;
    settings.output_modes.remove(OutputModes::OPOST);
    termios::tcsetattr(&writer, OptionalActions::Now, &settings)?;
    termios::tcsetwinsize(&writer, termios::tcgetwinsize(model)?)?;
    Ok((reader, writer))
}

/// Whether two descriptors lead to the same file, pipe or terminal.
pub(crate) fn is_same_file(a: impl AsFd, b: impl AsFd) -> bool {
    let identity = |fd| rustix::fs::fstat(fd).map(|file| (file.st_dev, file.st_ino));
    identity(a.as_fd()).is_ok_and(|a| Ok(a) == identity(b.as_fd()))
}
