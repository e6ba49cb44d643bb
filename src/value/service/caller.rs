//! The three ways to call a service.

use super::port::{Port, Sender};
use super::reply::{Answer, Reply};
use super::start::Hold;
use crate::value::codec::{self, Value};
use crate::value::frames;
use crate::{Scope, Team};
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

/// Calls a [`Service`](super::Service) with requests of type `Q` and replies of type `R`. It can be
/// cloned and given to other threads, and to the handlers of later services.
///
/// Calls from one thread to one member are handled once and in order, whichever way they are made.
/// They do not wait for earlier puts; use [`quiet`](Team::quiet) for that.
///
/// # Panics
/// Each call panics if the team has no member `pe`, or the service has finished.
pub struct Caller<Q, R> {
    pub(super) port: Arc<Hold>,
    pub(super) types: PhantomData<fn(Q) -> R>,
}

impl<Q: Value, R: Value> Caller<Q, R> {
    /// Runs the handler on member `pe`, which may be this one, and returns its reply.
    #[track_caller]
    pub fn call(&self, pe: usize, request: &Q) -> R {
        let answer = self.ask(pe, request);
        let from = answer.from;
        codec::decode(&answer.wait(), from)
    }

    /// Starts a [`call`](Self::call). It waits only while 1,024 of the scope's are unanswered, or
    /// members are behind.
    #[track_caller]
    pub fn call_nb<'scope>(
        &self,
        scope: &'scope Scope<'_>,
        pe: usize,
        request: &Q,
    ) -> Reply<'scope, R> {
        Reply::new(scope, self.ask(pe, request))
    }

    /// Makes a one-way call, whose reply is dropped.
    ///
    /// Such calls travel in batches, which leave when they are full, with a later `call` to that
    /// member, or after about a millisecond. It waits while members are behind, except in a handler.
    #[inline]
    #[track_caller]
    pub fn post(&self, pe: usize, request: &Q) {
        post(&self.port, pe, Sender::Caller, request);
    }

    /// Sends the one-way calls that wait in batches. It does not wait until they are handled.
    pub fn flush(&self) {
        self.port.flush();
    }

    /// The team that serves, whose ranks it uses.
    pub fn team(&self) -> &Team {
        &self.port.team
    }

    #[track_caller]
    fn ask(&self, pe: usize, request: &Q) -> Answer {
        Answer::ask(&self.port, pe, |batch| frames::append::<Q>(request, batch))
    }
}

#[inline(always)]
#[track_caller]
pub(super) fn post<Q: Value>(port: &Port, pe: usize, sender: Sender, request: &Q) {
    #[cold]
    #[inline(never)]
    #[track_caller]
    fn submit<Q: Value>(port: &Port, pe: usize, sender: Sender, request: &Q) {
        port.submit(pe, sender, None, |batch| {
            frames::append::<Q>(request, batch)
        });
    }
    if !port.try_post(pe, |batch| frames::try_append(request, batch)) {
        submit(port, pe, sender, request);
    }
}

impl<Q, R> Clone for Caller<Q, R> {
    fn clone(&self) -> Self {
        let (port, types) = (self.port.clone(), PhantomData);
        Self { port, types }
    }
}

impl<Q, R> fmt::Debug for Caller<Q, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let request = std::any::type_name::<Q>();
        write!(f, "Caller(with {request} in {})", self.port.team)
    }
}
