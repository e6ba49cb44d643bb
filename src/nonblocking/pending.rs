//! The handle of a non-blocking collective, and the scope's record of it.
//!
//! The scope, not the handle, answers for the buffers, so a handle may be dropped or forgotten.

use crate::job::NoUnwind;
use crate::lock::Lock;
use crate::sym::{Requests, Scope};
use crate::team::{Call, Collective, Team, Ticket};
use std::fmt;
use std::marker::PhantomData;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

/// A non-blocking collective whose result is an `R`. If it is dropped, the end of its scope waits for it.
pub struct Pending<'scope, R> {
    ticket: Ticket,
    result: Arc<Lock<Option<R>>>,
    scope: PhantomData<&'scope ()>,
}

impl<R> Pending<'_, R> {
    /// Makes progress, and says whether [`wait`](Self::wait) would return at once.
    pub fn test(&self) -> bool {
        self.ticket.test()
    }

    /// Returns the result, once every member has started the collective and this one's part is done.
    #[inline]
    pub fn wait(self) -> R {
        self.ticket.wait();
        self.result.lock().take().expect("the collective has ended")
    }
}

impl<R> fmt::Debug for Pending<'_, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pending({})", self.ticket)
    }
}

impl Team {
    /// # Safety
    /// What `schedule` holds and returns may be used and dropped on any thread.
    #[inline]
    #[track_caller]
    pub(super) unsafe fn start_in<'scope, 'env, R: 'env>(
        &self,
        scope: &'scope Scope<'env>,
        call: Call,
        schedule: impl AsyncFnOnce(&mut Collective) -> R + 'env,
    ) -> Pending<'scope, R> {
        let result = Arc::new(Lock::new(None));
        let place = Arc::clone(&result);
        let schedule = async move |collective: &mut Collective<'_>| {
            let value = schedule(collective).await;
            *place.lock() = Some(value);
        };
        // SAFETY: the scope, which `'env` outlives, does not end while the ticket is open.
        let ticket = unsafe { self.start(call, schedule) };
        scope.collectives::<Latest>().add(&ticket);
        Pending {
            ticket,
            result,
            scope: PhantomData,
        }
    }
}

/// For each team, the last collective that a scope has started. The earlier ones end before it.
#[derive(Default)]
struct Latest(Lock<Vec<Ticket>>);

/// A panic cannot leave the list half changed.
impl UnwindSafe for Latest {}
impl RefUnwindSafe for Latest {}

impl Latest {
    fn add(&self, ticket: &Ticket) {
        let mut latest = self.0.lock();
        latest.retain(|other| other.is_open() && !other.precedes(ticket));
        latest.push(ticket.clone());
    }
}

impl Requests for Latest {
    fn is_done(&self) -> bool {
        self.0.lock().iter().all(Ticket::is_done)
    }

    fn complete(&self) {
        let latest = std::mem::take(&mut *self.0.lock());
        NoUnwind("a non-blocking collective").run(|| latest.iter().for_each(Ticket::wait));
    }

    fn abandon(&self) {
        if self.0.lock().iter().any(Ticket::is_open) {
            drop(NoUnwind("a non-blocking collective"));
        }
    }
}
