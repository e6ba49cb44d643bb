//! Replies that have been asked for, and a scope's record of them.

use super::port::{Port, Sender};
use crate::job::Pe;
use crate::lock::Lock;
use crate::origin::Origin;
use crate::sym::{Requests, Scope};
use crate::team::refuse_in_handler;
use crate::trace::{self, Event, Kind};
use crate::transport::server::Ticket;
use crate::transport::wait;
use crate::value::codec::{self, Value};
use std::collections::VecDeque;
use std::fmt;
use std::marker::PhantomData;
use std::panic::{Location, RefUnwindSafe, UnwindSafe};
use std::sync::{Arc, Mutex};

/// The most calls of a scope that may be unanswered. A further one waits for the oldest.
const WINDOW: usize = 1024;

/// The reply to one request.
pub(in crate::value) struct Answer {
    ticket: Ticket,
    /// The PE of the world that gives it.
    pub from: usize,
    caller: &'static Location<'static>,
}

impl Answer {
    /// Sends member `pe` the request that `append` makes.
    #[track_caller]
    pub fn ask(port: &Port, pe: usize, append: impl FnOnce(&mut Vec<u8>)) -> Self {
        refuse_in_handler("a call that waits for its reply");
        let to = port.team.peer(pe).pe();
        let ticket = Ticket::new(to);
        port.submit(pe, Sender::Caller, Some(ticket.number()), append);
        Self {
            ticket,
            from: to.index(),
            caller: Location::caller(),
        }
    }

    pub fn wait(self) -> Vec<u8> {
        let Self {
            ticket,
            from,
            caller,
        } = self;
        let event = Event::new(Kind::Transfer, "call", Origin::Source(caller)).continued();
        let _span = trace::begin(|| Event {
            peer: Some(Pe(from as u32)),
            ..event
        });
        ticket.redeem(&|| format!("PE {from} to answer the call at {caller}"))
    }
}

/// A reply that its handle and its scope share. Its lock is held during a wait.
enum Slot {
    Awaited(Answer),
    Arrived(Vec<u8>),
}

impl Slot {
    fn has_arrived(slot: &Mutex<Self>) -> bool {
        slot.try_lock().is_ok_and(|slot| match &*slot {
            Self::Awaited(answer) => answer.ticket.is_answered(),
            Self::Arrived(_) => true,
        })
    }

    fn wait<R>(slot: &Mutex<Self>, then: impl FnOnce(&mut Vec<u8>) -> R) -> R {
        let mut slot = slot.lock().expect("a wait does not panic");
        let mut bytes = match std::mem::replace(&mut *slot, Self::Arrived(Vec::new())) {
            Self::Awaited(answer) => answer.wait(),
            Self::Arrived(bytes) => bytes,
        };
        let result = then(&mut bytes);
        *slot = Self::Arrived(bytes);
        result
    }
}

/// A [call](super::Caller::call_nb) whose reply is an `R`. If it is dropped, the end of its scope
/// waits for it.
pub struct Reply<'scope, R> {
    slot: Arc<Mutex<Slot>>,
    from: usize,
    scope: PhantomData<fn() -> (&'scope (), R)>,
}

impl<'scope, R: Value> Reply<'scope, R> {
    pub(super) fn new(scope: &'scope Scope<'_>, answer: Answer) -> Self {
        let (from, slot) = (answer.from, Arc::new(Mutex::new(Slot::Awaited(answer))));
        let mut open = scope.calls::<Open>().0.lock();
        open.push_back(slot.clone());
        let oldest = (open.len() > WINDOW).then(|| open.pop_front()).flatten();
        drop(open);
        oldest.inspect(|oldest| Slot::wait(oldest, |_| ()));
        let scope = PhantomData;
        Self { slot, from, scope }
    }

    /// Makes progress, and says whether the reply has come.
    pub fn test(&self) -> bool {
        wait::test(|| Slot::has_arrived(&self.slot))
    }

    /// Returns the reply.
    #[track_caller]
    pub fn wait(self) -> R {
        refuse_in_handler("a wait for a reply");
        codec::decode(&Slot::wait(&self.slot, std::mem::take), self.from)
    }
}

impl<R> fmt::Debug for Reply<'_, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Reply(from PE {})", self.from)
    }
}

/// A scope's latest calls, oldest first.
#[derive(Default)]
struct Open(Lock<VecDeque<Arc<Mutex<Slot>>>>);

/// A panic cannot leave the list half changed.
impl UnwindSafe for Open {}
impl RefUnwindSafe for Open {}

impl Requests for Open {
    fn is_done(&self) -> bool {
        self.0.lock().iter().all(|slot| Slot::has_arrived(slot))
    }

    fn complete(&self) {
        let open = std::mem::take(&mut *self.0.lock());
        open.iter().for_each(|slot| Slot::wait(slot, |_| ()));
    }

    /// A reply comes whatever the program at the other end does, and would otherwise stay queued.
    fn abandon(&self) {
        self.complete();
    }
}
