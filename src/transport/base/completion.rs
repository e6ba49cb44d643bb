//! Completions: how the starter of one-sided operations learns that they are done with its memory.

use crate::job;
use crate::sync::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// Counts the operations that are pending.
///
/// Dropping it while there are any ends the job. Declare it after the memory that it covers: an
/// unwinding thread then stops here, before that memory is freed.
#[derive(Default)]
pub(crate) struct Completion(AtomicUsize);

/// One pending operation's share of a [`Completion`]. If it is dropped, that never ends.
#[must_use]
pub(crate) struct CompletionHandle(*const AtomicUsize);

// SAFETY: it leads to an atomic, which stays in place until the handle is signalled.
unsafe impl Send for CompletionHandle {}

impl Completion {
    /// Counts one more operation. Without a completion, the handle reports to nobody.
    ///
    /// # Safety
    /// The completion is neither moved nor forgotten until it is done.
    #[inline]
    pub unsafe fn handle(this: Option<&Self>) -> CompletionHandle {
        this.map_or(CompletionHandle::NONE, |this| {
            this.0.fetch_add(1, Relaxed);
            CompletionHandle(&this.0)
        })
    }

    #[inline]
    pub fn is_done(&self) -> bool {
        // Pairs with Release in `signal`.
        self.0.load(Acquire) == 0
    }
}

impl Drop for Completion {
    #[inline]
    fn drop(&mut self) {
        #[cold]
        fn abandoned() -> ! {
            job::fatal("a thread panicked while the network was still using its memory")
        }
        if !self.is_done() {
            abandoned();
        }
    }
}

impl CompletionHandle {
    pub const NONE: Self = Self(std::ptr::null());

    #[inline]
    fn count(&self) -> Option<&AtomicUsize> {
        // SAFETY: the completion cannot end, and so stays in place, while this handle exists.
        unsafe { self.0.as_ref() }
    }

    /// Another handle to the same completion, for a part of the operation.
    pub fn share(&self) -> Self {
        self.count().map(|count| count.fetch_add(1, Relaxed));
        Self(self.0)
    }

    /// Reports the operation as done. The owner may then free the completion at once.
    #[inline]
    pub fn signal(self) {
        // Pairs with Acquire in `is_done`.
        self.count().map(|count| count.fetch_sub(1, Release));
    }

    #[inline]
    pub fn into_word(self) -> u64 {
        self.0.expose_provenance() as u64
    }

    /// # Safety
    /// The word came from [`into_word`](Self::into_word), and is used only this once.
    #[inline]
    pub unsafe fn from_word(word: u64) -> Self {
        Self(std::ptr::with_exposed_provenance(word as usize))
    }
}
