//! The irregular examples, run as their users would.

use shmem_tests::{assert_all_mention, example};
use std::ffi::OsStr;
use std::path::PathBuf;
use symheap::testing::{Job, Layout, Outcome};

fn verified(job: &Job, name: &str, arguments: &str) -> Vec<Outcome> {
    let outcomes = job.run_program(example(name), arguments.split(' '));
    assert_all_mention(&outcomes, &["verified"]);
    outcomes
}

fn one_host(pes: usize) -> Job {
    Job::new().pes([pes]).layouts([Layout::OneHost])
}

fn number_after(outcome: &Outcome, words: &str) -> usize {
    let (_, rest) = outcome.output.split_once(words).unwrap();
    rest.split_whitespace().next().unwrap().parse().unwrap()
}

#[test]
fn histogram_and_index_gather_verify_even_with_fewer_entries_than_pes() {
    let job = Job::new().pes([1, 3]);
    verified(&job, "histogram", "--bins 100003 --updates 1000001");
    verified(&job, "index_gather", "--entries 100003 --lookups 1000001");
    verified(&one_host(7), "histogram", "--bins 2 --updates 3");
    verified(&one_host(7), "index_gather", "--entries 2 --lookups 3");
}

#[test]
fn every_way_that_the_benchmark_times_verifies() {
    let job = Job::new().layouts([Layout::Mixed]);
    for way in ["put", "add", "batch", "mailbox", "all-to-all"] {
        verified(
            &job,
            "irregular_rates",
            &format!("--way {way} --bins 1000 --updates 500000"),
        );
    }
}

#[test]
fn sort_keeps_its_buckets_even_however_skewed_the_keys() {
    for (job, skew) in [
        (Job::new(), 8),
        (one_host(3), 0),
        (one_host(3), 1),
        (one_host(3), 100),
    ] {
        for outcome in verified(&job, "sort", &format!("--keys 300000 --skew {skew}")) {
            assert!(
                number_after(&outcome, "largest bucket") < 115_000,
                "{outcome}"
            );
        }
    }
    for (pes, keys) in [(1, 1000), (7, 0), (7, 3)] {
        verified(&one_host(pes), "sort", &format!("--keys {keys}"));
    }
}

#[test]
fn work_stealing_visits_the_same_tree_on_any_number_of_pes() {
    let outcomes = verified(&Job::new().pes([1, 5]), "work_stealing", "--subtrees 5000");
    let nodes = |outcome| number_after(outcome, "work_stealing:");
    assert!(nodes(&outcomes[0]) > 1_000_000);
    assert!(
        outcomes
            .iter()
            .all(|outcome| nodes(outcome) == nodes(&outcomes[0]))
    );
    verified(&one_host(3), "work_stealing", "--subtrees 0");
}

#[test]
fn bfs_reaches_the_same_vertices_on_any_number_of_pes() {
    let outcomes = verified(&Job::new().pes([1, 3]), "bfs", "--scale 13");
    let reached = |outcome| number_after(outcome, "from vertex 0:");
    assert!(reached(&outcomes[0]) > 4096);
    assert!(
        outcomes
            .iter()
            .all(|outcome| reached(outcome) == reached(&outcomes[0]))
    );
    verified(&one_host(5), "bfs", "--scale 1");
}

fn bfs_of(name: &str, text: impl AsRef<[u8]>) -> Vec<Outcome> {
    bfs_with(name, text, &[])
}

fn bfs_with(name: &str, text: impl AsRef<[u8]>, options: &[&str]) -> Vec<Outcome> {
    let path = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(format!("graph $(x) {name}"));
    std::fs::write(&path, text).unwrap();
    let file = [OsStr::new("--file"), path.as_ref()];
    let arguments = options.iter().map(OsStr::new).chain(file);
    one_host(3).program_outcomes(example("bfs"), arguments)
}

const PATH_OF_FOUR: [&str; 2] = ["4 vertices, 3 edges", "from vertex 10: 4 reached, depth 3"];

#[test]
fn bfs_refuses_ambiguous_columns_until_an_option_names_them() {
    let row_numbers = "id,node1,Node2\n1,10,20\n2,20,30\n3,30,40\n";
    let files = [
        (row_numbers, "2,3"),
        (row_numbers, "node1,NODE2"),
        (
            "\"from\" \"to\"\n\"1\" 10 20\n\"2\" 20 30\n\"3\" 30 40\n",
            "2,3",
        ),
        (
            "edge id from to km\n1 10 20 7\n2 20 30 7\n3 30 40 7\n",
            "2,3",
        ),
        ("a;b;km\n10;20;7\n20;30;7\n30;40;7\n", "1,2"),
    ];
    for (number, (text, columns)) in files.into_iter().enumerate() {
        let name = format!("ambiguous {number}");
        let refused = bfs_of(&name, text);
        assert_eq!(refused[0].status.code(), Some(2), "{}", refused[0]);
        assert_all_mention(&refused, &["line 2: it is ambiguous", "--columns"]);
        assert_all_mention(
            &bfs_with(&name, text, &["--columns", columns]),
            &PATH_OF_FOUR,
        );
    }
    for (columns, message) in [
        ("2", "give two different columns"),
        ("0,1", "give two different columns"),
        ("2,2", "give two different columns"),
        ("3,4", "line 2: expected two vertex numbers"),
        ("node1,node3", "--columns names \"node3\""),
    ] {
        assert_all_mention(
            &bfs_with("misnamed", row_numbers, &["--columns", columns]),
            &[message],
        );
    }
}

#[test]
fn bfs_refuses_a_line_that_may_be_totals_until_it_is_a_comment() {
    let numbered = "id,a,b\n1,10,20\n2,20,30\n3,30,40\n";
    let named = "road;a;b\nA1;10;20\nA2;20;30\nA3;30;40\n";
    for (edges, last) in [
        (numbered, "Total,60,90"),
        (numbered, "Mean,20,30"),
        (numbered, ",60,90"),
        (named, "Summe;60;90"),
    ] {
        let bfs = |mark| {
            bfs_with(
                "totals",
                [edges, mark, last].concat(),
                &["--columns", "2,3"],
            )
        };
        assert_all_mention(&bfs(""), &["line 5: it is ambiguous", "totals"]);
        assert_all_mention(&bfs("#"), &PATH_OF_FOUR);
    }
}

#[test]
fn bfs_does_not_take_a_bad_first_edge_for_more_header() {
    for first in ["1,#DIV/0!,20", "1,NA,NA", "1,,"] {
        let text = format!("id,a,b\n{first}\n2,20,30\n");
        let refused = bfs_with("bad first", text, &["--columns", "2,3"]);
        assert_all_mention(&refused, &["line 2: expected"]);
    }
}

#[test]
fn bfs_reads_all_of_a_pipe() {
    let script = r#"printf '10 20\n20 30\n30 40\n' | "$0" --file /dev/stdin"#;
    let arguments = [OsStr::new("-c"), script.as_ref()];
    let bfs = example("bfs");
    let outcomes = Job::new().run_program("sh", arguments.into_iter().chain([bfs.as_ref()]));
    assert_all_mention(&outcomes, &PATH_OF_FOUR);
}

#[test]
fn bfs_reads_a_graph_however_it_was_saved() {
    let utf16: Vec<_> = "\u{feff}1\t2\r\n2\t3\r\n3\t4\r\n5\t6\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let files: [&[u8]; _] = [
        b"1 2\n2 3\n3 4\n5 6",
        b"# Nodes: 6\n# From\tTo\n1\t2\n\n  2   3  # a note\n% another\n3\t4\t0.5\n5 6 // more\n",
        b"\xef\xbb\xbfsource,target,weight\r\n1,2,0.5\r\n2, 3, 1\r\n\"3\",\"4\",\"2\"\r\n5,6,\r\n,,\r\n",
        b"Stra\xdfen\r\rvon;nach;km\r1;2;0,5\r2;3;1,5\r3;4;2\r5;6;1\r",
        b"1 2 0,5\n2 3 {'weight': 1, 'colour': 2}\n3\t4\t\"a, b\"\n5|6\n",
        b"1.000e+00 2.0\n2 3\n3 18446744073709551615\n0 6\n",
        b"%%MatrixMarket matrix coordinate real symmetric\r\n% a note\r\n6 6 4\r\n1 2 .5\r\n3 2 1\r\n4 3 -1\r\n6 5 2\r\n",
        b",a,b\n0,1,2\n1,2,3\n2,3,4\n3,5,6\n",
        b"Weight,Target,Source\n9,2,1\n9,3,2\n9,4,3\n9,6,5\n",
        &utf16,
    ];
    for (number, text) in files.into_iter().enumerate() {
        let expected = [
            "6 vertices, 4 edges",
            "from vertex 1: 4 reached, depth 3",
            "verified",
        ];
        assert_all_mention(&bfs_of(&format!("good {number}"), text), &expected);
    }
}

#[test]
fn bfs_reports_a_bad_line_once_and_with_its_number() {
    let matrix = |rest| format!("%%MatrixMarket matrix coordinate pattern general\n{rest}");
    let files = [
        (
            "1 2\r\n# note\r\n2 x\r\n".into(),
            "line 3: expected a whole number",
        ),
        ("1 2\n3\n".into(), "line 2: expected two vertex numbers"),
        ("1,2\n3,,4\n".into(), "line 2: expected a whole number"),
        (
            "1\t2\t9\n\t3\t9\n".into(),
            "line 2: expected a whole number",
        ),
        ("-1 2\n1 2\n".into(), "line 1: expected a whole number"),
        ("1 2.5\n".into(), "line 1: expected a whole number"),
        (
            "ann bob\nbob cy\n".into(),
            "no line starts with two vertex numbers",
        ),
        (
            "1,2\n4,\"1,000\"\n".into(),
            "line 2: expected a whole number without a thousands",
        ),
        (
            "1;2\n4;1.000\n".into(),
            "line 2: expected a whole number without a thousands",
        ),
        (
            "1,2\n#N/A,3\n".into(),
            "line 2: expected a whole number, but found a spreadsheet",
        ),
        (String::new(), "there is no edge"),
        ("1".repeat(2 << 20), "line 1: it is longer than"),
        (matrix("2 2 1\n0 1\n"), "line 3: 0 is outside the matrix"),
        (
            matrix("2 3 1\n1 1\n"),
            "line 2: a graph's matrix must be square",
        ),
        (matrix("2 2 2\n1 2\n"), "after 1 of the 2 entries"),
        (
            matrix("2 2 1\n1 2\n2 1\n"),
            "line 4: there are more entries",
        ),
        (
            "%%MatrixMarket matrix array real general\n".into(),
            "line 1: only the coordinate form",
        ),
    ];
    for (number, (text, message)) in files.into_iter().enumerate() {
        let outcome = &bfs_of(&format!("bad {number}"), text)[0];
        assert_eq!(outcome.status.code(), Some(2), "{outcome}");
        assert_eq!(outcome.output.matches(message).count(), 1, "{outcome}");
    }
    assert_all_mention(
        &bfs_of("bare.mtx", "2 2 1\n1 2\n"),
        &["lacks its %%MatrixMarket line"],
    );
}
