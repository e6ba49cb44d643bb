//! The `symheap bench` command. Nothing here depends on how fast it finds things to be.

use std::collections::BTreeMap;
use std::process::Command;
use symheap::testing::{Job, Layout};

const SYMHEAP: &str = env!("CARGO_BIN_EXE_symheap");

type Row = BTreeMap<String, String>;

/// The exit code, standard output and standard error.
fn run(args: &str) -> (Option<i32>, String, String) {
    let mut command = Command::new("timeout");
    command
        .args(["100", SYMHEAP, "bench"])
        .args(args.split(' '));
    let output = command.env("SYMHEAP_BIND", "0").output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (
        output.status.code(),
        text(output.stdout),
        text(output.stderr),
    )
}

fn rows(csv: &str) -> Vec<Row> {
    let mut lines = csv.lines().map(|line| line.split(',').map(String::from));
    let names = lines.next().unwrap();
    lines
        .map(|values| names.clone().zip(values).collect())
        .collect()
}

fn csv(args: &str) -> Vec<Row> {
    let (code, out, err) = run(&format!("{args} --format csv --quiet"));
    assert_eq!((code, &*err), (Some(0), ""));
    rows(&out)
}

fn number(row: &Row, name: &str) -> f64 {
    row[name].parse().unwrap()
}

#[test]
fn every_test_verifies_its_data_and_names_the_transport_on_every_layout() {
    let args = "bench all --sizes 3,8,24K --iterations 11 --window 6 --batch 2 --both --verify --format csv --quiet";
    for outcome in Job::new().pes([5]).run_program(SYMHEAP, args.split(' ')) {
        let rows = rows(&outcome.output);
        // Eight tests take any size, five take whole words, and the barrier has none.
        assert_eq!(rows.len(), 8 * 3 + 5 * 2 + 1, "{outcome}");
        for row in rows {
            let transport = &row["transport"];
            let (has_memory, has_fabric) = (
                transport.contains("shared memory"),
                transport.contains("libfabric"),
            );
            let is_collective = row["window"] == "1";
            let expected = match outcome.layout {
                Layout::OneHost => (true, false),
                Layout::Mixed => (is_collective, true),
                _ => (false, true),
            };
            assert_eq!((has_memory, has_fabric), expected, "{outcome}");
            assert_eq!(
                [&row["verified"], &row["iterations"], &row["pairs"]],
                ["true", "11", "2"]
            );
            let bandwidth = number(&row, "ops_per_s") * number(&row, "bytes") / 1e6;
            assert!((number(&row, "mb_per_s") - bandwidth).abs() < 1e-3);
            assert!(number(&row, "latency_us") > 0.0 && number(&row, "ops_per_s") > 0.0);
        }
    }
}

#[test]
fn it_starts_two_pes_and_prints_a_table() {
    let (code, out, _) = run("put send --sizes 1K..2K");
    let lines: Vec<Vec<_>> = out
        .lines()
        .map(|line| line.split_whitespace().collect())
        .collect();
    assert!(
        code == Some(0) && out.starts_with("2 PEs, 1 pair(s), direction forward, heap buffers"),
        "{out}"
    );
    let cases: Vec<_> = lines[3..]
        .iter()
        .map(|words| words[..3].join(" "))
        .collect();
    assert_eq!(
        cases,
        ["1/4 put 1K", "2/4 put 2K", "3/4 send 1K", "4/4 send 2K"]
    );
    assert!(out.ends_with("64  shared memory\n"), "{out}");
}

#[test]
fn json_goes_to_standard_output_and_progress_to_standard_error() {
    let (code, out, err) = run("get barrier --sizes 1M --iterations 2 --format json");
    assert_eq!((code, &*err), (Some(0), "[1/2] get 1M\n[2/2] barrier 0\n"));
    assert!(
        out.starts_with("[\n  {\"test\": \"get\", \"bytes\": 1048576, \"latency_us\": "),
        "{out}"
    );
    assert!(
        out.contains("\"window\": 16, ") && out.contains("},\n  {\"test\": \"barrier\""),
        "{out}"
    );
    assert!(
        out.ends_with("\"verified\": false, \"transport\": \"shared memory\"}\n]\n"),
        "{out}"
    );
}

#[test]
fn a_provider_and_rails_are_used_and_reported() {
    let rows = csv(
        "--provider nonesuch,tcp;ofi_rxm --rails lo --sizes 8,200K --iterations 5 --window 4 --buffers ordinary --verify",
    );
    assert_eq!(rows.len(), 12);
    for row in rows {
        assert_eq!(
            [&row["transport"], &row["buffers"]],
            ["libfabric tcp;ofi_rxm on lo", "ordinary"]
        );
    }
}

#[test]
fn direction_and_pairs_decide_who_addresses_whom() {
    let job = Job::new()
        .pes([4])
        .layouts([Layout::OneHost])
        .env("SYMHEAP_STATS", "1");
    for (options, expected) in [
        ("--pairs 1", &["PE 0 -> PE 2"][..]),
        ("--reverse", &["PE 2 -> PE 0", "PE 3 -> PE 1"]),
        ("--both --pairs 1", &["PE 0 -> PE 2", "PE 2 -> PE 0"]),
    ] {
        let args = format!("bench put --sizes 8 --iterations 100 --window 10 {options}");
        let output = job.run_program(SYMHEAP, args.split(' ')).remove(0).output;
        // One to warm up and 100 alone, then a window to warm up and 100 in windows.
        let busy = output
            .lines()
            .filter_map(|line| line.trim().split_once(" by shared memory: 211 puts"));
        let mut ways: Vec<_> = busy.map(|(way, _)| way).collect();
        ways.sort_unstable();
        assert_eq!(ways, expected, "{output}");
    }
}

#[test]
fn bad_arguments_are_refused_with_what_to_give() {
    for (args, expected) in [
        ("putt", "there is no test \"putt\"; choose from put, get"),
        ("--sizes 4X", "--sizes has \"4X\""),
        ("add --sizes 12", "give --sizes a multiple of 8"),
        (
            "--window 0",
            "--window is \"0\"; give a whole number from 1 to 8192",
        ),
        (
            "--window 6 --batch 4",
            "make the window a multiple of the batch",
        ),
        ("--iterations -1", "--iterations is \"-1\""),
        ("--reverse --both", "give one"),
        ("-n 1", "needs 2 PEs, and the job has 1"),
        ("-n 3 --pairs 2", "needs 4 PEs, and the job has 3"),
        ("--format xml", "give table or csv or json"),
        ("--fast", "see `symheap bench --help`"),
        ("put --sizes 64G --window 8192", "put of 64G: "),
        ("--provider nonesuch", "no libfabric provider matches"),
    ] {
        let (code, out, err) = run(args);
        assert!(
            code == Some(2) && out.is_empty() && err.contains(expected),
            "{args}: {code:?} {out} {err}"
        );
    }
}
