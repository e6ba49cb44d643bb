//! The allocation table: a word for each place in the heap, which holds the id of the object that
//! starts there for as long as this PE has the object or an operation on it.
//!
//! Other members read the words to learn when a dropped object's range may be reused.

use crate::sync::{AtomicU64, fence};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// One word of this PE's table.
#[derive(Clone, Copy)]
pub(crate) struct Entry<'a>(pub &'a AtomicU64);

impl Entry<'_> {
    /// Shows an id, or none for 0, at a range that this PE has claimed.
    pub fn show(self, id: u64) {
        // Pairs with Acquire in `is_released`, which may be asking about the range's last object.
        self.0.store(id, Release);
    }

    /// Withdraws `id`, unless the range has passed to another object already.
    pub fn clear(self, id: u64) {
        // Pairs with Acquire in `is_released`.
        let _ = self.0.compare_exchange(id, 0, Release, Relaxed);
    }
}

/// Whether none of the words that were read from the members' tables holds `id`. If so, all that
/// those members did to the object happened before this call.
pub(crate) fn is_released(words: &[u64], id: u64) -> bool {
    fence(Acquire);
    !words.contains(&id)
}
