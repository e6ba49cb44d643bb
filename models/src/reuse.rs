//! The allocation table, by which a PE learns that a dropped object's range may be reused.

use crate::explore;
use crate::sync::AtomicU64;
use crate::table::{self, Entry};
use loom::cell::UnsafeCell;
use std::sync::atomic::Ordering::Relaxed;

const OLD: u64 = 11;
const NEW: u64 = 22;

struct Memory {
    /// PE 0's copy of the object. Loom reports any two accesses that nothing orders.
    copy: UnsafeCell<u64>,
    /// PE 1's table entry for its range.
    word: AtomicU64,
}

fn memory() -> Memory {
    Memory {
        copy: UnsafeCell::new(0),
        word: AtomicU64::new(OLD),
    }
}

/// PE 1 puts, drops the object, and allocates another there. PE 0, which has dropped it, sweeps.
#[test]
fn a_range_is_reused_only_after_the_last_holders_puts() {
    let pe = |memory: &Memory, me| {
        // SAFETY: the model's threads run one at a time.
        let write = |value| memory.copy.with_mut(|copy| unsafe { copy.replace(value) });
        if me == 1 {
            write(7);
            Entry(&memory.word).clear(OLD);
            Entry(&memory.word).show(NEW);
            return None;
        }
        loom::thread::yield_now();
        table::is_released(&[memory.word.load(Relaxed)], OLD).then(|| write(0))
    };
    explore(2, 4, memory, pe, |replaced| {
        assert!(matches!(replaced[0], None | Some(7)));
    });
}
