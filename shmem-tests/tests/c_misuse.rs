//! A C program's mistakes end the job with the routine, the PE and the values named.

mod c_support;

use std::path::Path;

use c_support::*;
use symheap::testing::{Job, Layout};

#[track_caller]
fn fails_saying(job: &Job, program: &Path, mistake: &str, phrases: &[&str]) {
    for outcome in job.run_program_failing(program, [mistake]) {
        assert_eq!(outcome.status.code(), Some(1), "{mistake}: {outcome}");
        for phrase in phrases {
            assert!(
                outcome.output.contains(phrase),
                "{mistake} does not say {phrase:?}: {outcome}"
            );
        }
        assert!(!outcome.output.contains("panicked"), "{mistake}: {outcome}");
    }
}

#[test]
fn a_bad_argument_is_named_with_its_routine_and_pe() {
    let program = build("misuse", &[]);
    let mistakes = [
        ("stack", "shmem_long_p", "is not symmetric"),
        ("null-source", "shmem_long_put", "null"),
        ("constant", "shmem_long_p", "read-only"),
        ("pe-too-large", "shmem_long_get", "PE 3 is out of range"),
        (
            "pe-negative",
            "shmem_long_atomic_inc",
            "PE -1 is out of range",
        ),
        (
            "pe-outside-team",
            "shmem_ctx_long_g",
            "PE 3 is out of range",
        ),
        (
            "past-heap",
            "shmem_putmem",
            "past the end of the symmetric heap",
        ),
        (
            "past-globals",
            "shmem_getmem",
            "past the end of the global variables",
        ),
        ("overflow", "shmem_long_put", "2305843009213693953 elements"),
        (
            "stride-past-heap",
            "shmem_long_iput",
            "past the end of the symmetric heap",
        ),
        (
            "misaligned",
            "shmem_long_atomic_add",
            "not aligned to 8 bytes",
        ),
        ("bad-comparison", "shmem_long_wait_until", "77"),
        ("bad-signal", "shmem_putmem_signal", "77"),
        ("wait-on-stack", "shmem_long_wait_until", "is not symmetric"),
        ("invalid-context", "shmem_ctx_long_p", "SHMEM_CTX_INVALID"),
        ("destroyed-context", "shmem_ctx_long_p", "destroyed"),
        ("invalid-team", "shmem_team_sync", "SHMEM_TEAM_INVALID"),
        ("destroyed-team", "shmem_team_sync", "destroyed"),
        ("destroy-world", "shmem_team_destroy", "predefined"),
        ("double-free", "shmem_free", "already been freed"),
        ("free-inside", "shmem_free", "8 bytes into an object"),
        ("free-on-other-team", "shmemx_free_on_team", "another team"),
        ("active-set-too-large", "shmem_barrier", "PE_size 3"),
        ("bad-root", "shmem_long_broadcast", "root 3"),
        (
            "reduce-to-null",
            "shmem_long_sum_reduce",
            "`dest` is a null",
        ),
        ("reduce-to-constant", "shmem_long_sum_reduce", "read-only"),
        (
            "reduce-past-heap",
            "shmem_long_sum_reduce",
            "past the end of the symmetric heap",
        ),
        ("list-without-caller", "shmemx_team_from_pe_list", "[0]"),
        ("after-finalize", "shmem_long_g", "after shmem_finalize"),
    ];
    // The checks come before the choice of a transport, so a few mistakes stand for all there.
    let remote = ["stack", "past-heap", "misaligned", "double-free"];
    for (mistake, routine, phrase) in mistakes {
        let job = if remote.contains(&mistake) {
            Job::new()
        } else {
            Job::new().layouts([Layout::OneHost])
        };
        fails_saying(
            &job,
            &program,
            mistake,
            &[&format!("PE 1: {routine}: "), phrase],
        );
    }
}

#[test]
fn calls_with_one_harmless_meaning_are_accepted_in_silence() {
    let program = build("lenient", &[]);
    for outcome in Job::new().pes([1, 5]).run_program(&program, [""; 0]) {
        assert_eq!(outcome.output, "passed\n", "{outcome}");
    }
    let debugged = Job::new()
        .env("SHMEM_DEBUG", "1")
        .run_program(&program, [""; 0]);
    let warnings = [
        "warning: the caller is not in the active set",
        "warning: cannot align an object to 24",
    ];
    shmem_tests::assert_all_mention(&debugged, &warnings);
}

#[test]
fn a_call_before_initialisation_is_refused() {
    let (program, job) = (build("misuse", &[]), Job::new().layouts([Layout::OneHost]));
    fails_saying(
        &job,
        &program,
        "before-init",
        &["shmem_long_p", "before shmem_init"],
    );
    fails_saying(
        &job,
        &program,
        "malloc-before-init",
        &["shmem_malloc", "before shmem_init"],
    );
}

#[test]
fn mismatched_collectives_name_both_calls() {
    let (program, job) = (build("misuse", &[]), Job::new());
    fails_saying(
        &job,
        &program,
        "skipped-barrier",
        &["shmem_barrier_all", "shmem_finalize", "PE 1"],
    );
    fails_saying(
        &job,
        &program,
        "different-roots",
        &["shmem_long_broadcast", "root 0", "root 1"],
    );
    fails_saying(
        &job,
        &program,
        "different-reductions",
        &["shmem_long_max_reduce", "shmem_long_sum_reduce"],
    );
    fails_saying(
        &job,
        &program,
        "bad-alignment",
        &["shmem_align", "shmem_finalize"],
    );
    fails_saying(
        &job,
        &program,
        "reduce-to-stack",
        &["shmem_long_sum_reduce", "shmem_finalize"],
    );
    fails_saying(&job, &program, "different-objects", &["shmem_free", "PE 1"]);
}

#[test]
fn a_wait_for_a_pe_that_finalises_ends_the_job_and_names_both_routines() {
    let program = build("finalize", &[]);
    for (mistake, who, routine) in [
        ("team", "PE 1 has finished", "shmem_team_sync"),
        ("again", "PE 1 has finished", "shmem_team_sync"),
        ("active-set", "PE 1 has finished", "shmem_barrier"),
        ("flag", "every other PE", "shmem_long_wait_until"),
        ("lock", "PE 1, which holds the lock,", "shmem_set_lock"),
        ("lock-and-exit", "PE 1, which holds", "shmem_set_lock"),
    ] {
        let phrases = [who, routine, "shmem_finalize"];
        fails_saying(&Job::new(), &program, mistake, &phrases);
    }
}

#[test]
fn a_stuck_wait_gives_the_address_of_its_variable() {
    for outcome in Job::new().run_program_failing(build("finalize", &[]), ["flag"]) {
        let mut lines = outcome.output.lines();
        let address = lines.find_map(|line| line.strip_prefix("flag at "));
        let phrase = format!("the variable at {} is 0", address.unwrap());
        assert!(outcome.output.contains(&phrase), "{outcome}");
    }
}

#[test]
fn a_long_wait_that_can_end_is_left_alone_while_others_finalise() {
    assert_passed(Job::new().run_program(build("finalize", &[]), ["slow"]));
}

#[test]
fn shmem_debug_catches_a_transfer_that_leaves_its_object() {
    let (program, job) = (build("misuse", &[]), Job::new().env("SHMEM_DEBUG", "1"));
    fails_saying(
        &job,
        &program,
        "past-object",
        &[
            "PE 1: shmem_long_put: ",
            "past the end of an object of 32 bytes",
        ],
    );
    fails_saying(
        &job,
        &program,
        "use-after-free",
        &["PE 1: shmem_long_p: ", "in no allocated object"],
    );
}

#[test]
fn unequal_sizes_give_every_pe_the_larger_with_one_warning() {
    for outcome in Job::new().run_program(build("misuse", &[]), ["unequal-sizes"]) {
        let warnings: Vec<_> = outcome
            .output
            .lines()
            .filter(|line| line.contains("warning"))
            .collect();
        assert_eq!(warnings.len(), 1, "{outcome}");
        assert!(
            warnings[0].contains(" 8 bytes") && warnings[0].contains(" 16 bytes"),
            "{outcome}"
        );
    }
}

#[test]
fn exhaustion_names_the_size_and_the_variable_to_raise() {
    for outcome in Job::new().run_program(build("misuse", &[]), ["exhaustion"]) {
        let says = |phrase| outcome.output.contains(phrase);
        assert!(
            says("shmem_malloc") && says("32.0 TiB") && says("SHMEM_SYMMETRIC_SIZE"),
            "{outcome}"
        );
    }
}

#[test]
fn a_global_exit_ends_every_pe_with_its_status_and_flushes_their_output() {
    let program = build("misuse", &[]);
    for status in [0, 7] {
        for outcome in Job::new().program_outcomes(&program, ["global-exit", &status.to_string()]) {
            assert_eq!(outcome.status.code(), Some(status), "{outcome}");
            assert_eq!(
                outcome.output.matches("was here").count(),
                outcome.pes,
                "{outcome}"
            );
            assert!(!outcome.output.contains("passed"), "{outcome}");
        }
    }
}

#[test]
fn the_environment_variables_of_the_specification_are_honoured() {
    let program = build("misuse", &[]);
    let job = || Job::new().layouts([Layout::OneHost]);
    for prefix in ["SHMEM", "SMA"] {
        for (name, phrase) in [
            ("VERSION", "OpenSHMEM 1.6"),
            ("INFO", "SHMEM_SYMMETRIC_SIZE"),
            ("DEBUG", "global variables"),
        ] {
            let outcome = &job()
                .env(format!("{prefix}_{name}"), "")
                .run_program(&program, ["nothing"])[0];
            let times = if name == "DEBUG" { outcome.pes } else { 1 };
            assert_eq!(outcome.output.matches(phrase).count(), times, "{outcome}");
        }
    }
    assert_eq!(
        job().run_program(&program, ["nothing"])[0].output,
        "passed\n"
    );
    fails_saying(
        &job().env("SHMEM_SYMMETRIC_SIZE", "lots"),
        &program,
        "nothing",
        &["shmem_init", "SHMEM_SYMMETRIC_SIZE"],
    );
}
