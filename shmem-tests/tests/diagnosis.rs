//! What a job says about itself: stuck waits, and statistics.

use std::thread;
use std::time::Duration;
use symheap::prelude::*;
use symheap::testing::{Job, Layout, Outcome};

#[track_caller]
fn assert_reported(outcome: &Outcome, pe: usize, parts: &[&str]) {
    let start = format!("symheap: PE {pe}: ");
    let has_all =
        |line: &str| line.contains(&start) && parts.iter().all(|part| line.contains(part));
    assert!(
        outcome.output.lines().any(has_all),
        "PE {pe} did not report {parts:?}: {outcome}"
    );
}

fn place(line: u32) -> String {
    format!("{}:{line}", file!())
}

#[test]
fn a_timeout_has_each_waiting_pe_report_its_call_line_team_and_what_is_missing() {
    let job = Job::new().pes([5]).env("SYMHEAP_TIMEOUT", "4");
    let line = line!();
    for outcome in job.run_failing(|world| {
        let flag = world.alloc(3u64).unwrap();
        let team = world.split(world.my_pe() % 2, 0).unwrap();
        match world.my_pe() {
            0 | 2 => team.barrier(),
            1 => _ = flag.local().wait_until(Cmp::Ge, 8),
            3 => _ = world.reduce(1, Sum),
            _ => thread::sleep(Duration::MAX),
        }
    }) {
        let team = "the team (PE 0, PE 2, PE 4); not arrived: PE 4";
        for pe in [0, 2] {
            assert_reported(&outcome, pe, &["barrier", &place(line + 5), team]);
        }
        let word = ["wait_until", &place(line + 6), "u64", ">= 8", "it is 3"];
        assert_reported(&outcome, 1, &word);
        let absent = "the world; not arrived: PE 0, PE 1, PE 2, PE 4";
        assert_reported(&outcome, 3, &["reduce", &place(line + 7), absent]);
        assert!(outcome.output.contains("SYMHEAP_TIMEOUT"), "{outcome}");
        assert!(!outcome.output.contains("PE 4: has waited"), "{outcome}");
    }
}

#[test]
fn a_signal_has_waiting_pes_report_and_the_job_goes_on() {
    let line = line!();
    for outcome in Job::new().outcomes(|world| {
        let pids = [0, 1].map(|pe| world.broadcast(std::process::id() as i32, pe));
        // A signal counts only during a wait, so there are many.
        for _ in 0..if world.my_pe() == 2 { 20 } else { 0 } {
            thread::sleep(Duration::from_millis(50));
            // SAFETY: the call takes no pointers, and the processes are PEs of this job.
            let sent = pids.map(|pid| unsafe { libc::kill(pid, libc::SIGUSR1) });
            assert_eq!(sent, [0; 2]);
        }
        world.barrier();
    }) {
        assert!(outcome.status.success(), "{outcome}");
        for pe in [0, 1] {
            let call = ["has waited", "barrier", "not arrived: PE 2"];
            assert_reported(&outcome, pe, &call);
        }
        let is_the_barrier = |at| outcome.output.contains(&place(at));
        assert!((line..line + 16).any(is_the_barrier), "{outcome}");
    }
}

#[test]
fn statistics_give_operations_bytes_waiting_heap_peak_and_who_talked_to_whom() {
    for outcome in Job::new().env("SYMHEAP_STATS", "1").outcomes(|world| {
        let data = world.alloc_slice::<u64>(3 << 17).unwrap();
        if world.my_pe() == 0 {
            (0..4).for_each(|_| data.on(1).slice(..128).put(&[1; 128]));
            (0..5).for_each(|_| data.on(2).at(0).add(1));
            assert_eq!(data.on(2).slice(..256).to_vec()[0], 5);
            thread::sleep(Duration::from_millis(500));
        }
        world.barrier();
    }) {
        assert!(outcome.status.success(), "{outcome}");
        let totals = "4 puts (4.0 KiB), 1 gets (2.0 KiB), 5 atomics (40 bytes)";
        assert_reported(&outcome, 0, &[totals, "heap peak 3.0 MiB"]);
        let way = |far| if far { "libfabric" } else { "shared memory" };
        let (first, second) = (
            way(outcome.layout == Layout::Fabric),
            way(outcome.layout != Layout::OneHost),
        );
        for line in [
            format!("PE 0 -> PE 1 by {first}: 4 puts (4.0 KiB), 0 gets"),
            format!("PE 0 -> PE 2 by {second}: 0 puts (0 bytes), 1 gets (2.0 KiB), 5 atomics"),
        ] {
            assert!(outcome.output.contains(&line), "no {line:?}: {outcome}");
        }
        let (_, report) = outcome.output.split_once("symheap: PE 1: 0 puts").unwrap();
        let waited = report.split("waited ").nth(1).unwrap().split(' ').next();
        assert!(waited.unwrap().parse::<f64>().unwrap() > 0.1, "{outcome}");
    }
}

#[test]
fn a_job_says_nothing_unless_it_is_asked() {
    let job = Job::new().layouts([Layout::Mixed]);
    for outcome in job.outcomes(|world| world.barrier()) {
        assert!(outcome.status.success(), "{outcome}");
        assert!(!outcome.output.contains("symheap"), "{outcome}");
    }
}
