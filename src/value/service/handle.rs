//! A service as its owner and its handler see it.

use super::caller::{self, Caller};
use super::port::{Port, Sender};
use super::start::{as_handler, start};
use crate::Result;
use crate::irregular::Progress;
use crate::job::NoUnwind;
use crate::team::{self, CallKind, Origin, Team, refuse_in_handler};
use crate::transport::wait::{self, On, Wait};
use crate::value::codec::{self, Value, fact};
use crate::value::frames::Frames;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::{Arc, Mutex};

/// A handler on every member of a team, with a state `S` of its own. Any member can run any other's
/// with a request `Q`, and get a reply `R`. The methods for that are [`Caller`]'s.
///
/// ```
/// # let world = symheap::init()?;
/// let service = world.serve(Vec::new(), |log: &mut Vec<String>, call, line: String| {
///     log.push(format!("{}: {line}", call.from()));
///     log.len()
/// })?;
/// let position: usize = service.call(0, &"ready".into());
/// assert!(position <= world.n_pes());
/// let log: Vec<String> = service.finish();
/// assert_eq!(log.len(), if world.my_pe() == 0 { world.n_pes() } else { 0 });
/// # Ok::<(), symheap::Error>(())
/// ```
///
/// Dropping it is local. It goes on answering until every member has dropped it and its callers.
pub struct Service<S, Q, R> {
    caller: Caller<Q, R>,
    /// `None` once the service has finished.
    state: Arc<Mutex<Option<S>>>,
}

/// What a handler knows of the call that it serves.
pub struct Call<'a, Q> {
    port: &'a Port,
    from: usize,
    requests: PhantomData<fn(Q)>,
}

impl Team {
    /// Starts a [`Service`]: `handler(state, call, request)` returns the reply. Collective.
    ///
    /// One thread of the library runs all of a PE's handlers, one call at a time, also while the
    /// program computes. A handler may put, get, use atomics and [post](Call::post). A call that waits
    /// for another PE's program or handler ends the job, and so does a panic.
    ///
    /// # Errors
    /// If the members' request or reply types differ, the heap is full, or the thread cannot start.
    /// Every member gets the same error.
    #[track_caller]
    pub fn serve<S: Send + 'static, Q: Value, R: Value>(
        &self,
        state: S,
        mut handler: impl FnMut(&mut S, Call<'_, Q>, Q) -> R + Send + 'static,
    ) -> Result<Service<S, Q, R>> {
        let state = Arc::new(Mutex::new(Some(state)));
        let (shared, call) = (
            state.clone(),
            team::Call::new(CallKind::Serve, Origin::caller()),
        );
        let facts = [fact::<Q>("requests"), fact::<R>("replies")];
        let port = start(self, call, &facts, move |batch| {
            let mut state = shared.lock().expect("a panic has ended the job");
            let state = state.as_mut().expect("no call outlasts the service");
            let mut last = None;
            for frame in Frames(batch.bytes) {
                let call = Call {
                    port: batch.port,
                    from: batch.from,
                    requests: PhantomData,
                };
                last = Some(handler(state, call, codec::decode(frame, batch.in_world)));
            }
            if let Some((reply, last)) = batch.reply.zip(last) {
                codec::encode::<R>(&last, reply);
            }
        })?;
        let (port, types) = (Arc::new(port), PhantomData);
        let caller = Caller { port, types };
        Ok(Service { caller, state })
    }
}

impl<S, Q, R> Service<S, Q, R> {
    /// A handle for calls alone.
    pub fn caller(&self) -> Caller<Q, R> {
        self.caller.clone()
    }

    /// Runs `body` on this member's state, between two calls. The rules for a handler hold in it, and
    /// the PE's handlers may wait for it.
    #[track_caller]
    pub fn with_state<T>(&self, body: impl FnOnce(&mut S) -> T) -> T {
        refuse_in_handler("with_state");
        let mut state = self.state.lock().expect("a panic has ended the job");
        let state = state.as_mut().expect("the service has not finished");
        as_handler(Origin::caller(), || {
            NoUnwind("with_state").run(|| body(state))
        })
    }

    /// Waits until every call has been handled, also those that handlers make, and returns this
    /// member's state. Collective; it ends with a barrier. A [`Caller`] that is left panics if used.
    #[track_caller]
    pub fn finish(self) -> S {
        let port = &self.caller.port;
        let call = team::Call::new(CallKind::Finish, Origin::caller()).with([port.tag, 0]);
        port.team.empty_round(call);
        port.close();
        port.flush();
        let describe = || format!("the last calls to be handled, in {call}");
        wait::until(Wait::new(On::Network, &describe), || {
            port.advance() == Progress::Ended
        });
        port.team.barrier_as(call);
        let state = self.state.lock().expect("a panic has ended the job").take();
        state.expect("only this takes the state")
    }
}

impl<S, Q, R> Deref for Service<S, Q, R> {
    type Target = Caller<Q, R>;

    #[inline(always)]
    fn deref(&self) -> &Caller<Q, R> {
        &self.caller
    }
}

impl<Q: Value> Call<'_, Q> {
    /// The caller's rank in the team.
    #[inline]
    pub fn from(&self) -> usize {
        self.from
    }

    /// Makes a one-way call of the same service on member `pe`. It never waits.
    ///
    /// # Panics
    /// If the team has no such member.
    #[inline]
    #[track_caller]
    pub fn post(&self, pe: usize, request: &Q) {
        caller::post(self.port, pe, Sender::Handler, request);
    }

    /// The team that serves.
    pub fn team(&self) -> &Team {
        &self.port.team
    }
}

impl<S, Q, R> fmt::Debug for Service<S, Q, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let request = std::any::type_name::<Q>();
        write!(f, "Service(for {request} in {})", self.caller.port.team)
    }
}

impl<Q> fmt::Debug for Call<'_, Q> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Call(from member {} of {})", self.from, self.port.team)
    }
}
