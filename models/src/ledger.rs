//! The reuse of a dropped object's range: `clear` in `transport::completion`, and `show` and `sweep`
//! in `team::alloc::ledger`.

use crate::explore;
use crate::sync::AtomicU64;
use loom::cell::UnsafeCell;
use loom::sync::atomic::fence;
use std::sync::atomic::Ordering::{self, Acquire, Relaxed, Release};

const OLD: u64 = 11;
const NEW: u64 = 22;

struct Memory {
    /// PE 0's copy of the object. Loom reports any two accesses that nothing orders.
    copy: UnsafeCell<u64>,
    /// PE 1's ledger word for its range.
    word: AtomicU64,
}

/// PE 1 puts, drops the object, and allocates another there. PE 0, which has dropped it, sweeps.
fn drop_and_sweep(clear: Ordering, show: Ordering) {
    let memory = || Memory {
        copy: UnsafeCell::new(0),
        word: AtomicU64::new(OLD),
    };
    let pe = move |memory: &Memory, me| {
        // SAFETY: the model's threads run one at a time.
        let write = |value| memory.copy.with_mut(|copy| unsafe { copy.replace(value) });
        if me == 1 {
            write(7);
            let _ = memory.word.compare_exchange(OLD, 0, clear, Relaxed);
            memory.word.store(NEW, show);
            return None;
        }
        loom::thread::yield_now();
        let holder = memory.word.load(Relaxed);
        fence(Acquire);
        (holder != OLD).then(|| write(0))
    };
    explore(2, 4, memory, pe, |replaced| {
        assert!(matches!(replaced[0], None | Some(7)));
    });
}

#[test]
fn a_range_is_reused_only_after_the_last_holders_puts() {
    drop_and_sweep(Release, Release);
}

#[test]
#[should_panic = "Causality violation"]
fn showing_the_next_object_needs_to_release() {
    drop_and_sweep(Release, Relaxed);
}
