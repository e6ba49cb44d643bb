//! When a wait stops yielding, on a clock that the test sets.

use super::starvation::try_yield;
use std::cell::Cell;
use std::time::Duration;

#[test]
fn a_waiter_whose_yields_lose_time_slices_mostly_sleeps_until_they_are_quick_again() {
    let now = Cell::new(Duration::ZERO);
    let advance = |time| {
        now.set(now.get() + time);
        now.get()
    };
    // Each of the pauses is a yield that takes `cost`, or else a sleep.
    let yields_in = |pauses: usize, cost: Duration| {
        let pause = |_: &usize| {
            let before = advance(Duration::from_micros(50));
            try_yield(2, before, || advance(cost))
        };
        (0..pauses).filter(pause).count()
    };
    let (quick, slice) = (Duration::from_micros(1), Duration::from_millis(4));
    assert_eq!(yields_in(200, quick), 200);
    assert!(yields_in(10_000, slice) < 100);
    advance(Duration::from_secs(10));
    assert_eq!(yields_in(200, quick), 200);
}
