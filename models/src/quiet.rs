//! Puts and gets within a host, which are relaxed, and the fences of `transport::completion`.

use crate::sync::AtomicU64;
use crate::{explore, zeros};
use loom::sync::atomic::fence;
use std::sync::atomic::Ordering::{self, AcqRel, Acquire, Relaxed, Release, SeqCst};

fn put_quiet_get(quiet: Ordering) {
    let pe = move |words: &Vec<AtomicU64>, me: usize| {
        words[1 - me].store(1, Relaxed);
        fence(quiet);
        words[me].load(Relaxed)
    };
    explore(
        2,
        4,
        || zeros(2),
        pe,
        |seen| {
            assert!(seen.contains(&1), "neither saw the other's put");
        },
    );
}

#[test]
fn of_two_pes_that_put_quiet_and_get_one_sees_the_other() {
    put_quiet_get(SeqCst);
}

#[test]
#[should_panic = "neither saw"]
fn quiet_needs_a_full_fence() {
    put_quiet_get(AcqRel);
}

fn put_fence_put(wait: Ordering) {
    let pe = move |words: &Vec<AtomicU64>, me| {
        let (data, flag) = (&words[0], &words[1]);
        if me == 0 {
            data.store(7, Relaxed);
            fence(Release);
            flag.store(1, Relaxed);
            return true;
        }
        flag.load(wait) == 0 || data.load(Relaxed) == 7
    };
    explore(
        2,
        4,
        || zeros(2),
        pe,
        |in_order| {
            assert!(in_order[1], "the flag overtook the data");
        },
    );
}

#[test]
fn a_wait_that_sees_a_put_after_a_fence_sees_those_before_it() {
    put_fence_put(Acquire);
}

#[test]
#[should_panic = "overtook"]
fn a_wait_needs_to_acquire() {
    put_fence_put(Relaxed);
}
