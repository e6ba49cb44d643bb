//! A word on which a PE's neighbours sleep while they wait for it.
//!
//! The PE reads its own word after each store that a neighbour may be waiting for, and makes a
//! system call only if somebody sleeps. It puts no fence between the two, so that a barrier without
//! sleepers costs one more load. A wake-up can therefore be missed, and every sleep has a limit.

use crate::sys::futex;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

/// The low bit says that somebody sleeps, and the others count the times that it has rung.
#[derive(Clone, Copy)]
pub(crate) struct Doorbell(pub(super) &'static AtomicU32);

/// A waiter's promise that it will look once more, and then sleep.
pub(crate) struct Armed(&'static AtomicU32, u32);

impl Doorbell {
    /// Wakes those who sleep on it. Only its own PE calls this.
    #[inline(always)]
    pub fn ring(self) {
        #[cold]
        #[inline(never)]
        fn wake(word: &AtomicU32) {
            let _ = word.fetch_update(SeqCst, Relaxed, |old| Some((old | 1).wrapping_add(1)));
            futex::wake_all(word);
        }
        if self.0.load(Relaxed) & 1 != 0 {
            wake(self.0);
        }
    }

    pub fn arm(self) -> Armed {
        Armed(self.0, self.0.fetch_or(1, SeqCst) | 1)
    }
}

impl Armed {
    /// Returns at once if the bell has rung since it was armed.
    pub fn sleep(self, limit: Duration) {
        futex::wait(self.0, self.1, limit);
    }
}
