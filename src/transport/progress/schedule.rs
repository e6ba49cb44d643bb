//! The schedules that are under way in the background. Every poll advances them, outside the
//! engine's lock, so they move in any wait or test and on the progress thread.

use crate::lock::Lock;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// Steps that follow each other, and that any thread may take.
pub(crate) trait Schedule: Send + Sync {
    /// Takes every step whose turn has come, and waits for none.
    fn advance(&self) -> Advance;
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Advance {
    Stalled,
    Moved,
    /// No steps are left, so it comes off the list.
    Ended,
}

static LISTED: Lock<Vec<Arc<dyn Schedule>>> = Lock::new(Vec::new());
/// Whether the list has any, so that a poll need not lock it.
static ANY: AtomicBool = AtomicBool::new(false);

/// Has a schedule advanced until it says that it has ended.
pub(crate) fn list(schedule: Arc<dyn Schedule>) {
    let mut listed = LISTED.lock();
    listed.push(schedule);
    ANY.store(true, Relaxed);
}

#[inline(always)]
pub(super) fn any() -> bool {
    ANY.load(Relaxed)
}

/// Says whether any moved. One that another thread's removal makes it skip waits for the next poll.
#[inline(never)]
pub(super) fn advance_all() -> bool {
    let at = |index: usize| LISTED.lock().get(index).cloned();
    let (mut index, mut has_moved) = (0, false);
    while let Some(schedule) = at(index) {
        match schedule.advance() {
            Advance::Ended => unlist(&schedule),
            advance => (index, has_moved) = (index + 1, has_moved || advance == Advance::Moved),
        }
    }
    has_moved
}

/// It may have been listed again meanwhile, and that entry stays.
fn unlist(schedule: &Arc<dyn Schedule>) {
    let mut listed = LISTED.lock();
    if let Some(index) = listed.iter().position(|each| Arc::ptr_eq(each, schedule)) {
        listed.swap_remove(index);
    }
    ANY.store(!listed.is_empty(), Relaxed);
}
