//! Finds out when yielding starves a waiter.
//!
//! Yielding is the quickest way to let another PE run. But beside a program that only computes,
//! each yield gives a whole time slice away, whereas a thread that sleeps gets its core back as soon
//! as it is woken. So after slow yields, this process's waits sleep for a while instead.
//!
//! Yields are also slow while other PEs start up or compute, and sleeping makes the barriers after
//! that several times slower. So the while starts short, and grows only as long as yields stay slow.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Duration;

/// Shorter than any scheduler's time slice.
const SLOW: Duration = Duration::from_micros(700);
/// This many quick yields in a row end a run of slow ones.
const RECOVERED: u32 = 100;
/// The first respite from yielding, and the most times that it grows fourfold. The longest is many time
/// slices, which bounds what it costs to try yielding again.
const RESPITE: Duration = Duration::from_millis(2);
const GROWTHS: u32 = 4;

static SLOW_YIELDS: AtomicU32 = AtomicU32::new(0);
static QUICK_YIELDS: AtomicU32 = AtomicU32::new(0);
/// In nanoseconds of the transport's clock.
static SLEEP_UNTIL: AtomicU64 = AtomicU64::new(0);

/// The slow yields that are put down to the job's own PEs. The more of them share a core, the more
/// waits they make slow, and the more it costs to sleep.
fn tolerated(pes_per_core: usize) -> u32 {
    4 * pes_per_core.clamp(2, 1 << 10).pow(2) as u32
}

/// Yields, unless that has been starving this process, and says whether it did. `before` is the
/// time now. Threads that race here only blur the counts.
pub(super) fn try_yield(
    pes_per_core: usize,
    before: Duration,
    clock: impl Fn() -> Duration,
) -> bool {
    if before < Duration::from_nanos(SLEEP_UNTIL.load(Relaxed)) {
        return false;
    }
    std::thread::yield_now();
    let (now, slow) = (clock(), SLOW_YIELDS.load(Relaxed));
    if now - before > SLOW {
        let tolerated = tolerated(pes_per_core);
        QUICK_YIELDS.store(0, Relaxed);
        SLOW_YIELDS.store((slow + 1).min(tolerated + GROWTHS), Relaxed);
        if let Some(growths) = slow.checked_sub(tolerated) {
            SLEEP_UNTIL.store(
                (now + RESPITE * 4u32.pow(growths)).as_nanos() as u64,
                Relaxed,
            );
        }
    } else if slow > 0 && QUICK_YIELDS.fetch_add(1, Relaxed) >= RECOVERED {
        SLOW_YIELDS.store(0, Relaxed);
    }
    true
}
