//! Refuses collectives on a thread that other PEs count on to serve them.
//!
//! Such a thread serves nobody while it waits in a collective, and a PE that is held up by that may
//! be the one that the collective waits for. The two teams need not even overlap, since two pairs of
//! PEs can hold each other up. So only a team of one is let through.
//!
//! A service's handler may not wait for any PE's program, its own included, so there every
//! collective is refused, and so are messages, locks and waits for a value.

use super::call::{Call, CallKind};
use crate::job;
use std::cell::Cell;
use std::fmt::Display;
use std::panic::Location;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// The call for which a thread is serving, and the advice that a refusal gives.
type Duty = (Call, &'static str);

/// The threads that are serving. It spares all other collectives the thread-local variable.
static THREADS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static SERVING: Cell<Option<Duty>> = const { Cell::new(None) };
}

/// Runs `body`, in which a collective with other PEs ends the job, if there is a `duty`. A panic out
/// of it must end the job too.
#[inline]
pub(crate) fn while_serving<R>(duty: Option<Duty>, body: impl FnOnce() -> R) -> R {
    let outer = SERVING.replace(duty.or(SERVING.get()));
    THREADS.fetch_add(1, Relaxed);
    let result = body();
    THREADS.fetch_sub(1, Relaxed);
    SERVING.set(outer);
    result
}

/// Ends the job if this thread is serving, and `call` would wait for others of its `members`.
#[inline(always)]
pub(super) fn check(call: &Call, members: impl FnOnce() -> usize) {
    if THREADS.load(Relaxed) != 0 {
        refuse_if_serving(*call, members());
    }
}

#[cold]
#[inline(never)]
fn refuse_if_serving(call: Call, members: usize) {
    // A PE that exits tells those that wait for it, so they do not hang.
    refuse_if(&call, members > 1 && call.kind != CallKind::Finalize);
}

/// Ends the job if this thread is in a service's handler. `name` is a call that may wait for a
/// program or for another handler.
#[inline(always)]
#[track_caller]
pub(crate) fn refuse_in_handler(name: &str) {
    #[cold]
    #[inline(never)]
    fn refuse(name: &str, caller: &Location) {
        refuse_if(&format_args!("{name} at {caller}"), false);
    }
    if THREADS.load(Relaxed) != 0 {
        refuse(name, Location::caller());
    }
}

/// Refuses `call` in a handler, and in any other duty if it `waits_for_members`.
pub(crate) fn refuse_if(call: &dyn Display, waits_for_members: bool) {
    let applies = |(outer, _): &Duty| waits_for_members || outer.kind == CallKind::Handle;
    if let Some((outer, advice)) = SERVING.get().filter(applies) {
        job::fatal(format_args!(
            "{call} began inside {outer}, which could deadlock; {advice}"
        ));
    }
}

/// Whether this thread is in a service's handler.
#[cfg(feature = "serde")]
pub(crate) fn is_in_handler() -> bool {
    (SERVING.get()).is_some_and(|(outer, _)| outer.kind == CallKind::Handle)
}
