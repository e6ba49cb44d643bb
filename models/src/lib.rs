//! Loom models of the shared-memory protocols, whose ordering faults x86 would hide.
//!
//! The protocols are the library's own files, built on loom's atomics.

#![cfg(test)]

#[path = "../../src/transport/base/completion.rs"]
mod completion;
#[path = "../../src/transport/base/fences.rs"]
mod fences;
#[path = "../../src/transport/shm/inbox.rs"]
mod inbox;
#[path = "../../src/transport/net/ring.rs"]
mod ring;
#[allow(dead_code, reason = "the models use a part")]
#[path = "../../src/team/slots.rs"]
mod slots;
#[path = "../../src/heap/table.rs"]
mod table;

mod control_messages;
mod quiet;
mod reuse;
mod rounds;
mod submission;

/// What the library's files import.
mod sync {
    pub(crate) use loom::sync::atomic::{AtomicU64, AtomicUsize, fence};
}
mod heap {
    pub(crate) mod raw {
        use crate::sync::AtomicU64;
        use std::sync::atomic::Ordering::Relaxed;

        pub(crate) fn store_words(places: &[AtomicU64], words: &[[u8; 8]]) {
            for (place, &word) in places.iter().zip(words) {
                place.store(u64::from_ne_bytes(word), Relaxed);
            }
        }

        pub(crate) fn load_words(places: &[AtomicU64], words: &mut Vec<u64>) {
            words.extend(places.iter().map(|place| place.load(Relaxed)));
        }
    }
}
mod job {
    pub(crate) fn fatal(message: &str) -> ! {
        panic!("{message}")
    }
}

use std::sync::Arc;
use sync::AtomicU64;

fn zeros(count: usize) -> Vec<AtomicU64> {
    (0..count).map(|_| AtomicU64::new(0)).collect()
}

fn spin_until(mut ready: impl FnMut() -> bool) {
    let mut polls = 0;
    while !ready() {
        polls += 1;
        // Otherwise there is no end to the ways in which two waiters can keep a third from running.
        if polls == 2 {
            loom::skip_branch();
        }
        loom::thread::yield_now();
    }
}

/// Runs `pe` as each of `pes` threads on fresh `memory`, and gives their results to `check`, in
/// every execution that has at most `preemptions`.
fn explore<M: 'static, R: 'static>(
    pes: usize,
    preemptions: usize,
    memory: impl Fn() -> M + Send + Sync + 'static,
    pe: impl Fn(&M, usize) -> R + Copy + Send + Sync + 'static,
    check: impl Fn(&[R]) + Send + Sync + 'static,
) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    builder.check(move || {
        let memory = Arc::new(memory());
        let start = |me| {
            let memory = memory.clone();
            loom::thread::spawn(move || pe(&memory, me))
        };
        let others: Vec<_> = (1..pes).map(start).collect();
        let mut results = vec![pe(&memory, 0)];
        results.extend(others.into_iter().map(|other| other.join().unwrap()));
        check(&results);
    });
}
