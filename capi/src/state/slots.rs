//! Storage behind C handles. It is reused but never freed, so a stale handle can be examined.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// A slot is reused only after this many others have been released, so that a stale handle is
/// likely to be caught instead of naming a newer object.
const QUARANTINE: usize = 64;

pub struct Slots<T: 'static>(Mutex<Lists<T>>);

struct Lists<T: 'static> {
    all: Vec<&'static T>,
    released: VecDeque<&'static T>,
}

impl<T: Default> Slots<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(Lists {
            all: Vec::new(),
            released: VecDeque::new(),
        }))
    }

    pub fn take(&self) -> &'static T {
        let mut slots = lock(&self.0);
        if slots.released.len() > QUARANTINE
            && let Some(slot) = slots.released.pop_front()
        {
            return slot;
        }
        let slot = Box::leak(Box::default());
        slots.all.push(slot);
        slot
    }

    pub fn release(&self, slot: &'static T) {
        lock(&self.0).released.push_back(slot);
    }

    /// Every slot, in use or not.
    pub fn all(&self) -> Vec<&'static T> {
        lock(&self.0).all.clone()
    }
}

/// A panic ends the job, so poisoning tells nothing.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
