//! Registers a service with the PE's server, and keeps it there until it has ended.
//!
//! A port closes when its last [`Hold`] is dropped, or at finalisation. There the newest service
//! closes first, since its handler may call older ones.

use super::port::Port;
use crate::Result;
use crate::job;
use crate::lock::Lock;
use crate::op::Max;
use crate::team::{Call, CallKind, Origin, Team, while_serving};
use crate::trace::{self, Event, Kind};
use crate::transport::server::{self, Handler, Occasion, Status};
use crate::transport::tagged::Header;
use std::collections::BTreeSet;
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

const ADVICE: &str = "a handler may put, get and post, but may not wait for another PE";

/// Orders services by age in the same way on all members: a logical time, and then the tag.
type Age = (u64, usize);

/// Those of this PE that have not ended.
static LIVE: Lock<BTreeSet<Age>> = Lock::new(BTreeSet::new());

/// One message from a member's lane.
pub(in crate::value) struct Batch<'a> {
    pub port: &'a Port,
    pub bytes: &'a [u8],
    /// The sender's rank in the team, and in the world.
    pub from: usize,
    pub in_world: usize,
    /// Where the reply to the last request goes, if that needs one.
    pub reply: Option<&'a mut Vec<u8>>,
}

/// Keeps a port open.
pub(in crate::value) struct Hold(Arc<Port>);

impl Deref for Hold {
    type Target = Port;

    #[inline(always)]
    fn deref(&self) -> &Port {
        &self.0
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.close();
    }
}

struct Served<F> {
    port: Arc<Port>,
    age: Age,
    origin: Origin,
    /// With the buffer for its replies. Only the server's thread takes the lock.
    handler: Lock<(F, Vec<u8>)>,
}

/// Starts a service whose members must agree on `facts`. Collective.
#[track_caller]
pub(in crate::value) fn start(
    team: &Team,
    call: Call,
    facts: &[String],
    handler: impl FnMut(Batch<'_>) + Send + 'static,
) -> Result<Hold> {
    team.check_same(call, facts)?;
    let port = Arc::new(Port::new(team)?);
    let newest = LIVE.lock().last().map_or(0, |age| age.0);
    let age = (team.reduce(newest, Max) + 1, port.tag);
    let served = Served {
        port: port.clone(),
        age,
        origin: call.origin,
        handler: Lock::new((handler, Vec::new())),
    };
    LIVE.lock().insert(age);
    let registered = server::register(port.tag as u64, Arc::new(served));
    team.agree_as(registered, call.origin)
        .inspect_err(|_| port.abandon())?;
    Ok(Hold(port))
}

/// Runs `body` under the rules for a handler, which the program has given at `origin`.
pub(super) fn as_handler<R>(origin: Origin, body: impl FnOnce() -> R) -> R {
    while_serving(Some((Call::new(CallKind::Handle, origin), ADVICE)), body)
}

impl<F: FnMut(Batch<'_>) + Send> Handler for Served<F> {
    fn handle(&self, header: Header, bytes: &[u8]) {
        let (port, caller, ticket) = (&*self.port, header.source, header.envelope.data);
        let event = Event::new(Kind::Handler, "handler", self.origin);
        let _span = trace::begin(|| Event {
            peer: Some(caller),
            bytes: bytes.len(),
            ..event
        });
        let (handler, reply) = &mut *self.handler.lock();
        let batch = Batch {
            port,
            bytes,
            from: (port.team.team_pe(caller.index())).expect("only members call"),
            in_world: caller.index(),
            reply: (ticket != 0).then_some(reply),
        };
        let run = AssertUnwindSafe(|| as_handler(self.origin, || handler(batch)));
        if let Err(panic) = catch_unwind(run) {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            job::fatal(format_args!(
                "{} panicked in a call from {caller}: {}",
                Call::new(CallKind::Handle, self.origin),
                text.or(panic.downcast_ref().copied())
                    .unwrap_or("with no message")
            ));
        }
        if ticket != 0 {
            server::reply(caller, ticket, reply);
        }
        port.count_handled();
    }

    fn attend(&self, occasion: Occasion) -> Status {
        if occasion == Occasion::Drained {
            self.port.forward();
            return Status::Idle;
        }
        if occasion == Occasion::Closing && LIVE.lock().last() == Some(&self.age) {
            self.port.close();
        }
        self.port.tick()
    }
}

impl<F> Drop for Served<F> {
    fn drop(&mut self) {
        LIVE.lock().remove(&self.age);
    }
}
