//! The examples that use arrays and halos, run as their users would.

use shmem_tests::{assert_all_mention, example};
use symheap::testing::{Job, Layout};

#[test]
fn cg_converges_also_where_pes_outnumber_rows() {
    let outcomes = Job::new()
        .pes([1, 3])
        .run_program(example("cg"), ["--size", "11"]);
    assert_all_mention(&outcomes, &["1331 unknowns", "verified"]);
    let pipelined = ["--size", "11", "--variant", "pipelined"];
    assert_all_mention(
        &Job::new().run_program(example("cg"), pipelined),
        &["verified"],
    );
    let job = Job::new().pes([9]).layouts([Layout::OneHost]);
    assert_all_mention(
        &job.run_program(example("cg"), ["--size", "2"]),
        &["verified"],
    );
}

#[test]
fn fft_finds_the_waves_and_returns_to_its_input() {
    let outcomes = Job::new()
        .pes([1, 5])
        .run_program(example("fft"), ["--size", "36"]);
    assert_all_mention(&outcomes, &["verified"]);
}

#[test]
fn heat_restarts_on_another_number_of_pes_with_the_same_bits() {
    let path = format!("{}/heat $(x) '.npy", env!("CARGO_TARGET_TMPDIR"));
    let heat = |pes, more: &[&str]| {
        let job = Job::new().pes([pes]).layouts([Layout::Mixed]);
        let outcomes = job.run_program(example("heat"), [&["--size", "41"], more].concat());
        outcomes[0].output.split("checksum ").nth(1).unwrap()[..16].to_owned()
    };
    heat(4, &["--steps", "20", "--checkpoint", &path]);
    let restarted = heat(3, &["--steps", "30", "--restart", &path, "--done", "20"]);
    assert_eq!(restarted, heat(3, &["--steps", "50"]));
}
