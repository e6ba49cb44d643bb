//! The examples that use values, run as their users would.

use shmem_tests::{assert_all_mention, example};
use std::process::Command;
use symheap::testing::Job;

#[test]
fn no_particle_is_lost_as_they_crowd_onto_one_pe() {
    let outcomes = Job::new()
        .pes([1, 5])
        .run_program(example("particles"), ["--particles", "3000"]);
    assert_all_mention(&outcomes, &["verified"]);
}

#[test]
fn kmers_counts_generated_reads() {
    let outcomes = Job::new().run_program(example("kmers"), ["--reads", "500"]);
    assert_all_mention(&outcomes, &["verified"]);
}

#[test]
fn kmers_reads_a_file_as_it_is_saved_or_names_what_is_wrong() {
    let path = format!("{}/reads $(x).fa", env!("CARGO_TARGET_TMPDIR"));
    let run = |bytes: &[u8]| {
        std::fs::write(&path, bytes).unwrap();
        let mut kmers = Command::new(example("kmers"));
        let output = kmers
            .env("SYMHEAP_NPES", "3")
            .args(["--k", "3", "--fasta", &path])
            .output()
            .unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    for text in [
        ">a\nACGACG\n>b\nACGNTTT\n",
        "\u{feff}>a\r\nacg \r\nACG\r\n\r\n;note\r\n>b\r\nACGNUUU",
    ] {
        let output = run(text.as_bytes());
        assert!(output.contains("6 of length 3, 4 distinct"), "{output}");
        assert!(output.contains("verified: ACG occurs 3 times"), "{output}");
    }
    assert!(run(b"@read\nACGT\n+\nIIII\n").contains("line 1"));
    assert!(run(b">a\nACGT\nAC1T\n").contains("line 3"));
    assert!(run(&[0x1f, 0x8b, 8, 0]).contains("UTF-8"));
}
