//! Requests and replies of any length. A send takes its bytes over, and so never waits.

use crate::heap::Region;
use crate::job::{NoUnwind, Pe};
use crate::lock::Lock;
use crate::transport::progress::transport;
use crate::transport::tagged::{Channel, Envelope, Header, Outcome, Request, Selector};
use crate::transport::wait::{self, On};
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Keeps each send in place until it has ended. Oldest first.
static UNFINISHED: Lock<VecDeque<Arc<Sending>>> = Lock::new(VecDeque::new());

/// A message that has not left yet, since it is long or its receiver is behind.
pub(crate) struct Sending {
    /// It comes first, so that it is dropped before the bytes.
    request: Request,
    bytes: Vec<u8>,
    /// The PE whose server it is for, unless it is a reply.
    server: Option<Pe>,
}

impl Sending {
    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    /// It also wakes the receiver, whose inbox may have been full when it was last woken.
    pub fn has_left(&self) -> bool {
        let has_left = self.request.outcome().is_some();
        if let Some(pe) = self.server {
            transport::get().wake_server(pe);
        }
        has_left
    }
}

/// Sends a request to the handler that `to` has registered under `tag`, and empties `bytes`.
///
/// A caller that may flood the receiver keeps what this returns, and waits when it has too many.
#[track_caller]
pub(crate) fn send(to: Pe, tag: u64, data: u64, bytes: &mut Vec<u8>) -> Option<Arc<Sending>> {
    let channel = Channel::SERVER;
    let sending = start(to, Envelope { channel, tag, data }, bytes);
    transport::get().wake_server(to);
    sending
}

/// Sends the reply that `to` awaits with the [`Ticket`] of this number, and empties `bytes`.
pub(crate) fn reply(to: Pe, ticket: u64, bytes: &mut Vec<u8>) {
    let envelope = Envelope {
        channel: Channel::REPLY,
        tag: ticket,
        data: 0,
    };
    start(to, envelope, bytes);
}

#[track_caller]
fn start(to: Pe, envelope: Envelope, bytes: &mut Vec<u8>) -> Option<Arc<Sending>> {
    let transport = transport::get();
    transport.assert_open();
    if transport.send_at_once(to, envelope, bytes) {
        bytes.clear();
        return None;
    }
    // A short message would otherwise keep a long buffer while it waits.
    let is_short = bytes.len() < bytes.capacity() / 2;
    let sending = Arc::new(Sending {
        request: Request::default(),
        bytes: match is_short {
            true => bytes.drain(..).as_slice().into(),
            false => std::mem::take(bytes),
        },
        server: (envelope.channel == Channel::SERVER).then_some(to),
    });
    // SAFETY: the list keeps the request and the bytes until it has an outcome.
    unsafe { transport.send(to, envelope, sending.bytes[..].into(), &sending.request) };
    if sending.request.outcome().is_some() {
        return None;
    }
    let mut unfinished = UNFINISHED.lock();
    while unfinished.pop_front_if(|old| old.has_left()).is_some() {}
    unfinished.push_back(sending.clone());
    Some(sending)
}

/// Frees the sends that have ended, and says whether any is left.
pub(super) fn sweep() -> bool {
    let mut unfinished = UNFINISHED.lock();
    unfinished.retain(|sending| !sending.has_left());
    !unfinished.is_empty()
}

/// Receives into the start of `buffer`, which it makes longer if it must. `wait` returns the
/// request's outcome, and if it has cancelled that, this returns `None`.
#[track_caller]
pub(super) fn receive(
    selector: Selector,
    buffer: &mut Vec<u8>,
    mut wait: impl FnMut(&Request) -> Outcome,
) -> Option<Header> {
    loop {
        let (request, room) = (Request::default(), Region::from(&mut buffer[..]).into());
        // SAFETY: the request and the buffer outlive the wait.
        unsafe { transport::get().receive(selector, room, &request) };
        match NoUnwind("a receive").run(|| wait(&request)) {
            Outcome::Received(header) => return Some(header),
            Outcome::TooLong(header) => *buffer = vec![0; header.len],
            Outcome::Sent | Outcome::Cancelled => return None,
        }
    }
}

/// Names one reply, by a number that goes with the request.
pub(crate) struct Ticket(Selector);

impl Ticket {
    /// For a reply from `pe`.
    pub fn new(pe: Pe) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self(Selector {
            channel: Channel::REPLY,
            source: Some(pe),
            tag: NEXT.fetch_add(1, Relaxed),
            ignore: 0,
        })
    }

    /// It is never 0.
    pub fn number(&self) -> u64 {
        self.0.tag
    }

    /// Whether the reply has come, or has begun to.
    pub fn is_answered(&self) -> bool {
        transport::get().probe(self.0).is_some()
    }

    /// Waits for the reply, also from a PE that has finished. `describe` is for a stuck wait.
    #[track_caller]
    pub fn redeem(self, describe: &dyn Fn() -> String) -> Vec<u8> {
        /// A longer reply takes a second receive.
        const USUAL: usize = 120;
        let mut bytes = vec![0; USUAL];
        let wait = |request: &Request| wait::request::outcome(request, On::Network, describe);
        let header = receive(self.0, &mut bytes, wait).expect("nothing can cancel it");
        bytes.truncate(header.len);
        bytes
    }
}
