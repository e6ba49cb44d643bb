//! Copies the PEs' output to the launcher's, in whole lines.
//!
//! It has a thread of its own, so that a slow reader holds up the PEs that write and nothing else.

use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::MetadataExt;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::sys;

/// A longer line is passed on in pieces, which bounds the launcher's memory.
const MAX_LINE: usize = 1 << 20;
/// On a terminal, a line that stays unfinished for this long is shown: it may be a prompt.
const PROMPT_DELAY: Duration = Duration::from_millis(250);

pub(super) struct Relay {
    /// Closed to say that all PEs have exited.
    running: PipeWriter,
    thread: JoinHandle<Vec<Sink>>,
}

impl Relay {
    /// `outputs` holds each PE's standard output and standard error.
    pub(super) fn start(outputs: Vec<[File; 2]>, tag: bool) -> io::Result<Self> {
        let mut sinks = vec![Sink::new(io::stdout())?, Sink::new(io::stderr())?];
        // After `2>&1`, an unfinished line of one stream is in the other's way too.
        let identity = |sink: &Sink| sink.file.metadata().map(|file| (file.dev(), file.ino()));
        if identity(&sinks[0])? == identity(&sinks[1])? {
            sinks.pop();
        }
        let pipes = outputs.into_iter().flatten().enumerate();
        let sources = pipes.map(|(id, pipe)| Source {
            id,
            pipe: Some(pipe),
            tag: if tag {
                format!("[PE {}] ", id / 2)
            } else {
                String::new()
            },
            pending: Vec::new(),
            show_at: None,
        });
        let sources = sources.collect();
        let (stop, running) = io::pipe()?;
        let thread = thread::Builder::new().spawn(move || relay(sources, sinks, &stop))?;
        Ok(Self { running, thread })
    }

    /// Passes on what the PEs have left in their pipes.
    pub(super) fn finish(self, message_follows: bool) {
        drop(self.running);
        if let Ok([.., stderr]) = self.thread.join().as_deref_mut()
            && message_follows
            && stderr.unfinished.is_some()
        {
            stderr.write(b"\n");
        }
    }
}

fn relay(mut sources: Vec<Source>, mut sinks: Vec<Sink>, stop: &PipeReader) -> Vec<Sink> {
    let mut buffer = vec![0; 64 << 10];
    let sink_count = sinks.len();
    loop {
        let pipes = sources
            .iter()
            .map(|source| source.pipe.as_ref().map_or(-1, File::as_raw_fd));
        let fds = pipes.chain([stop.as_raw_fd()]);
        let mut fds: Vec<_> = fds.map(|fd| sys::interest(fd, libc::POLLIN)).collect();
        sys::poll(
            &mut fds,
            sources.iter().filter_map(|source| source.show_at).min(),
        );
        let stopping = fds[sources.len()].revents != 0;
        for (source, fd) in sources.iter_mut().zip(&fds) {
            let sink = &mut sinks[source.id % sink_count];
            if stopping {
                source.drain(sink);
            } else if fd.revents != 0 {
                source.read(&mut buffer, sink);
            } else if source.show_at.is_some_and(|time| time <= Instant::now()) {
                source.pass_on(source.pending.len(), sink);
            }
        }
        if stopping {
            return sinks;
        }
    }
}

/// One stream of one PE.
struct Source {
    /// Twice the PE, plus 1 for standard error.
    id: usize,
    pipe: Option<File>,
    tag: String,
    /// The start of a line.
    pending: Vec<u8>,
    /// When `pending` is passed on even without its end.
    show_at: Option<Instant>,
}

impl Source {
    fn read(&mut self, buffer: &mut [u8], sink: &mut Sink) {
        let Some(pipe) = &mut self.pipe else { return };
        let fresh = match pipe.read(buffer) {
            Err(e) if e.kind() == ErrorKind::Interrupted => return,
            result => &buffer[..result.unwrap_or(0)],
        };
        let held = self.pending.len();
        self.pending.extend_from_slice(fresh);
        let len = match fresh.iter().rposition(|&byte| byte == b'\n') {
            Some(newline) => held + newline + 1,
            None if fresh.is_empty() || self.pending.len() > MAX_LINE => self.pending.len(),
            None => 0,
        };
        self.pass_on(len, sink);
        // With the pipe closed, the PE meets the broken pipe that it would meet without us.
        if fresh.is_empty() || sink.broken {
            self.pipe = None;
        }
    }

    /// Reads only what is there now: a PE's child may keep the pipe open, and keep writing.
    fn drain(&mut self, sink: &mut Sink) {
        if let Some(pipe) = self.pipe.take() {
            let mut unread: libc::c_int = 0;
            // SAFETY: `FIONREAD` writes one `int`.
            unsafe { libc::ioctl(pipe.as_raw_fd(), libc::FIONREAD, &mut unread) };
            let _ = pipe.take(unread as u64).read_to_end(&mut self.pending);
        }
        self.pass_on(self.pending.len(), sink);
    }

    fn pass_on(&mut self, len: usize, sink: &mut Sink) {
        let mut text = Vec::with_capacity(len);
        for line in self.pending[..len].split_inclusive(|&byte| byte == b'\n') {
            if sink.unfinished != Some(self.id) {
                text.extend(sink.unfinished.map(|_| b'\n'));
                text.extend_from_slice(self.tag.as_bytes());
            }
            text.extend_from_slice(line);
            sink.unfinished = (!line.ends_with(b"\n")).then_some(self.id);
        }
        sink.write(&text);
        self.pending.drain(..len);
        let may_be_prompt = sink.is_terminal && !self.pending.is_empty();
        let earlier = self.show_at.filter(|_| len == 0);
        self.show_at = may_be_prompt.then(|| earlier.unwrap_or(Instant::now() + PROMPT_DELAY));
    }
}

/// The launcher's standard output or standard error.
struct Sink {
    /// A copy of the descriptor: the program that became the launcher may hold std's lock on it.
    file: File,
    is_terminal: bool,
    /// The source whose line has been begun and not ended.
    unfinished: Option<usize>,
    broken: bool,
}

impl Sink {
    fn new(stream: impl AsFd) -> io::Result<Self> {
        let file = File::from(stream.as_fd().try_clone_to_owned()?);
        Ok(Self {
            is_terminal: file.is_terminal(),
            file,
            unfinished: None,
            broken: false,
        })
    }

    fn write(&mut self, mut text: &[u8]) {
        while !text.is_empty() && !self.broken {
            match self.file.write(text) {
                Ok(count) => text = &text[count..],
                Err(e) if matches!(e.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                    sys::poll(
                        &mut [sys::interest(self.file.as_raw_fd(), libc::POLLOUT)],
                        None,
                    );
                }
                Err(_) => self.broken = true,
            }
        }
    }
}
