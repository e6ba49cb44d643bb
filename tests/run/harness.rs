//! Starts the command under a time limit, and collects what it prints.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

pub const SYMHEAP: &str = env!("CARGO_BIN_EXE_symheap");
/// Lets a script speak PMI-1: sends its argument, and leaves the answer in `$REPLY`.
pub const PMI: &str = r#"pmi() { echo "$1" >&$PMI_FD; read -r <&$PMI_FD; }
join() { pmi 'cmd=init pmi_version=1 pmi_subversion=1'; }
"#;

pub struct Running {
    pub child: Child,
    pub stdout: BufReader<ChildStdout>,
    /// Kills the launcher unless dropped in time.
    pub _watchdog: mpsc::Sender<()>,
}

#[derive(Debug)]
pub struct Ended {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub fn start(command: &mut Command) -> Running {
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let (watchdog, done) = mpsc::channel();
    let pid = child.id();
    std::thread::spawn(move || {
        if done.recv_timeout(Duration::from_secs(60)) == Err(mpsc::RecvTimeoutError::Timeout) {
            signal(pid, libc::SIGKILL);
        }
    });
    let stdout = BufReader::new(child.stdout.take().unwrap());
    Running {
        child,
        stdout,
        _watchdog: watchdog,
    }
}

impl Running {
    pub fn line(&mut self) -> String {
        let mut line = String::new();
        self.stdout.read_line(&mut line).unwrap();
        line
    }

    pub fn end(mut self) -> Ended {
        let mut stdout = String::new();
        drop(self.child.stdin.take());
        self.stdout.read_to_string(&mut stdout).unwrap();
        let output = self.child.wait_with_output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        Ended {
            code: output.status.code(),
            stdout,
            stderr,
        }
    }
}

impl Ended {
    pub fn sorted_lines(&self) -> Vec<&str> {
        assert_eq!(self.code, Some(0), "{self:?}");
        let mut lines: Vec<_> = self.stdout.lines().collect();
        lines.sort();
        lines
    }
}

pub fn signal(pid: u32, signal: i32) {
    // SAFETY: `kill` touches no memory.
    unsafe { libc::kill(pid as i32, signal) };
}

pub fn symheap(args: &[&str]) -> Ended {
    start(Command::new(SYMHEAP).args(args)).end()
}

pub fn script(options: &str, script: &str) -> Running {
    let mut command = Command::new(SYMHEAP);
    command.arg("run").args(options.split(' '));
    start(command.args(["bash", "-c", &format!("{PMI}{script}")]))
}
