//! Fence and quiet: their memory fences within a host, and their completion between hosts. Puts and
//! gets are relaxed.

use crate::completion::{Completion, CompletionHandle};
use crate::ring::Ring;
use crate::sync::AtomicU64;
use crate::{explore, fences, spin_until, zeros};
use loom::cell::UnsafeCell;
use std::sync::atomic::Ordering::Relaxed;

#[test]
fn of_two_pes_that_put_quiet_and_get_one_sees_the_other() {
    let pe = |words: &Vec<AtomicU64>, me: usize| {
        words[1 - me].store(1, Relaxed);
        fences::after_quiet();
        words[me].load(Relaxed)
    };
    explore(
        2,
        4,
        || zeros(2),
        pe,
        |seen| assert!(seen.contains(&1), "neither saw the other's put"),
    );
}

#[test]
fn a_wait_that_sees_a_put_after_a_fence_sees_those_before_it() {
    let pe = |words: &Vec<AtomicU64>, me| {
        let (data, flag) = (&words[0], &words[1]);
        if me == 0 {
            data.store(7, Relaxed);
            fences::between_writes();
            flag.store(1, Relaxed);
            return true;
        }
        let is_raised = flag.load(Relaxed) == 1;
        fences::after_observing();
        !is_raised || data.load(Relaxed) == 7
    };
    explore(
        2,
        4,
        || zeros(2),
        pe,
        |in_order| assert!(in_order[1], "the flag overtook the data"),
    );
}

/// Thread 0 lends a buffer through its ring, and thread 1, as the progress engine, fills it in parts.
#[test]
fn a_completion_ends_after_all_that_the_engine_did_to_the_buffer() {
    type Memory = (Ring, Completion, UnsafeCell<u64>);
    let thread = |(ring, done, buffer): &Memory, me| {
        // SAFETY: the model's threads run one at a time. Loom reports accesses that nothing orders.
        let add = |amount| buffer.with_mut(|word| unsafe { word.replace(*word + amount) });
        if me == 0 {
            add(1);
            // SAFETY: the completion stays in the model's memory.
            let handle = unsafe { Completion::handle(Some(done)) };
            ring.push(|cursor| cursor.write(handle.into_word()));
            spin_until(|| done.is_done());
            return add(0);
        }
        spin_until(|| ring.reader().is_some());
        // SAFETY: the word is the handle from above.
        let whole = unsafe { CompletionHandle::from_word(ring.reader().unwrap().read()) };
        for part in [whole.share(), whole] {
            add(10);
            part.signal();
        }
        0
    };
    let memory = || (Ring::new(1), Completion::default(), UnsafeCell::new(0));
    explore(2, 3, memory, thread, |seen| assert_eq!(seen[0], 21));
}
