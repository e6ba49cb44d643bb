//! Waits inside a schedule.
//!
//! A schedule is a future whose waits are its *steps*. Nothing wakes it: whoever wants it to move
//! polls it, and learns from the step that stalled whom it depends on. So one `async` function is
//! both a blocking operation, under [`run`], and one that advances in the background.

use super::backoff;
use super::on::{On, Wait};
use std::cell::Cell;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

/// Where a schedule stands that cannot go on yet.
#[derive(Clone, Copy)]
pub(crate) struct Stall {
    pub on: On<'static>,
    /// It changes whenever the schedule takes a step.
    pub steps: u64,
}

thread_local! {
    /// The last step that stalled on this thread, and the count of those that it has taken.
    static LAST: Cell<Stall> = const { Cell::new(Stall { on: On::Network, steps: 0 }) };
}

/// Where the schedule stands that this thread has just polled.
#[inline]
pub(crate) fn last() -> Stall {
    LAST.get()
}

/// A step that is taken if it `is_due`, and otherwise depends `on` somebody.
#[inline]
pub(crate) fn step(on: On<'static>, is_due: bool) -> Poll<()> {
    let last = LAST.get();
    if is_due {
        let steps = last.steps + 1;
        LAST.set(Stall { steps, ..last });
        Poll::Ready(())
    } else {
        LAST.set(Stall { on, ..last });
        Poll::Pending
    }
}

/// The step that ends when `ready` does.
pub(crate) fn until(on: On<'static>, mut ready: impl FnMut() -> bool) -> impl Future<Output = ()> {
    poll_fn(move |_| step(on, ready()))
}

/// Takes the steps whose turn has come, and says whether the schedule has ended.
#[inline(always)]
pub(crate) fn advance(schedule: Pin<&mut (impl Future<Output = ()> + ?Sized)>) -> bool {
    (schedule.poll(&mut Context::from_waker(Waker::noop()))).is_ready()
}

/// Waits until `advance` finds no stall. Each step is a wait of its own, to the watchdog and the back-off.
pub(crate) fn drive(describe: &dyn Fn() -> String, advance: &mut dyn FnMut() -> Option<Stall>) {
    let mut now = advance();
    while let Some(Stall { on, steps }) = now {
        backoff::until(Wait::new(on, describe), || {
            now = advance();
            now.is_none_or(|now| now.steps != steps)
        });
    }
}

/// Runs a schedule to its end. A panic out of it must end the job.
#[inline(always)]
pub(crate) fn run(describe: &dyn Fn() -> String, schedule: impl Future<Output = ()>) {
    let mut schedule = pin!(schedule);
    if !advance(schedule.as_mut()) {
        let mut schedule: Pin<&mut dyn Future<Output = ()>> = schedule;
        drive(describe, &mut || (!advance(schedule.as_mut())).then(last));
    }
}
