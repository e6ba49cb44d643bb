//! C programs under sanitizers and Valgrind: the library is silent, and the program's faults are not.

mod c_support;

use c_support::*;
use shmem_tests::assert_all_mention;
use std::path::PathBuf;
use std::time::Duration;
use symheap::testing::{Job, Layout, Outcome};

fn sanitized(compiler: &str, option: &str) -> PathBuf {
    build_with(
        tool("oshcc").env("SYMHEAP_CC", compiler),
        "checked",
        &[option],
    )
}

#[track_caller]
fn assert_silent(outcomes: Vec<Outcome>) {
    for outcome in outcomes {
        assert_eq!(outcome.output, "passed\n", "{outcome}");
    }
}

#[test]
fn thread_sanitizer_reports_only_the_programs_races() {
    for compiler in ["gcc", "clang"] {
        let program = sanitized(compiler, "-fsanitize=thread");
        assert_silent(Job::new().run_program(&program, [""]));
        let racing = (Job::new().layouts([Layout::Mixed])).run_program_failing(&program, ["race"]);
        assert_all_mention(&racing, &["data race", "racy"]);
    }
}

#[test]
fn address_sanitizer_reports_only_the_programs_leaks() {
    for compiler in ["gcc", "clang"] {
        let program = sanitized(compiler, "-fsanitize=address");
        assert_silent(Job::new().run_program(&program, [""]));
        let leaking = (Job::new().layouts([Layout::Mixed])).run_program_failing(&program, ["leak"]);
        assert_all_mention(&leaking, &["Direct leak of", "in main"]);
    }
}

#[test]
fn valgrinds_leak_check_is_clean_and_leaves_the_heap_sparse() {
    let program = build("checked", &["-DUNDER_VALGRIND"]);
    let valgrind = ["valgrind", "-q", "--leak-check=full", "--error-exitcode=9"];
    let arguments = [&["-n", "3"], &valgrind[..], &[program.to_str().unwrap()]].concat();
    let job = Job::new().timeout(Duration::from_secs(300));
    // A small heap bounds the damage if the check does fill it.
    let job = (job.env("SYMHEAP_NPES", "")).env("SHMEM_SYMMETRIC_SIZE", "400m");
    assert_silent(job.run_program(prefix().join("bin/oshrun"), arguments));
}
