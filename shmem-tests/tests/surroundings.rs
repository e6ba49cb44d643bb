//! Jobs that start late, with closed streams or with few descriptors, or end in a signal handler.

mod c_support;

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use c_support::{assert_passed, build};
use shmem_tests::launchers::{HYDRA, OPEN_MPI, under};
use shmem_tests::{assert_line, assert_mentions};
use symheap::testing::{Job, Layout};

const LIFE: &str = env!("CARGO_BIN_EXE_life");

fn program() -> String {
    let path = build("surroundings", &["-pthread"]);
    path.to_str().unwrap().into()
}

fn symheap() -> String {
    let path = c_support::prefix().join("bin/symheap");
    path.to_str().unwrap().into()
}

#[test]
fn a_job_runs_with_its_standard_streams_closed() {
    let arguments = ["-c", r#"exec "$0" closed-streams <&- >&-"#, &program()];
    assert_passed(Job::new().run_program("sh", arguments));
    let alone = Job::new().pes([1]).env("SYMHEAP_NPES", "");
    assert_passed(alone.run_program("sh", arguments));
}

#[test]
fn a_low_soft_limit_on_descriptors_is_raised() {
    let job = Job::new().pes([9]).env("SYMHEAP_PEER_TIMEOUT", "20");
    assert_passed(job.run_program(program(), ["few-descriptors"]));
}

#[test]
fn a_signal_handler_can_end_the_job_whatever_it_has_interrupted() {
    let program = program();
    for (what, flushed) in [("mistake-in-malloc", "buffered"), ("mistake-in-stdio", "")] {
        for outcome in Job::new().run_program_failing(&program, [what]) {
            assert_eq!(outcome.status.code(), Some(1), "{what}: {outcome}");
            assert_mentions(&outcome, &["out of range", "PE 1 ended the job", flushed]);
        }
    }
}

#[test]
fn a_start_up_that_outlasts_the_timeout_is_reported_under_every_launcher() {
    let late =
        r#"[ "${PMI_RANK:-$PMIX_RANK}" = 1 ] && exec sleep 100; SYMHEAP_TIMEOUT=1 exec "$0""#;
    for (launcher, absent) in [
        (&[&*symheap(), "run"][..], "; not arrived: PE 1"),
        (HYDRA, ", which some PE has not reached"),
        (OPEN_MPI, ", which some PE has not reached"),
    ] {
        let outcome = under(launcher, 2, [Layout::OneHost], &["sh", "-c", late, LIFE]).remove(0);
        assert_eq!(outcome.status.code(), Some(1), "{outcome}");
        assert_line(
            &outcome,
            &["PE 0: has waited", &format!("for start-up{absent}")],
        );
        assert_mentions(&outcome, &["SYMHEAP_TIMEOUT has passed"]);
    }
}

#[test]
fn sigusr1_during_start_up_names_the_late_pe_and_the_job_goes_on() {
    // PE 0 joins when it has read a line. PE 2 asks until PE 1 has begun to wait and answers.
    let pe = r#"case $PMI_RANK in
                0) read -r ;;
                2) until [ -e "$1" ]; do kill -USR1 $PPID; sleep 0.1; done ;;
                esac; exec "$0""#;
    let answered = c_support::scratch().join("answered");
    let mut launcher = Command::new("timeout")
        .args(["60", &symheap(), "run", "-n", "3", "bash", "-c", pe, LIFE])
        .arg(&answered)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut errors = BufReader::new(launcher.stderr.take().unwrap()).lines();
    assert_mentions(
        &errors.next().unwrap().unwrap(),
        &["PE 1: has waited", "for start-up; not arrived: PE 0, PE 2"],
    );
    std::fs::write(answered, "").unwrap();
    launcher.stdin.take().unwrap().write_all(b"\n").unwrap();
    assert!(launcher.wait().unwrap().success());
}
