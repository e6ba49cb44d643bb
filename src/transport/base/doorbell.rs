//! A word on which PEs of one host sleep while they wait for a store. Each PE has one for its control
//! messages, and each team one for its rounds.
//!
//! Whoever may have ended a wait reads the word, and makes a system call only if somebody sleeps.
//! It puts no fence between its store and that read, so that a barrier without sleepers costs one
//! more load. A wake-up can therefore be missed, and every sleep has a limit.

use crate::heap::Region;
use crate::sys::futex;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

/// The low bit says that somebody sleeps, and the others count the times that it has rung.
#[derive(Clone, Copy)]
pub(crate) struct Doorbell(&'static AtomicU32);

/// A waiter's promise that it will look once more, and then sleep.
pub(crate) struct Armed(&'static AtomicU32, u32);

impl Doorbell {
    /// The word may hold anything at first.
    pub fn at(word: Region<'static>) -> Self {
        Self(word.futex_word())
    }

    /// Wakes those who sleep on it.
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
    /// Says whether the bell has rung since it was armed, and if so returns at once.
    pub fn sleep(self, limit: Duration) -> bool {
        futex::wait(self.0, self.1, limit);
        self.0.load(Relaxed) != self.1
    }
}
