//! The promises of `symheap::testing`, on which every other test relies.

use std::panic::{UnwindSafe, catch_unwind};
use std::time::Duration;

use symheap::testing::{Job, Layout};

fn on_one_host() -> Job {
    Job::new().layouts([Layout::OneHost])
}

#[track_caller]
fn assert_fails_with<T>(parts: &[&str], test: impl FnOnce() -> T + UnwindSafe) {
    let message: String = *catch_unwind(test)
        .err()
        .expect("it passed")
        .downcast()
        .unwrap();
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}

#[test]
fn each_job_of_a_test_runs_its_own_body_on_each_combination() {
    let first = Job::new()
        .pes([1, 3])
        .env("WORD", "first")
        .outcomes(|world| {
            let per_host = std::env::var("SYMHEAP_PES_PER_HOST").unwrap_or_default();
            println!(
                "{} {} {per_host}",
                std::env::var("WORD").unwrap(),
                world.n_pes()
            );
        });
    let outputs: Vec<_> = first
        .iter()
        .map(|outcome| outcome.output.as_str())
        .collect();
    let [shared, fabric, mixed] =
        ["", "1", "2"].map(|per_host| format!("first 3 {per_host}\n").repeat(3));
    assert_eq!(outputs, ["first 1 \n", &shared, &fabric, &mixed]);

    let second = on_one_host()
        .pes([2])
        .outcomes(|_| println!("second after {}", first.len()));
    assert_eq!(second[0].output, "second after 4\n".repeat(2));
}

#[test]
fn a_failure_shows_the_layout_the_count_and_the_pes_message() {
    assert_fails_with(&["3 PEs", "OneHost", "unlucky", "PE 1"], || {
        on_one_host().run(|world| assert_ne!(world.my_pe(), 1, "unlucky"))
    });
}

#[test]
fn a_success_fails_a_job_that_should_fail() {
    assert_fails_with(&["should have failed"], || {
        on_one_host().run_failing(|_| {})
    });
}

#[test]
fn the_time_limit_fails_even_a_job_that_should_fail() {
    let job = on_one_host().timeout(Duration::from_millis(300));
    assert_fails_with(&["time limit"], || {
        job.run_failing(|_| {
            loop {
                std::thread::park()
            }
        })
    });
}

#[test]
fn a_job_that_the_pes_never_reach_does_not_pass() {
    if std::env::var_os("ELSEWHERE").is_none() {
        assert_fails_with(&["never reached"], || {
            on_one_host().env("ELSEWHERE", "1").run(|_| {})
        });
    }
}

#[test]
fn a_failing_start_up_is_not_the_failure_that_a_body_promised() {
    let job = on_one_host().env("SYMHEAP_PROGRESS", "bad");
    assert_fails_with(&["never ran", "SYMHEAP_PROGRESS"], || {
        job.run_failing(|_| {})
    });
}
