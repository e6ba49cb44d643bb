//! Every routine of the C interface is declared, exported, called and gives the right result.

mod c_support;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;

use c_support::*;
use symheap::testing::{Job, Layout};

/// The programs that between them call every routine.
const PROGRAMS: [&str; 7] = [
    "rma",
    "atomics",
    "waits",
    "collectives",
    "deprecated",
    "setup",
    "teams",
];
const NO_ARGUMENTS: [&str; 0] = [];

fn passes_everywhere(job: Job, program: PathBuf) {
    assert_passed(job.pes([1, 3]).run_program(program, NO_ARGUMENTS));
}

#[test]
fn transfers_and_signals_of_every_type_move_the_right_bytes() {
    passes_everywhere(Job::new(), build("rma", &[]));
}

#[test]
fn atomics_of_every_type_return_and_leave_the_right_values() {
    passes_everywhere(Job::new(), build("atomics", &[]));
}

#[test]
fn waits_and_tests_of_every_type_follow_their_condition() {
    passes_everywhere(Job::new(), build("waits", &[]));
}

#[test]
fn team_collectives_of_every_type_match_a_serial_reference() {
    let program = build("collectives", &[]);
    assert_passed(Job::new().pes([1, 5]).run_program(program, NO_ARGUMENTS));
}

#[test]
fn non_blocking_collectives_end_in_any_order_beside_blocking_ones() {
    passes_everywhere(Job::new(), build("requests", &[]));
}

#[test]
fn a_c99_program_of_deprecated_routines_runs_and_ends_without_finalising() {
    let program = build_with(tool("oshcc").arg("-std=c99"), "deprecated", &[]);
    assert_passed(Job::new().pes([1, 5]).run_program(program, NO_ARGUMENTS));
}

#[test]
fn initialisation_repeats_and_the_heap_is_reused() {
    passes_everywhere(
        Job::new().env("SHMEM_SYMMETRIC_SIZE", "64M"),
        build("setup", &[]),
    );
}

#[test]
fn teams_contexts_locks_and_threads_work() {
    let program = build("teams", &[]);
    assert_passed(Job::new().pes([1, 2, 5]).run_program(program, NO_ARGUMENTS));
}

#[test]
fn the_cxx_overloads_do_what_the_c_routines_do() {
    for name in ["rma", "atomics", "waits", "collectives"] {
        let program = build_with(tool("oshc++").args(["-std=c++11", "-x", "c++"]), name, &[]);
        assert_passed(Job::new().run_program(program, NO_ARGUMENTS));
    }
}

#[test]
fn the_debugging_checks_accept_correct_programs() {
    let job = Job::new()
        .layouts([Layout::Mixed])
        .env("SHMEM_DEBUG", "1")
        .env("SHMEM_SYMMETRIC_SIZE", "64M");
    for name in ["rma", "setup"] {
        assert_passed(job.run_program(build(name, &[]), NO_ARGUMENTS));
    }
}

#[test]
fn variables_are_symmetric_and_survive_a_fork_however_the_program_is_linked() {
    let archive = prefix().join("lib/libsymheap.a");
    let archive = archive.to_str().unwrap();
    let links: &[&[&str]] = &[
        &["-fPIE", "-pie"],
        &["-fno-PIE", "-no-pie"],
        &["-O2", "-Wl,-z,relro,-z,now"],
        &["-Wl,-z,norelro"],
        &[archive, "-ldl", "-lm"],
        #[cfg(target_arch = "x86_64")]
        &["-mcmodel=medium", "-mlarge-data-threshold=1024"],
    ];
    for (index, options) in links.iter().enumerate() {
        let program = build("globals", options);
        let job = if index < 2 {
            Job::new()
        } else {
            Job::new().layouts([Layout::Mixed])
        };
        assert_passed(job.run_program(&program, NO_ARGUMENTS));
        assert_passed(
            job.layouts([Layout::OneHost])
                .run_program(&program, ["thread"]),
        );
    }
}

/// The functions that a header declares, with those of the headers that it includes.
fn declared(header: &str) -> BTreeSet<String> {
    let header = prefix().join("include").join(header);
    let text = run(tool("oshcc").args(["-E", "-P", "-std=c99"]).arg(header));
    let lines = text.lines().map(|line| {
        line.replace("__attribute__((__noreturn__))", "")
            .replace("__attribute__((__noplt__))", "")
    });
    let prototypes = lines.filter(|line| line.ends_with(");") && !line.contains("__"));
    let name = |line: String| {
        line.split('(')
            .next()
            .unwrap()
            .rsplit([' ', '*'])
            .next()
            .unwrap()
            .to_owned()
    };
    prototypes.map(name).collect()
}

/// Each symbol that `nm` lists, and its value.
fn symbols(options: &[&str], file: &Path) -> BTreeMap<String, String> {
    let text = run(Command::new("nm")
        .arg("--portability")
        .args(options)
        .arg(file));
    let entry = |line: &str| {
        let words: Vec<_> = line.split_whitespace().collect();
        Some((
            words.first()?.to_string(),
            words.get(2).unwrap_or(&"").to_string(),
        ))
    };
    text.lines().filter_map(entry).collect()
}

#[test]
fn the_libraries_hold_exactly_the_declared_routines_under_both_names() {
    let routines = declared("shmemx.h");
    assert!(
        routines.len() > 1700 && routines.contains("shmem_global_exit"),
        "{}",
        routines.len()
    );
    let mut all = declared("pshmem.h");
    all.extend(declared("pshmemx.h"));
    assert_eq!(all.len(), 2 * routines.len());

    let shared = symbols(
        &["--dynamic", "--defined-only"],
        &prefix().join("lib/libsymheap.so"),
    );
    let exported: BTreeSet<_> = shared.keys().cloned().collect();
    let missing: Vec<_> = all.difference(&exported).collect();
    assert!(missing.is_empty(), "declared but not exported: {missing:?}");
    let stray: Vec<_> = exported
        .difference(&all)
        .filter(|name| name.contains("shmem") || name.contains("symheap"))
        .collect();
    assert!(stray.is_empty(), "exported but not declared: {stray:?}");
    for name in &routines {
        assert_eq!(
            shared[name],
            shared[&format!("p{name}")],
            "{name} and its profiling name differ"
        );
    }

    let script = scratch().join("require");
    let options: String = all
        .iter()
        .map(|name| format!("--require-defined={name}\n"))
        .collect();
    std::fs::write(&script, options).unwrap();
    run(Command::new("ld")
        .arg(format!("@{}", script.display()))
        .args(["-r", "-S", "-o"])
        .arg(script.with_extension("o"))
        .arg(prefix().join("lib/libsymheap.a")));
}

#[test]
fn every_declared_routine_is_called_by_a_test() {
    let mut uncalled = declared("shmemx.h");
    for name in PROGRAMS
        .into_iter()
        .chain(["misuse", "requests", "device", "traced"])
    {
        let called = symbols(&["--undefined-only"], &build(name, &["-c"]));
        // Its other calls are mistakes, which show nothing about a result.
        let counts = |routine: &String| name != "misuse" || routine == "shmem_global_exit";
        uncalled.retain(|routine| !(called.contains_key(routine) && counts(routine)));
    }
    assert!(uncalled.is_empty(), "no test calls {uncalled:?}");
}

#[test]
fn a_program_may_tidy_up_in_an_exit_handler() {
    let outcomes = Job::new().run_program(build("exit_handler", &[]), NO_ARGUMENTS);
    shmem_tests::assert_all_mention(&outcomes, &["PE 0 tidied up", "PE 2 tidied up"]);
}
