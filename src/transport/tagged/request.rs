//! Requests: how the starter of a send or receive learns of its end.

use super::envelope::Header;
use crate::job;
use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU64};

/// How a request ended.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Outcome {
    Sent,
    Received(Header),
    /// The matching message does not fit, or is not a whole number of units. It stays queued, and
    /// the buffer is untouched.
    TooLong(Header),
    /// Also the end of a buffer for many messages that is full.
    Cancelled,
}

const FRESH: u8 = 0;
const PENDING: u8 = 1;
/// Both ends have met, so the rest is up to the library.
const MATCHED: u8 = 2;
const DONE: u8 = 3;

/// Where the end of a send or receive is reported. Like a `Completion`, it ends the job if it is
/// dropped while it is pending.
pub(crate) struct Request {
    state: AtomicU8,
    /// The number under which the matcher knows it, or 0.
    id: AtomicU64,
    outcome: UnsafeCell<Outcome>,
}

// SAFETY: `outcome` is written once before the state is `DONE`, and read only after.
unsafe impl Sync for Request {}

impl Default for Request {
    fn default() -> Self {
        Self {
            state: AtomicU8::new(FRESH),
            id: AtomicU64::new(0),
            outcome: UnsafeCell::new(Outcome::Cancelled),
        }
    }
}

impl Request {
    /// Whether the other end is known to have come, although the bytes may not have moved.
    #[inline]
    pub fn is_matched(&self) -> bool {
        self.state.load(Relaxed) == MATCHED
    }

    /// How it ended, if it has.
    #[inline]
    pub fn outcome(&self) -> Option<Outcome> {
        // SAFETY: nothing writes after `DONE`. Acquire pairs with Release in `complete`.
        (self.state.load(Acquire) == DONE).then(|| unsafe { *self.outcome.get() })
    }

    pub(super) fn id(&self) -> u64 {
        self.id.load(Relaxed)
    }

    /// Makes it pending. `outcome` is what the handle reports unless it is given another.
    ///
    /// # Safety
    /// It is neither moved nor forgotten until it has an outcome.
    ///
    /// # Panics
    /// If it has been started before.
    #[inline]
    pub(in crate::transport) unsafe fn start(&self, outcome: Outcome) -> RequestHandle {
        assert!(self.state.load(Relaxed) == FRESH);
        self.state.store(PENDING, Relaxed);
        let request = self;
        RequestHandle { request, outcome }
    }
}

impl Drop for Request {
    #[inline]
    fn drop(&mut self) {
        #[cold]
        fn abandoned() -> ! {
            job::fatal("a thread panicked while one of its messages was under way")
        }
        if matches!(self.state.load(Relaxed), PENDING | MATCHED) {
            abandoned();
        }
    }
}

/// The one handle by which a pending request is completed. If it is dropped, that never happens.
#[must_use]
pub(crate) struct RequestHandle {
    request: *const Request,
    outcome: Outcome,
}

// SAFETY: a request is `Sync`, and stays in place until this completes it.
unsafe impl Send for RequestHandle {}

impl RequestHandle {
    #[inline]
    fn request(&self) -> &Request {
        // SAFETY: the owner keeps the request in place until it is completed.
        unsafe { &*self.request }
    }

    pub(super) fn set_id(&self, id: u64) {
        self.request().id.store(id, Relaxed);
    }

    pub(super) fn set_matched(&self) {
        self.request().state.store(MATCHED, Relaxed);
    }

    #[inline]
    pub(super) fn with_outcome(self, outcome: Outcome) -> Self {
        Self { outcome, ..self }
    }

    #[inline]
    pub fn complete(self) {
        // SAFETY: the owner keeps the request in place, and reads no outcome, until it is `DONE`.
        // Release pairs with Acquire in `Request::outcome`.
        unsafe {
            *(*self.request).outcome.get() = self.outcome;
            (*self.request).state.store(DONE, Release);
        }
    }
}
