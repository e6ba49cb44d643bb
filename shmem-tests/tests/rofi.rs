//! ROFI's C interface, as `make install` leaves it.

mod c_support;

use c_support::{assert_passed, build_with, prefix, run};
use shmem_tests::{assert_all_mention, assert_mentions};
use std::path::PathBuf;
use std::process::Command;
use symheap::testing::{Job, Layout};

fn build(library: &str) -> PathBuf {
    let (mut cc, lib) = (Command::new("cc"), prefix().join("lib"));
    cc.arg("-std=c11")
        .arg("-I")
        .arg(prefix().join("include"))
        .arg("-L")
        .arg(&lib);
    cc.args(["-Xlinker", "-rpath", "-Xlinker"]).arg(lib);
    build_with(&mut cc, "rofi", &[library, "-pthread", "-ldl", "-lm"])
}

#[test]
fn every_function_keeps_its_meaning_and_says_why_it_refuses_a_call() {
    let job = Job::new().pes([1, 2, 5]).env("SHMEM_SYMMETRIC_SIZE", "32M");
    let outcomes = job.run_program(build("-lrofi"), [""; 0]);
    assert_all_mention(
        &outcomes,
        &[
            "rofi_wait: rofi_init has not been called",
            "rofi_flush: it was called after rofi_finit",
            "SHMEM_SYMMETRIC_SIZE",
            "lies in no region that this PE holds",
            "pass the end of their region, which leaves 4",
            "must be aligned to 4 bytes",
        ],
    );
    assert_all_mention(
        &outcomes[1..],
        &[
            "(300001 bytes), but the buffer has room for 10",
            "PE 1 has no copy of",
        ],
    );
    assert_passed(outcomes);
}

#[test]
fn lists_of_providers_and_domains_are_split_at_semicolons_and_are_only_preferences() {
    let (job, program) = (
        // An inherited provider would override the lists.
        Job::new()
            .pes([2])
            .layouts([Layout::Fabric])
            .env("SYMHEAP_PROVIDER", ""),
        build("-l:librofi.a"),
    );
    let notes = |job: &Job, lists: [&str; 2]| -> String {
        let output = job.run_program(&program, lists).remove(0).output;
        output
            .lines()
            .filter(|line| line.contains("using"))
            .collect()
    };
    assert_eq!(notes(&job, ["nonesuch;sockets", "nowhere;lo"]), "");
    assert_mentions(
        &notes(&job, ["nonesuch;sockets", "nowhere"]),
        &["using sockets on lo"],
    );
    assert_mentions(
        &notes(&job, ["nonesuch", ""]),
        &["PE 0: ", "nonesuch", " on lo"],
    );
    let job = job.env("SYMHEAP_PROVIDER", "tcp;ofi_rxm");
    assert_mentions(
        &notes(&job, ["sockets", "nowhere"]),
        &["using tcp;ofi_rxm on lo"],
    );
}

#[test]
fn the_library_exports_the_26_functions_of_the_header_and_nothing_else() {
    let header = std::fs::read_to_string(prefix().join("include/rofi.h")).unwrap();
    let mut nm = Command::new("nm");
    let symbols = run(nm
        .args(["-D", "--defined-only", "-j"])
        .arg(prefix().join("lib/librofi.so")));
    assert_eq!(symbols.lines().count(), 26, "{symbols}");
    assert!(
        symbols
            .lines()
            .all(|name| header.contains(&format!("{name}("))),
        "{symbols}"
    );
}
