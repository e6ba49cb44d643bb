//! Copies the PEs' output to the launcher's, in whole lines.
//!
//! It has a thread of its own, so that a slow reader holds up the PEs that write and nothing else.

use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, PipeReader, PipeWriter, Read};
use std::os::fd::{AsFd, AsRawFd};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::ending::Ending;
use crate::sys::fd;
use crate::sys::signal::{self, Action};

/// A longer line is passed on in pieces, which bounds the launcher's memory.
const MAX_LINE: usize = 1 << 20;
/// The most that Linux lets an ordinary user's pipe hold.
const MAX_PIPE: u64 = 1 << 20;
/// On a terminal, a line that stays unfinished for this long is shown: it may be a prompt.
const PROMPT_DELAY: Duration = Duration::from_millis(250);

pub(super) struct Relay {
    /// Closed to say that all PEs have exited.
    running: PipeWriter,
    thread: JoinHandle<Vec<Sink>>,
}

impl Relay {
    /// `outputs` holds each PE's standard output and standard error.
    pub(super) fn start(outputs: Vec<[Option<File>; 2]>, tag: bool) -> io::Result<Self> {
        // A file that reaches `ulimit -f` is then an error like a full disk.
        signal::set_action(libc::SIGXFSZ, Action::Ignore);
        let mut sinks = vec![Sink::new(fd::stdout(), "standard output")?];
        // After `2>&1`, an unfinished line of one stream is in the other's way too.
        if !fd::is_same_file(fd::stdout(), fd::stderr()) {
            sinks.push(Sink::new(fd::stderr(), "standard error")?);
        }
        let pipes = outputs.into_iter().flatten().enumerate();
        let sources = pipes.map(|(id, pipe)| Source {
            id,
            pipe,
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

    /// Passes on what the PEs have left in their pipes. It fails if any output has been lost.
    pub(super) fn finish(self, message_follows: bool) -> Result<(), Ending> {
        drop(self.running);
        let mut sinks = self.thread.join().expect("the relay does not panic");
        let loss = sinks.iter().find_map(Sink::loss);
        if let [.., stderr] = &mut sinks[..]
            && (message_follows || loss.is_some())
            && stderr.unfinished.is_some()
        {
            stderr.write(b"\n");
        }
        loss.map_or(Ok(()), Err)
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
        let mut fds: Vec<_> = fds.map(|raw| fd::interest(raw, libc::POLLIN)).collect();
        fd::poll(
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
        if fresh.is_empty() || sink.error.is_some() {
            self.pipe = None;
        }
    }

    /// Reads no more than a pipe can hold: a PE's child may keep it open, and keep writing.
    fn drain(&mut self, sink: &mut Sink) {
        if let Some(pipe) = self.pipe.take()
            && fd::set_nonblocking(&pipe).is_ok()
        {
            let _ = pipe.take(MAX_PIPE).read_to_end(&mut self.pending);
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
    name: &'static str,
    is_terminal: bool,
    /// The source whose line has been begun and not ended.
    unfinished: Option<usize>,
    /// Nothing is written after the first error.
    error: Option<io::Error>,
}

impl Sink {
    fn new(stream: impl AsFd, name: &'static str) -> io::Result<Self> {
        let file = File::from(stream.as_fd().try_clone_to_owned()?);
        Ok(Self {
            is_terminal: file.is_terminal(),
            file,
            unfinished: None,
            name,
            error: None,
        })
    }

    fn write(&mut self, text: &[u8]) {
        if self.error.is_none() {
            self.error = fd::write_all(&self.file, text).err();
        }
    }

    /// A reader that stops early, as `head` does, has lost nothing that it wanted.
    fn loss(&self) -> Option<Ending> {
        let error = self.error.as_ref()?;
        let cause = format!("cannot write the job's {}: {error}", self.name);
        (error.kind() != ErrorKind::BrokenPipe).then_some(Ending::new(1, cause))
    }
}
