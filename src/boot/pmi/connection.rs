//! A client's socket to a PMI-1 server: one request, then one reply.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::fs::FileTypeExt;
use std::time::Duration;

use super::sharing;
use crate::boot::launcher::{WATCH_PERIOD, Watch, let_output_drain};
use crate::boot::mpi_library::{Mpich, mpich};
use crate::error::{Result, error};
use crate::launch::wire::{self, Message};
use crate::sys;

/// Room for the records of the largest job that `symheap run` starts.
const MAX_REPLY: u64 = 128 << 20;

pub(super) struct Connection {
    socket: BufReader<File>,
    /// The server's own socket, if `socket` leads to the thread that shares it with MPI.
    direct: Option<File>,
}

impl Connection {
    fn new(socket: impl Into<OwnedFd>, direct: Option<File>) -> Self {
        Self {
            socket: BufReader::new(socket.into().into()),
            direct,
        }
    }

    /// Uses a copy of `fd`, and leaves that number to an MPI library.
    pub(super) fn inherit(fd: RawFd) -> Result<Self> {
        let file = sys::fd::copy_inherited(fd).ok().map(File::from);
        let is_socket = |file: &File| file.metadata().is_ok_and(|m| m.file_type().is_socket());
        let Some(socket) = file.filter(is_socket) else {
            return Err(error!(
                Launch,
                "PMI_FD is {fd}, which is not an open socket; a wrapper must pass it on, and a \
                 program that a PE starts needs PMI_FD and PMI_SIZE unset to be a job of its own"
            ));
        };
        let adopt = || {
            sys::fd::close_inherited_on_exec(fd)?;
            let mpi = mpich();
            if mpi == Mpich::Absent {
                return Ok(Self::new(socket, None));
            }
            let shared = sharing::interpose(socket.try_clone()?, fd, mpi == Mpich::Running)?;
            Ok(Self::new(shared, Some(socket)))
        };
        adopt().map_err(|e: io::Error| error!(Launch, "cannot use PMI_FD={fd}: {e}"))
    }

    pub(super) fn dial(address: &str) -> Result<Self> {
        let stream = TcpStream::connect(address)
            .and_then(|stream| stream.set_nodelay(true).map(|()| stream))
            .map_err(|e| {
                error!(
                    Launch,
                    "cannot reach the launcher at PMI_PORT={address}: {e}"
                )
            })?;
        Ok(Self::new(stream, None))
    }

    pub(super) fn send(&mut self, request: &str) -> Result<()> {
        sys::fd::send_all(self.socket.get_ref(), format!("{request}\n").as_bytes()).map_err(lost)
    }

    /// The socket on which a request is on its way even if the process exits at once.
    fn server(&self) -> &File {
        self.direct.as_ref().unwrap_or(self.socket.get_ref())
    }

    /// A second handle, good for [`Self::abort`] only.
    pub(super) fn spare(&self) -> Result<Self> {
        Ok(Self::new(self.copy_socket().map_err(lost)?, None))
    }

    pub(super) fn copy_socket(&self) -> io::Result<OwnedFd> {
        self.server().try_clone().map(OwnedFd::from)
    }

    /// Asks for the job to end. A `foreign` server is one that is not `symheap run`.
    ///
    /// It neither locks nor allocates, so a signal handler may call it.
    pub(super) fn abort(&self, status: i32, foreign: bool) {
        if foreign {
            let_output_drain();
        }
        let mut request = io::Cursor::new([0; 32]);
        let _ = writeln!(request, "cmd=abort exitcode={status}");
        let request = &request.get_ref()[..request.position() as usize];
        if sys::fd::send_all(self.server(), request).is_ok() && foreign {
            // Were our exit seen first, it would count as a crash, with another status.
            self.stirs_within(Duration::from_secs(1));
        }
    }

    /// Reads one message, which must be a successful `expected`.
    pub(super) fn receive(&mut self, expected: &str) -> Result<Message> {
        let mut line = Vec::new();
        self.socket
            .by_ref()
            .take(MAX_REPLY)
            .read_until(b'\n', &mut line)
            .map_err(lost)?;
        if !line.ends_with(b"\n") {
            return Err(lost(io::ErrorKind::UnexpectedEof.into()));
        }
        let good = |m: &Message| m.command() == expected && m.get("rc").is_none_or(|rc| rc == "0");
        Message::parse(&line).filter(good).ok_or_else(|| {
            let found = wire::excerpt(&line);
            error!(
                Launch,
                "the launcher answered `{found}` where PMI-1 has a successful `{expected}`"
            )
        })
    }

    pub(super) fn call(&mut self, request: &str, expected: &str) -> Result<Message> {
        self.send(request)?;
        self.receive(expected)
    }

    /// As [`Self::call`], for a request that is answered once every PE has made it.
    pub(super) fn call_together(
        &mut self,
        request: &str,
        expected: &str,
        foreign: bool,
        watch: &mut dyn Watch,
    ) -> Result<Message> {
        self.send(request)?;
        while !self.stirs_within(WATCH_PERIOD) {
            let mut absent = || {
                (!foreign)
                    .then(|| self.absent())
                    .flatten()
                    .unwrap_or_default()
            };
            watch.check(&mut absent)?;
        }
        self.receive(expected)
    }

    /// Asks `symheap run` which PEs this one is waiting for. The awaited reply may come instead.
    fn absent(&mut self) -> Option<Vec<usize>> {
        self.send("cmd=absent").ok()?;
        if !self.stirs_within(Duration::from_secs(60))
            || !self.socket.fill_buf().ok()?.starts_with(b"cmd=absent")
        {
            return None;
        }
        let reply = self.receive("absent_result").ok()?;
        reply
            .get("pes")?
            .split(',')
            .map(|pe| pe.parse().ok())
            .collect()
    }

    /// Whether the server has spoken, or speaks or hangs up within `limit`.
    pub(super) fn stirs_within(&self, limit: Duration) -> bool {
        !self.socket.buffer().is_empty()
            || sys::fd::poll_readable(&[self.socket.get_ref().as_raw_fd()], limit)
    }
}

fn lost(cause: io::Error) -> crate::Error {
    error!(Launch, "lost the connection to the launcher: {cause}")
}
