//! Two short windows that a member keeps for as long as its team, so that a collective which fills one
//! needs no second round to learn that the others have read it.
//!
//! **Invariant.** The collectives that have windows use the two in turn. A member fills one again only
//! after the round of the collective in between, which the others enter when they have finished reading.

use crate::heap::{Block, Offset};
use crate::transport;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// How many more teams may have them, so that thousands of teams do not use up the pool.
static LEFT: AtomicUsize = AtomicUsize::new(16);

pub(super) struct KeptWindows(Block);

impl KeptWindows {
    /// The bytes in each.
    pub const LEN: usize = 32 << 10;

    #[cold]
    pub fn take() -> Option<Self> {
        let take_one = |left: usize| left.checked_sub(1);
        take_one(LEFT.load(Relaxed))?;
        let pool = &transport::get().topology.segment.pool;
        let block = pool.take(2 * Self::LEN).ok()?;
        (LEFT.fetch_update(Relaxed, Relaxed, take_one).is_ok()).then(|| Self(block))
    }

    pub fn offset(&self, parity: usize) -> Offset {
        self.0.offset() + parity * Self::LEN
    }
}

impl Drop for KeptWindows {
    fn drop(&mut self) {
        LEFT.fetch_add(1, Relaxed);
    }
}
