//! The pages of the last large object that was freed, which are kept for the next.
//!
//! Giving pages back and getting huge ones again takes hundreds of times as long as the rest of an
//! allocation, and a solver may want a new array in every step.

use crate::heap::{FreeRanges, Mapping, Offset, PUNCH_FROM};
use std::ops::Range;

/// The pages of a longer object go back at once.
const LONGEST: usize = 16 << 20;

/// Other objects may have been given parts of the range since.
#[derive(Default)]
pub(super) struct SparePages(Range<usize>);

impl SparePages {
    /// Whether an object here would find its pages in place.
    pub fn cover(&self, Offset(start): Offset, len: usize) -> bool {
        self.0.start <= start && start + len <= self.0.end
    }

    /// Takes the pages of an object that is being freed, and gives back those that are not kept.
    ///
    /// # Safety
    /// Nothing uses `range`, which is not in `free` yet. Both are of `mapping`.
    pub unsafe fn take(&mut self, range: Range<usize>, free: &mut FreeRanges, mapping: &Mapping) {
        if range.len() < PUNCH_FROM || self.cover(Offset(range.start), range.len()) {
            return;
        }
        let (kept, refused) = match range.len() <= LONGEST {
            true => (range, None),
            false => (0..0, Some(range)),
        };
        for unused in (free.within(std::mem::replace(&mut self.0, kept))).chain(refused) {
            // SAFETY: the range is the caller's, or is free for as long as `free` is borrowed.
            unsafe { mapping.punch(Offset(unused.start), unused.len()) };
        }
    }
}
