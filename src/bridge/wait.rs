//! Progress, for routines that wait or test.

use crate::origin::Origin;
use crate::trace::{self, Event, Kind};
use crate::transport::{self, wait};

/// Sends what is buffered and serves other PEs.
#[inline]
pub fn poll() {
    transport::get().poll();
}

/// Repeats `attempt` until it gives something. `describe` completes "has waited 5 s for".
#[inline]
pub fn wait_for<R>(describe: &dyn Fn() -> String, attempt: impl FnMut() -> Option<R>) -> R {
    let origin = Origin::caller();
    let _span = trace::begin(|| Event::new(Kind::Wait, "wait_until", origin));
    wait::for_value(describe, attempt)
}

/// One `attempt`, with the progress that a loop of them needs.
#[inline]
pub fn test<R>(attempt: impl FnOnce() -> Option<R>) -> Option<R> {
    let mut result = None;
    wait::test(|| {
        result = attempt();
        result.is_some()
    });
    result
}
