//! Runs a command under a time limit and collects its output.

use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use crate::sys::process;

pub(super) struct Ended {
    pub status: ExitStatus,
    pub output: String,
    pub elapsed: Duration,
    pub timed_out: bool,
}

pub(super) fn run(mut command: Command, limit: Duration) -> io::Result<Ended> {
    let (mut reader, writer) = io::pipe()?;
    command
        .stdin(Stdio::null())
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .process_group(0);
    process::prepare_child(&mut command, Vec::new(), None);
    let start = Instant::now();
    let mut child = command.spawn()?;
    // It holds the pipe's writing ends.
    drop(command);

    let pid = child.id();
    let (running, ended) = mpsc::channel::<()>();
    let collector = thread::spawn(move || {
        let mut bytes = Vec::new();
        let result = reader.read_to_end(&mut bytes);
        process::wait_without_reaping(pid);
        drop(running);
        result.map(|_| bytes)
    });
    let timed_out = ended.recv_timeout(limit) == Err(RecvTimeoutError::Timeout);
    let elapsed = start.elapsed();
    // Also after a success: what a job leaves running must not outlive the test.
    process::kill_group(pid);
    let bytes = collector.join().expect("the collector does not panic")?;
    let output = String::from_utf8_lossy(&bytes).into_owned();
    Ok(Ended {
        status: child.wait()?,
        output,
        elapsed,
        timed_out,
    })
}
