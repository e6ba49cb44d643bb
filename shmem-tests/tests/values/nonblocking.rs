//! Non-blocking collectives.

use crate::on_two_pes;
use shmem_tests::{assert_all_mention, assert_panics};
use std::sync::atomic::{AtomicU64, Ordering::Acquire};
use symheap::prelude::*;
use symheap::scope;
use symheap::testing::Job;

pub fn check(team: &Team) {
    values_match_the_blocking_forms(team);
    for len in [0, 3, 700, 40_000] {
        slices_match_the_blocking_forms(team, len);
    }
}

fn values_match_the_blocking_forms(team: &Team) {
    let (me, n) = (team.my_pe(), team.n_pes());
    scope(|scope| {
        let last = team.broadcast_nb(scope, me, n - 1);
        let digits = team.reduce_nb(scope, me + 1, |a: usize, b: usize| {
            10usize.pow(b.ilog10() + 1) * a + b
        });
        let (up_to, below) = (
            team.scan_nb(scope, 2, Sum),
            team.exclusive_scan_nb(scope, 2, Sum),
        );
        drop(team.reduce_nb(scope, 0, Max));
        assert_eq!(team.reduce(1, Sum), n);
        let all = team.allgather_nb(scope, me);
        while !all.test() {}
        assert_eq!(all.wait(), Vec::from_iter(0..n));
        assert_eq!(
            (up_to.wait(), below.wait()),
            (2 * me + 2, (me > 0).then_some(2 * me))
        );
        assert_eq!(digits.wait(), (1..=n).fold(0, |a, b| 10 * a + b));
        assert_eq!(last.wait(), n - 1);
    });
    let arrival = team.arrive();
    while !arrival.test() {}
    arrival.wait();
}

fn slices_match_the_blocking_forms(team: &Team, len: usize) {
    let (me, n) = (team.my_pe(), team.n_pes());
    let source = Vec::from_iter((0..n * len).map(|at| (at * 7 + me) as u32));
    let (mut started, mut blocked) = (
        [(); 7].map(|()| source.clone()),
        [(); 7].map(|()| source.clone()),
    );
    let [a, b, c, d, e, f, g] = &mut started;
    scope(|scope| {
        team.broadcast_in_place_nb(scope, a, n / 2);
        team.reduce_in_place_nb(scope, b, Sum);
        team.reduce_into_nb(scope, &source, c, Max);
        team.scan_in_place_nb(scope, d, Sum);
        team.exclusive_scan_in_place_nb(scope, e, Xor);
        team.allgather_into_nb(scope, &source[..len], f);
        assert_eq!(team.all_to_all_nb(scope, &source, g).wait().len(), n * len);
    });
    let [a, b, c, d, e, f, g] = &mut blocked;
    team.broadcast_in_place(a, n / 2);
    team.reduce_in_place(b, Sum);
    team.reduce_into(&source, c, Max);
    team.scan_in_place(d, Sum);
    team.exclusive_scan_in_place(e, Xor);
    team.allgather_into(&source[..len], f);
    team.all_to_all(&source, g);
    assert!(started == blocked);
}

#[test]
fn they_advance_while_a_member_makes_no_call() {
    Job::new().run(|world| {
        let (done, mut long) = (world.alloc(0u64).unwrap(), vec![1u64; 300_000]);
        scope(|scope| {
            let short = world.reduce_nb(scope, 1, Sum);
            let long = world.reduce_in_place_nb(scope, &mut long, Sum);
            if world.my_pe() == 0 {
                // SAFETY: the word is aligned, and others only add to it atomically.
                let done = unsafe { AtomicU64::from_ptr(done.as_ptr()) };
                while done.load(Acquire) < 2 {
                    std::thread::yield_now();
                }
            }
            assert_eq!(short.wait(), 3);
            assert!(long.wait().iter().all(|&sum| sum == 3));
            done.on(0).add(1);
        });
        world.barrier();
    });
}

#[test]
fn a_mismatch_ends_the_job_with_both_calls_named() {
    let outcomes = Job::new().run_failing(|world| {
        scope(|scope| match world.my_pe() {
            1 => world.broadcast_nb(scope, 1, 0).wait(),
            _ => world.reduce_nb(scope, 1, Sum).wait(),
        });
    });
    assert_all_mention(&outcomes, &["disagree", "broadcast", "reduce", file!()]);
}

#[test]
fn unwinding_past_an_open_one_ends_the_job() {
    let outcomes = on_two_pes().run_failing(|world| {
        if world.my_pe() == 0 {
            let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                scope(|scope| {
                    world.reduce_nb(scope, 1, Sum);
                    panic!("on purpose");
                })
            }));
        }
        world.recv(0, &mut [0u8]).unwrap();
    });
    assert_all_mention(&outcomes, &["panicked inside a non-blocking collective"]);
}

#[test]
fn one_past_the_limit_is_refused() {
    on_two_pes().pes([1]).run(|world| {
        scope(|scope| {
            (0..1 << 16).for_each(|_| drop(world.reduce_nb(scope, 1, Sum)));
            assert_panics!(world.reduce_nb(scope, 1, Sum), "65536");
        });
    });
}
