//! Finds out when yielding starves a waiter.
//!
//! Yielding is the quickest way to let another PE run. But beside a program that only computes,
//! each yield gives a whole time slice away, whereas a thread that sleeps gets its core back as soon
//! as it is woken. So after a few slow yields, this process's waits sleep for a while instead.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Duration;

/// Shorter than any scheduler's time slice.
const SLOW: Duration = Duration::from_micros(700);
/// What a slow yield adds to the score. A quick one takes 1 off.
const PENALTY: u32 = 8;
const STARVED: u32 = 2 * PENALTY;
/// Waits sleep for this many times as long as the last yield took, which bounds what it costs to
/// try yielding again.
const RESPITE: u32 = 64;
const LONGEST_RESPITE: Duration = Duration::from_millis(500);

static SCORE: AtomicU32 = AtomicU32::new(0);
/// In nanoseconds of the transport's clock.
static SLEEP_UNTIL: AtomicU64 = AtomicU64::new(0);

/// Yields, unless that has been starving this process, and says whether it did.
pub(super) fn try_yield(clock: impl Fn() -> Duration) -> bool {
    let before = clock();
    if before < Duration::from_nanos(SLEEP_UNTIL.load(Relaxed)) {
        return false;
    }
    std::thread::yield_now();
    let (took, score) = (clock() - before, SCORE.load(Relaxed));
    let score = match took > SLOW {
        true => (score + PENALTY).min(STARVED),
        false => score.saturating_sub(1),
    };
    SCORE.store(score, Relaxed);
    if score == STARVED {
        let until = before + took + (RESPITE * took).min(LONGEST_RESPITE);
        SLEEP_UNTIL.store(until.as_nanos() as u64, Relaxed);
    }
    true
}
