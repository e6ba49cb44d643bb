//! `symheap soak`, briefly.

use std::process::Command;
use symheap::testing::Job;

const SYMHEAP: &str = env!("CARGO_BIN_EXE_symheap");

#[test]
fn a_short_soak_matches_its_model_on_every_layout() {
    for outcome in Job::new().run_program(SYMHEAP, ["soak", "--seconds", "0.5", "--seed", "5"]) {
        let lines: Vec<_> = outcome.output.lines().collect();
        assert!(lines[0].ends_with("seed 5"), "{outcome}");
        let [.., counts, verdict] = lines[..] else {
            panic!("{outcome}")
        };
        let operations = counts.split_whitespace().nth(2).unwrap();
        assert!(operations.parse::<u64>().unwrap() >= 1000, "{outcome}");
        assert_eq!(verdict, "Every result matched the model.");
    }
}

#[test]
fn soak_starts_its_own_pes_and_refuses_bad_arguments() {
    let soak = |args: &[&str]| {
        let mut command = Command::new("timeout");
        let output = command.args(["120", SYMHEAP, "soak"]).args(args).output();
        let output = output.unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat());
        (output.status.code(), text.unwrap())
    };
    let (status, text) = soak(&["-n", "2", "--seconds", "0.01"]);
    assert!(status == Some(0) && text.starts_with("2 PEs"), "{text}");
    for (args, named) in [
        (["--seconds", "0"], "--seconds is 0"),
        (["--seconds", "nan"], "--seconds is NaN"),
        (["--seed", "x"], "\"x\""),
        (["-n", "0"], "-n"),
        (["--hours", "1"], "--hours"),
    ] {
        let (status, text) = soak(&args);
        assert!(status == Some(2) && text.contains(named), "{text}");
    }
}
