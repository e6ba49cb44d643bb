//! `SYMHEAP_TRACE`, and the job's table of `SYMHEAP_STATS`.

mod c_support;

use serde_json::Value;
use shmem_tests::{assert_all_mention, assert_line, example};
use std::path::PathBuf;
use std::time::Duration;
use symheap::array::Grid;
use symheap::prelude::*;
use symheap::testing::{Job, Layout};

const ODD_NAME: &str = "a \"name\"\\ with\n\u{1}é },{";

fn path() -> PathBuf {
    let test = std::thread::current().name().unwrap().to_owned();
    PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(format!("{test} $(x).json"))
}

fn traced(layout: Layout) -> Job {
    Job::new().layouts([layout]).env("SYMHEAP_TRACE", path())
}

/// A PE's events with this name.
fn events(pe: usize, name: &str) -> Vec<Value> {
    let file: Value = serde_json::from_slice(&std::fs::read(path()).unwrap()).unwrap();
    let all = file["traceEvents"].as_array().unwrap().iter();
    all.filter(|event| event["pid"] == pe && event["name"] == name)
        .cloned()
        .collect()
}

#[track_caller]
fn one(pe: usize, name: &str) -> Value {
    let found = events(pe, name);
    assert_eq!(found.len(), 1, "{name} on PE {pe}: {found:?}");
    found[0].clone()
}

fn times(event: &Value) -> [f64; 2] {
    let start = event["ts"].as_f64().unwrap();
    [start, start + event["dur"].as_f64().unwrap()]
}

fn every_kind_of_call(world: &World) {
    let (me, next) = (world.my_pe(), (world.my_pe() + 1) % 3);
    let _all = symheap::span(ODD_NAME);
    let mut data = world.alloc_slice::<u8>(9000).unwrap();
    data.on(next).put(&[1; 9000]);
    (0..5000).for_each(|at| data.on(next).at(at).put(2));
    data.exclusive_phase(|_| world.reduce([1u64; 2], Sum));
    world
        .alloc_array::<u8, 1>(&Grid::new([9]).ghosts(1))
        .unwrap()
        .with_ghosts();
    let service = world
        .serve((), |_, _, ()| drop(symheap::span("served")))
        .unwrap();
    service.call(next, &());
    service.finish();
    let helper = std::thread::Builder::new().name("helper".into());
    helper
        .spawn(|| drop(symheap::span("aside")))
        .unwrap()
        .join()
        .unwrap();
    (me == 1).then(|| std::thread::sleep(Duration::from_millis(50)));
    world.barrier();
}

fn check_every_kind_of_call() {
    for (pe, next, previous) in [(0, 1, 2), (1, 2, 0), (2, 0, 1)] {
        assert!(
            one(pe, "process_name")["args"]["name"]
                .as_str()
                .unwrap()
                .starts_with(&format!("PE {pe} on"))
        );
        let [long, small] = ["X", "i"].map(|form| {
            Vec::from_iter(
                events(pe, "put")
                    .into_iter()
                    .filter(|put| put["ph"] == form),
            )
        });
        let put = long
            .iter()
            .find(|put| put["args"]["bytes"] == 9000)
            .unwrap();
        assert!(
            put["args"]["peer"] == next
                && put["args"]["source"].as_str().unwrap().starts_with(file!())
        );
        let counted: u64 = small
            .iter()
            .map(|run| run["args"]["calls"].as_u64().unwrap())
            .sum();
        assert!(small.len() < 100 && counted + long.len() as u64 == 5001);

        let (phase, all) = (times(&one(pe, "phase")), times(&one(pe, ODD_NAME)));
        let reduce = &events(pe, "reduce")[0];
        assert!(reduce["args"]["bytes"] == 16 && reduce["args"]["team"] == "world");
        assert!(
            [
                all[0],
                phase[0],
                times(reduce)[0],
                times(reduce)[1],
                phase[1],
                all[1]
            ]
            .is_sorted()
        );
        assert_eq!(events(pe, "allocate")[0]["args"]["bytes"], 9000);
        assert!(!events(pe, "with_ghosts").is_empty());

        let handler = one(pe, "handler");
        assert!(handler["args"]["peer"] == previous && handler["tid"] == one(pe, "served")["tid"]);
        let is_named = |event: Value, name| {
            events(pe, "thread_name")
                .iter()
                .any(|thread| thread["tid"] == event["tid"] && thread["args"]["name"] == name)
        };
        assert!(is_named(handler, "symheap-server") && is_named(one(pe, "aside"), "helper"));
        // Nobody leaves a barrier before the last has entered it. A millisecond is for the clocks.
        assert!(times(&one(pe, "barrier"))[1] + 1000.0 > times(&one(1, "barrier"))[0]);
    }
}

#[test]
fn the_timeline_has_every_kind_of_call_on_one_host() {
    traced(Layout::OneHost).run(every_kind_of_call);
    check_every_kind_of_call();
}

#[test]
fn the_timeline_has_every_kind_of_call_across_hosts() {
    traced(Layout::Mixed).run(every_kind_of_call);
    check_every_kind_of_call();
}

#[test]
fn clocks_that_differ_by_hours_are_aligned() {
    let script = r#"exec unshare --map-root-user --time --monotonic $((PMI_RANK * 7200)) "$@""#;
    if !std::process::Command::new("unshare")
        .args(["--map-root-user", "--time", "true"])
        .status()
        .is_ok_and(|status| status.success())
    {
        return eprintln!("SKIPPED: this kernel has no time namespaces");
    }
    let mut launcher = c_support::tool("symheap");
    launcher
        .args(["run", "-n", "3", "sh", "-c", script, "sh"])
        .arg(example("imbalance"));
    c_support::run(launcher.env("SYMHEAP_TRACE", path()));
    let last = |pe| times(events(pe, "reduce").last().unwrap())[1];
    assert!((0..3).all(|pe| (last(pe) - last(0)).abs() < 5e6 && last(pe) < 600e6));
}

fn fails_with_its_spans_saved(job: Job, fail: fn()) {
    job.run_failing(|world| {
        let (_open, word) = (symheap::span("open"), world.alloc(0u64).unwrap());
        world.barrier();
        (world.my_pe() == 1).then(fail);
        word.local().wait_until(Cmp::Eq, 1);
    });
    assert!((0..3).all(|pe| events(pe, "allocate").len() == 1 && events(pe, "open").len() == 1));
}

#[test]
fn a_job_that_panics_leaves_its_timeline() {
    fails_with_its_spans_saved(traced(Layout::Mixed), || panic!("on purpose"));
}

#[test]
fn a_job_that_crashes_leaves_its_timeline() {
    // SAFETY: nothing follows it.
    fails_with_its_spans_saved(traced(Layout::OneHost), || unsafe {
        std::ptr::without_provenance_mut::<u8>(8).write_volatile(1)
    });
}

#[test]
fn a_job_that_times_out_shows_where_it_stood() {
    fails_with_its_spans_saved(traced(Layout::OneHost).env("SYMHEAP_TIMEOUT", "1"), || ());
    assert!((0..3).all(|pe| one(pe, "wait_until")["args"]["unfinished"] == true));
}

#[test]
fn events_past_the_limit_are_dropped_and_that_is_said() {
    let job = traced(Layout::OneHost).env("SYMHEAP_TRACE_EVENTS", "1000");
    let outcomes = job.run(|world| (0..5000).for_each(|_| world.barrier()));
    assert_line(&outcomes[0], &["PE 2", "lacks 400", "SYMHEAP_TRACE_EVENTS"]);
    assert_eq!(events(2, "barrier").len(), 1000);
    assert!(one(2, "events dropped")["args"]["dropped"].as_u64() >= Some(4000));
}

#[test]
fn a_path_that_cannot_be_written_is_refused_at_start_up() {
    for path in ["/no/such/folder/t.json", "/tmp", "/dev/null"] {
        let job = Job::new()
            .layouts([Layout::OneHost])
            .env("SYMHEAP_TRACE", path);
        let outcomes = job.run_program_failing(env!("CARGO_BIN_EXE_life"), ["live"]);
        assert_all_mention(&outcomes, &["SYMHEAP_TRACE", path, "cannot be written"]);
        assert!(!outcomes[0].output.contains("ready"));
    }
}

#[test]
fn a_c_program_has_its_routines_and_their_callers_named() {
    let job = traced(Layout::Mixed).env("SYMHEAP_STATS", "1");
    let outcomes = job.run_program(c_support::build("traced", &["-g"]), [""; 0]);
    assert_line(
        &outcomes[0],
        &["150", "shmem_long_atomic_inc at traced.c:9 (step)"],
    );
    for (routine, place) in [
        ("shmem_long_put", "traced.c:8 (step)"),
        ("shmem_barrier_all", "traced.c:10 (step)"),
        ("a \"step\"", "traced.c:15 (main)"),
    ] {
        assert_eq!(one(2, routine)["args"]["source"], place);
    }
}

#[test]
fn the_table_names_the_pe_that_the_others_wait_for() {
    let job = Job::new().pes([5]).env("SYMHEAP_STATS", "1");
    for outcome in job.run_program(example("imbalance"), [""; 0]) {
        assert_line(
            &outcome,
            &["PE 2", "100", "reduce at examples/imbalance.rs"],
        );
        assert_line(
            &outcome,
            &["100", "800.0 KiB", "put at examples/imbalance.rs"],
        );
    }
}

#[test]
fn the_table_follows_waits_for_neighbours_to_their_cause() {
    let job = Job::new()
        .pes([5])
        .layouts([Layout::Mixed])
        .env("SYMHEAP_STATS", "1");
    let outcomes = job.run(|world| {
        let mut array = world
            .alloc_array::<u8, 1>(&Grid::new([50]).ghosts(1))
            .unwrap();
        for _ in 0..20 {
            (world.my_pe() == 3).then(|| std::thread::sleep(Duration::from_millis(20)));
            array.with_ghosts();
        }
    });
    assert_line(&outcomes[0], &["PE 3", "100", "with_ghosts at", file!()]);
}
