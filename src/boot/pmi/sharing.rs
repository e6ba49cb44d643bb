//! Shares the process's one PMI-1 connection with an MPICH-like library.
//!
//! A server takes one `init`, and closes the connection at the first `finalize`, but the two
//! libraries may start and end in either order. So each gets a socket of its own to a thread that
//! passes on the first `init`, the last `finalize` and every other request, and returns each reply
//! to the library that spoke last. The program does not call both libraries' start or end at once.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;

use crate::sys::fd::{interest, poll, replace_inherited, send_all};

struct User {
    /// `None` once the library has closed its end.
    socket: Option<UnixStream>,
    /// The start of a request.
    inbox: Vec<u8>,
    /// Between its `init` and its `finalize`.
    active: bool,
}

/// Makes `fd`, where MPI looks for the server, lead to the thread. Returns our socket to it.
pub(super) fn interpose(server: File, fd: RawFd, mpi_is_running: bool) -> io::Result<UnixStream> {
    let (ours, from_us) = UnixStream::pair()?;
    let (theirs, from_mpi) = UnixStream::pair()?;
    replace_inherited(fd, theirs)?;
    let user = |socket, active| User {
        socket: Some(socket),
        inbox: Vec::new(),
        active,
    };
    let users = [user(from_us, false), user(from_mpi, mpi_is_running)];
    // When the thread ends, its sockets close, which both libraries report.
    std::thread::Builder::new()
        .name("symheap-pmi".into())
        .spawn(move || relay(server, users))?;
    Ok(ours)
}

fn relay(mut server: File, mut users: [User; 2]) -> io::Result<()> {
    let (mut buffer, mut asker) = ([0; 4096], 0);
    loop {
        let [ours, theirs] = users
            .each_ref()
            .map(|user| user.socket.as_ref().map_or(-1, AsRawFd::as_raw_fd));
        let mut fds = [ours, theirs, server.as_raw_fd()].map(|fd| interest(fd, libc::POLLIN));
        poll(&mut fds, None);
        if fds[2].revents != 0 {
            match (server.read(&mut buffer)?, &users[asker].socket) {
                (0, _) | (_, None) => return Ok(()),
                (len, Some(socket)) => send_all(socket, &buffer[..len])?,
            }
        }
        for who in (0..2).filter(|&who| fds[who].revents != 0) {
            let other_is_active = users[1 - who].active;
            let user = &mut users[who];
            let Some(socket) = &mut user.socket else {
                continue;
            };
            let len = socket.read(&mut buffer).unwrap_or(0);
            user.inbox.extend(&buffer[..len]);
            while let Some(end) = user.inbox.iter().position(|&byte| byte == b'\n') {
                let line: Vec<u8> = user.inbox.drain(..=end).collect();
                let answer: &[u8] = match line.split(u8::is_ascii_whitespace).next() {
                    Some(b"cmd=init") => {
                        user.active = true;
                        b"cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0\n"
                    }
                    Some(b"cmd=finalize") => {
                        user.active = false;
                        b"cmd=finalize_ack\n"
                    }
                    _ => b"",
                };
                if other_is_active && !answer.is_empty() {
                    send_all(&*socket, answer)?;
                } else {
                    asker = who;
                    send_all(&server, &line)?;
                }
            }
            if len == 0 {
                user.socket = None;
            }
        }
    }
}
