//! Output that goes to a terminal, and output that cannot be written.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use rustix::pty::{self, OpenptFlags};

use crate::harness::{SYMHEAP, start};

#[test]
fn output_that_cannot_be_written_fails_the_command_with_the_cause() {
    let full = "standard output: No space left on device";
    for (line, code, cause) in [
        ("run -n 2 echo hi >/dev/full", 1, full),
        ("run -n 2 yes >/dev/full", 1, full),
        ("run -n 2 printf hi >/dev/full", 1, full),
        ("run -n 1 sh -c 'echo hi; exit 7' >/dev/full", 7, full),
        ("run -n 2 sh -c 'echo hi >&2' 2>/dev/full", 1, ""),
        ("run -n 2 seq 1000 >\"$1\"", 1, "File too large"),
        ("bench put --sizes 8 --iterations 1 >/dev/full", 1, full),
        ("soak -n 2 --seconds 0.01 >/dev/full", 1, full),
        ("soak --seconds 0.01 >/dev/full", 2, full),
        ("info >/dev/full", 2, full),
        ("--version >/dev/full", 2, full),
    ] {
        let limit = if line.contains("$1") { "1" } else { "hard" };
        let script = format!(r#"ulimit -f {limit}; exec "$0" {line}"#);
        let file = concat!(env!("CARGO_TARGET_TMPDIR"), "/limited-output");
        let ended = start(Command::new("bash").args(["-c", &script, SYMHEAP, file])).end();
        assert!(
            ended.code == Some(code) && ended.stderr.contains(cause),
            "{line}: {ended:?}"
        );
    }
}

#[test]
fn on_a_terminal_a_pes_lines_appear_at_once_and_in_order() {
    assert_eq!(print_on_a_terminal_and("exit"), Some(0));
}

#[test]
fn on_a_terminal_no_line_of_a_pe_that_crashes_is_lost() {
    assert_eq!(print_on_a_terminal_and("kill -SEGV $$"), Some(128 + 11));
}

/// Checks the lines that a PE prints before it runs `ending`, and returns the job's status.
fn print_on_a_terminal_and(ending: &str) -> Option<i32> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let screen = pty::openpt(flags).unwrap();
    pty::unlockpt(&screen).unwrap();
    let terminal = pty::ioctl_tiocgptpeer(&screen, flags).unwrap();
    // `cut` prints through C's library, and is still running when its line is due.
    let pe = "((PMI_RANK)) && exit; cut -c1-; for n in {1..100}; do echo $n >&$((1 + n % 2)); done";
    let mut launcher = Command::new("timeout")
        .args([
            "--foreground",
            "60",
            SYMHEAP,
            "run",
            "-n",
            "2",
            "bash",
            "-c",
            &format!("{pe}; {ending}"),
        ])
        .stdin(Stdio::piped())
        .stdout(terminal.try_clone().unwrap())
        .stderr(terminal)
        .spawn()
        .unwrap();
    let mut screen = BufReader::new(File::from(screen));
    let mut next_line = || {
        let mut line = String::new();
        screen.read_line(&mut line).map(|_| line).unwrap()
    };
    let mut input = launcher.stdin.take().unwrap();
    input.write_all(b"live\n").unwrap();
    assert_eq!(next_line(), "live\r\n");
    drop(input);
    for n in 1..=100 {
        assert_eq!(next_line(), format!("{n}\r\n"));
    }
    launcher.wait().unwrap().code()
}
