//! Runs a command under a time limit and collects its output.

use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use crate::launch::sys;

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
    let test = std::process::id();
    // SAFETY: `die_with` makes system calls only: it neither allocates nor locks.
    unsafe { command.pre_exec(move || sys::die_with(test)) };
    let start = Instant::now();
    let mut child = command.spawn()?;
    // It holds the pipe's writing ends.
    drop(command);

    let pid = child.id();
    let (running, ended) = mpsc::channel::<()>();
    let collector = thread::spawn(move || {
        let mut bytes = Vec::new();
        let result = reader.read_to_end(&mut bytes);
        wait_without_reaping(pid);
        drop(running);
        result.map(|_| bytes)
    });
    let timed_out = ended.recv_timeout(limit) == Err(RecvTimeoutError::Timeout);
    let elapsed = start.elapsed();
    // Also after a success: what a job leaves running must not outlive the test.
    sys::kill(-(pid as libc::pid_t), libc::SIGKILL);
    let bytes = collector.join().expect("the collector does not panic")?;
    let output = String::from_utf8_lossy(&bytes).into_owned();
    Ok(Ended {
        status: child.wait()?,
        output,
        elapsed,
        timed_out,
    })
}

/// An unreaped child keeps its number, so its group can still be signalled safely.
fn wait_without_reaping(pid: u32) {
    let mut info = std::mem::MaybeUninit::uninit();
    let flags = libc::WEXITED | libc::WNOWAIT;
    // SAFETY: `info` is valid for writing.
    while sys::check(unsafe { libc::waitid(libc::P_PID, pid, info.as_mut_ptr(), flags) })
        .is_err_and(|e| e.kind() == io::ErrorKind::Interrupted)
    {}
}
