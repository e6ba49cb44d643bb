//! What a C++ program's destructors and streams can count on when its process ends.

mod c_support;

use std::fs;
use std::path::{Path, PathBuf};

use c_support::*;
use shmem_tests::launchers::{HYDRA, OPEN_MPI, under};
use symheap::testing::{Job, Layout, Outcome};

/// Builds `c/NAME.cpp` with the shared library or the static one.
fn build_cxx(name: &str, is_static: bool) -> PathBuf {
    let program = scratch().join(name);
    let mut compiler = tool("oshc++");
    compiler.args(STRICT).arg(source(&format!("{name}.cpp")));
    if is_static {
        compiler.arg(prefix().join("lib/libsymheap.a"));
        compiler.args(["-Wl,-S", "-ldl"]);
    }
    run(compiler.arg("-o").arg(&program));
    program
}

/// Runs `streams.cpp`, and counts the PEs whose file holds their text.
fn run_streams(program: &Path, layout: Layout, how: &str, status: i32) -> (Outcome, usize) {
    let files = program.with_file_name("file");
    let arguments = [how, &status.to_string(), files.to_str().unwrap()];
    let job = Job::new().layouts([layout]);
    with_files_written(program, job.program_outcomes(program, arguments).remove(0))
}

fn with_files_written(program: &Path, outcome: Outcome) -> (Outcome, usize) {
    let is_written = |pe: &usize| {
        fs::read_to_string(program.with_file_name(format!("file{pe}"))).unwrap() == "written\n"
    };
    let written = (0..outcome.pes).filter(is_written).count();
    (outcome, written)
}

#[test]
fn a_global_exit_flushes_the_streams_of_every_pe() {
    for is_static in [false, true] {
        let program = build_cxx("streams", is_static);
        for layout in [Layout::OneHost, Layout::Fabric, Layout::Mixed] {
            for (how, status) in [("one", 0), ("all", 7)] {
                let (outcome, written) = run_streams(&program, layout, how, status);
                assert_eq!(outcome.status.code(), Some(status), "{outcome}");
                let printed = outcome.output.matches("printed").count();
                assert_eq!([written, printed], [outcome.pes; 2], "{how}: {outcome}");
            }
        }
    }
}

#[test]
fn a_global_exit_flushes_the_streams_of_every_pe_under_foreign_launchers() {
    let program = build_cxx("streams", false);
    let files = program.with_file_name("file");
    let [command, files] = [&program, &files].map(|path| path.to_str().unwrap());
    for (launcher, layout, how, status) in [
        (HYDRA, Layout::OneHost, "one", "0"),
        (HYDRA, Layout::Mixed, "one", "7"),
        (HYDRA, Layout::Fabric, "one", "0"),
        (HYDRA, Layout::Fabric, "all", "7"),
        (OPEN_MPI, Layout::Mixed, "one", "7"),
    ] {
        let outcome = under(launcher, 3, [layout], &[command, how, status, files]).remove(0);
        let (outcome, written) = with_files_written(&program, outcome);
        assert_eq!(outcome.status.code(), status.parse().ok(), "{outcome}");
        let printed = outcome.output.matches("printed").count();
        assert_eq!([written, printed], [3; 2], "{how}: {outcome}");
    }
}

#[test]
fn a_global_exit_keeps_its_status_when_a_destructor_hangs_or_crashes() {
    let program = build_cxx("streams", false);
    for how in ["hanging", "crashing"] {
        let (outcome, written) = run_streams(&program, Layout::Mixed, how, 7);
        assert_eq!((outcome.status.code(), written), (Some(7), 2), "{outcome}");
    }
}

#[test]
fn a_job_that_fails_runs_no_destructors() {
    let (outcome, written) = run_streams(&build_cxx("streams", false), Layout::Mixed, "killed", 0);
    assert_eq!(
        (outcome.status.code(), written),
        (Some(137), 0),
        "{outcome}"
    );
}

#[test]
fn destructors_that_are_older_than_initialisation_may_communicate() {
    for is_static in [false, true] {
        let program = build_cxx("owner", is_static);
        for (who, destructors) in [("object", 1), ("function", 2), ("nobody", 2)] {
            for outcome in Job::new().run_program(&program, [who]) {
                let communicated = outcome.output.matches("communicated").count();
                assert_eq!(communicated, destructors * outcome.pes, "{who}: {outcome}");
            }
        }
    }
}

#[test]
fn a_threads_destructor_follows_its_puts_and_threads_leave_no_memory_behind() {
    assert_passed(Job::new().run_program(build("endings", &["-pthread"]), ["threads"]));
}

#[test]
fn a_pe_past_its_last_finalisation_has_finished_however_it_ends() {
    let program = build("endings", &["-pthread"]);
    for how in ["_exit", "exec", "twice"] {
        assert_passed(Job::new().run_program(&program, [how]));
    }
    for outcome in Job::new().run_program_failing(&program, ["status"]) {
        assert!(
            outcome.status.code() == Some(2) && outcome.output.contains("passed"),
            "{outcome}"
        );
    }
    let impatient = Job::new()
        .env("SYMHEAP_TIMEOUT", "3")
        .env("SYMHEAP_PEER_TIMEOUT", "3");
    assert_passed(
        impatient
            .layouts([Layout::Mixed])
            .run_program(&program, ["work"]),
    );
}

#[test]
fn a_pe_past_its_last_finalisation_has_finished_under_hydra() {
    let program = build("endings", &["-pthread"]);
    for how in ["exec", "twice"] {
        let command = [program.to_str().unwrap(), how];
        let outcomes = under(HYDRA, 3, [Layout::Mixed], &command);
        assert!(outcomes[0].status.success(), "{}", outcomes[0]);
        assert_passed(outcomes);
    }
}

#[test]
fn initialising_again_after_another_pe_has_gone_ends_the_job_and_says_so() {
    let program = build("endings", &["-pthread"]);
    let command = [
        "env",
        "SYMHEAP_PEER_TIMEOUT=3",
        program.to_str().unwrap(),
        "alone",
    ];
    let own = Job::new().pes([2]).run_program_failing(&program, ["alone"]);
    let died = "has died during the wait for sync in shmem_init";
    for (outcomes, cause) in [
        (
            own,
            "PE 0 initialized again, but PE 1 had finalized and exited",
        ),
        (under(HYDRA, 2, [Layout::OneHost], &command), died),
        (under(OPEN_MPI, 2, [Layout::OneHost], &command), died),
        (under(HYDRA, 2, [Layout::Fabric], &command), "PE 1 on host"),
    ] {
        shmem_tests::assert_all_mention(&outcomes, &[cause]);
        assert!(outcomes.iter().all(|outcome| !outcome.status.success()));
    }
}
