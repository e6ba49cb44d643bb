//! One PE under gdb, and standard input for any PE.

mod c_support;

use shmem_tests::assert_mentions;
use std::io::Write;
use std::process::{Command, Stdio};

const LIFE: &str = env!("CARGO_BIN_EXE_life");

/// Returns whether the command succeeded, and all that it printed.
fn given(input: &str, command: &mut Command) -> (bool, String) {
    let piped = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = piped.spawn().unwrap();
    _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    let output = child.wait_with_output().unwrap();
    (
        output.status.success(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

fn run(arguments: &[&str]) -> Command {
    let mut command = Command::new("timeout");
    command
        .arg("100")
        .arg(c_support::prefix().join("bin/symheap"))
        .args(["run", "-n", "3"])
        .args(arguments);
    command
}

#[test]
fn the_others_wait_for_a_pe_that_gdb_holds_whatever_the_time_limits() {
    let program = c_support::build("traced", &["-g"]);
    let mut command = run(&[
        "--gdb",
        "1",
        program.to_str().unwrap(),
        "a b",
        "$(false)",
        "*",
    ]);
    command.envs([
        ("SYMHEAP_PES_PER_HOST", "1"),
        ("SYMHEAP_TIMEOUT", "0.2"),
        ("SYMHEAP_PEER_TIMEOUT", "0.5"),
    ]);
    let input = "break step\nrun\nprint me\nshell sleep 2\ninfo proc cmdline\ncontinue\nquit\n";
    let (has_succeeded, output) = given(input, &mut command);
    assert_mentions(
        &output,
        &[", step ()", "$1 = 1", " a b $(false) *'", "passed"],
    );
    assert!(has_succeeded, "{output}");
}

#[test]
fn a_variable_does_the_same_and_leaving_gdb_early_ends_the_job() {
    let mut command = Command::new("timeout");
    command
        .args(["100", LIFE, "live"])
        .envs([("SYMHEAP_NPES", "3"), ("SYMHEAP_GDB", "2")]);
    let (has_succeeded, output) = given("run\nquit\n", &mut command);
    assert_mentions(&output, &["ready: 2 of 3", "exited normally"]);
    assert!(has_succeeded, "{output}");
    let (has_succeeded, output) = given("quit\n", &mut command);
    assert!(!has_succeeded && output.contains("PE 2 exited"), "{output}");
}

#[test]
fn standard_input_goes_to_the_pe_that_is_named() {
    let (_, output) = given("text\n", &mut run(&["--stdin", "2", "--tag-output", "cat"]));
    assert_eq!(output, "[PE 2] text\n");
    for (options, cause) in [
        (&["--stdin", "3"][..], "PEs 0 to 2"),
        (&["--gdb", "-1"], "the number of a PE"),
        (&["--gdb", "1", "--stdin", "2"], "needs standard input"),
    ] {
        let (has_succeeded, output) = given("", run(options).arg("cat"));
        assert!(!has_succeeded && output.contains(cause), "{output}");
    }
}
