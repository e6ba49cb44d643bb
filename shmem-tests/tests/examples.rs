//! The `hello`, `heat` and `gups` examples, run as their users would, and what else needs a release build.

use shmem_tests::{assert_all_mention, assert_mentions, example, optimised_poll};
use symheap::testing::{Job, Layout};

#[test]
fn hello_greets_each_neighbour() {
    let outcomes = Job::new().run_program(example("hello"), [""; 0]);
    assert_all_mention(
        &outcomes,
        &["PE 0 of 3: hello from PE 2", "PE 2 of 3: hello from PE 1"],
    );
}

#[test]
fn heat_has_the_same_answer_on_every_layout_and_number_of_pes() {
    let outcomes = Job::new()
        .pes([1, 4, 5, 6])
        .run_program(example("heat"), ["--size", "67", "--steps", "90"]);
    let checksum = outcomes[0].output.split("checksum ").nth(1).unwrap();
    assert_all_mention(&outcomes, &["verified", &checksum[..16]]);
}

#[test]
fn heat_saves_the_same_picture_from_any_number_of_pes() {
    let path = format!("{}/heat $(x) '.png", env!("CARGO_TARGET_TMPDIR"));
    let picture = |job: Job| {
        job.run_program(
            example("heat"),
            ["--size", "50", "--steps", "3", "--png", &path],
        );
        let bytes = std::fs::read(&path).unwrap();
        std::fs::remove_file(&path).unwrap();
        bytes
    };
    let alone = picture(Job::new().pes([1]));
    assert!(alone.starts_with(b"\x89PNG"));
    assert_eq!(picture(Job::new().pes([6]).layouts([Layout::Mixed])), alone);
}

#[test]
fn gups_verifies_on_every_layout() {
    let outcomes = Job::new()
        .pes([1, 3, 4])
        .run_program(example("gups"), ["--log-size", "16"]);
    assert_all_mention(&outcomes, &["verified", "GUP/s"]);
}

#[test]
fn a_bad_option_is_named() {
    for (args, message) in [
        (["--size", "many"], "--size is `many`"),
        (["--size", "0"], "from 1 to"),
        (["--sise", "9"], "no option --sise"),
    ] {
        assert_mentions(
            &Job::new()
                .pes([1])
                .run_program_failing(example("heat"), args)[0],
            &[message],
        );
    }
}

#[test]
fn an_example_whose_output_cannot_be_written_fails_with_the_cause() {
    let hello = example("hello");
    // Without a launcher the example meets the error itself.
    for pes in ["", "3"] {
        let job = Job::new().pes([1]).env("SYMHEAP_NPES", pes);
        let arguments = ["-c", r#"exec "$0" >/dev/full"#, hello.to_str().unwrap()];
        assert_all_mention(
            &job.run_program_failing("sh", arguments),
            &["No space left on device"],
        );
    }
}

#[test]
fn an_optimised_loop_that_polls_by_get_sees_the_write() {
    let outcomes = Job::new().run_program(optimised_poll(), [""; 0]);
    assert_all_mention(&outcomes, &["PE 0 has had", "PE 1 has had", "PE 2 has had"]);
}
