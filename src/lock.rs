//! The lock of the library's short critical sections.
//!
//! Releasing the standard lock takes a locked instruction, which every message and collective
//! would pay. This one is released by a plain store. It also knows which thread holds it, so a
//! signal handler that re-enters the library ends the job and does not wait for itself.

use crate::job;
use crate::sys::thread;
use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::time::Duration;

#[derive(Default)]
pub(crate) struct Lock<T> {
    /// The holder's [`thread::pointer`], or 0.
    holder: AtomicUsize,
    /// Threads that are blocked in [`lock`](Self::lock).
    blocked: AtomicU32,
    value: UnsafeCell<T>,
}

// SAFETY: only the holder reaches the value.
unsafe impl<T: Send> Sync for Lock<T> {}

pub(crate) struct Guard<'a, T> {
    lock: &'a Lock<T>,
    /// A guard is `Send` and `Sync` exactly where such a reference is.
    value: PhantomData<&'a mut T>,
}

impl<T> Lock<T> {
    pub const fn new(value: T) -> Self {
        Self {
            holder: AtomicUsize::new(0),
            blocked: AtomicU32::new(0),
            value: UnsafeCell::new(value),
        }
    }

    #[inline(always)]
    pub fn try_lock(&self) -> Option<Guard<'_, T>> {
        // Pairs with Release in `Guard::drop`.
        let taken = (self.holder).compare_exchange(0, thread::pointer(), Acquire, Relaxed);
        taken.is_ok().then(|| Guard {
            lock: self,
            value: PhantomData,
        })
    }

    /// Like [`try_lock`](Self::try_lock), but it also fails while a thread is blocked. The lock is
    /// not fair, so a loop of tries would otherwise keep that thread out.
    #[inline(always)]
    pub fn try_lock_politely(&self) -> Option<Guard<'_, T>> {
        (self.blocked.load(Relaxed) == 0).then(|| self.try_lock())?
    }

    #[inline(always)]
    pub fn lock(&self) -> Guard<'_, T> {
        self.try_lock().unwrap_or_else(|| self.block())
    }

    pub fn is_held_by_this_thread(&self) -> bool {
        self.holder.load(Relaxed) == thread::pointer()
    }

    /// For a thread that is exiting: a signal handler may have taken it out of a wait for this lock,
    /// and polite tries would then fail for ever.
    pub fn forget_blocked_threads(&self) {
        self.blocked.store(0, Relaxed);
    }

    /// The holder never waits for anything, but it may have lost its core.
    #[cold]
    fn block(&self) -> Guard<'_, T> {
        if self.is_held_by_this_thread() {
            job::fatal(
                "a signal handler exited or called symheap while its thread was inside the \
                 library; set a flag in the handler, and act on it outside",
            );
        }
        self.blocked.fetch_add(1, Relaxed);
        let mut tries = 0u32;
        loop {
            if self.holder.load(Relaxed) == 0
                && let Some(guard) = self.try_lock()
            {
                let _ = (self.blocked).fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1));
                return guard;
            }
            tries = tries.saturating_add(1);
            match tries {
                ..64 => std::hint::spin_loop(),
                64..128 => std::thread::yield_now(),
                _ => std::thread::sleep(Duration::from_micros(50)),
            }
        }
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: this is the only guard.
        unsafe { &*self.lock.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this is the only guard, and it is borrowed exclusively.
        unsafe { &mut *self.lock.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        // Pairs with Acquire in `try_lock`.
        self.lock.holder.store(0, Release);
    }
}
