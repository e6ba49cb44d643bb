//! What a job says about itself: stuck waits, and statistics.

use shmem_tests::assert_line;
use std::io::{self, BufRead, BufReader};
use std::os::fd::{AsFd, AsRawFd};
use std::thread;
use std::time::Duration;
use symheap::prelude::*;
use symheap::testing::{Job, Layout, Outcome};

#[track_caller]
fn assert_reported(outcome: &Outcome, pe: usize, parts: &[&str]) {
    assert_line(
        outcome,
        &[&[&*format!("symheap: PE {pe}: ")], parts].concat(),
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

/// Has this process get one `SIGUSR1` during `wait`, and calls `then` once that is reported.
fn signal_during(wait: impl FnOnce(), then: impl FnOnce() + Send) {
    let (reports, writer) = io::pipe().unwrap();
    let stderr = io::stderr().as_fd().try_clone_to_owned().unwrap();
    // SAFETY: both descriptors are open.
    let redirect = |to: i32| assert_eq!(unsafe { libc::dup2(to, 2) }, 2);
    redirect(writer.as_raw_fd());

    let mut clock = 0;
    // SAFETY: the thread is this one, and `clock` is valid for writing.
    unsafe { libc::pthread_getcpuclockid(libc::pthread_self(), &mut clock) };
    let worked = || {
        let mut time = libc::timespec {
            tv_sec: 0,
            tv_nsec: 0,
        };
        // SAFETY: `time` is valid for writing.
        assert_eq!(unsafe { libc::clock_gettime(clock, &mut time) }, 0);
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    };
    thread::scope(|scope| {
        let (start, started) = std::sync::mpsc::channel();
        scope.spawn(move || {
            // A signal counts only during a wait. However busy the machine is, nothing but the
            // wait's own loop takes this much of the thread's processor time.
            let inside = started.recv().unwrap() + Duration::from_millis(20);
            while worked() < inside {
                thread::sleep(Duration::from_millis(1));
            }
            // SAFETY: neither call takes a pointer.
            unsafe { libc::kill(libc::getpid(), libc::SIGUSR1) };
            let mut report = String::new();
            BufReader::new(reports).read_line(&mut report).unwrap();
            redirect(stderr.as_raw_fd());
            eprint!("{report}");
            then();
        });
        start.send(worked()).unwrap();
        wait();
    });
}

#[test]
fn a_signal_has_waiting_pes_report_and_the_job_goes_on() {
    let line = line!();
    for outcome in Job::new().outcomes(|world| {
        let reports = world.alloc(0u64).unwrap();
        let pair = world.split_strided(0, 2, 2).unwrap();
        let reported = || _ = reports.on(2).fetch_add(1);
        match world.my_pe() {
            0 => signal_during(|| pair.unwrap().barrier(), reported),
            1 => signal_during(|| _ = reports.local().wait_until(Cmp::Eq, 9), reported),
            _ => {
                reports.local().wait_until(Cmp::Eq, 2);
                reports.on(1).put(9);
                pair.unwrap().barrier();
            }
        }
    }) {
        assert!(outcome.status.success(), "{outcome}");
        let barrier = [
            "has waited",
            "barrier",
            &place(line + 6),
            "not arrived: PE 2",
        ];
        assert_reported(&outcome, 0, &barrier);
        assert_reported(&outcome, 1, &["has waited", &place(line + 7), "it is 0"]);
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
