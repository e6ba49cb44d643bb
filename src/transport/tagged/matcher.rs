//! The tag matcher: it pairs messages with receives, and acts on control messages.

use super::control::{Control, RequestToSend};
use super::credit::Credit;
use super::envelope::{Channel, Envelope, Header, Selector};
use super::posted::{Landing, Posted};
use super::queues::{PostedQueue, UnexpectedQueue};
use super::rendezvous::Rendezvous;
use super::request::{Outcome, Request, RequestHandle};
use super::router::Router;
use crate::heap::{Source, copy_slice};
use crate::job::{self, Pe};

/// Channels are spread over this many pairs of queues, which keeps most of those short.
const QUEUES: usize = 64;

enum Body<B> {
    Bytes(B),
    WithSender(RequestToSend),
}

#[derive(Default)]
struct Queues {
    posted: PostedQueue<Posted>,
    unexpected: UnexpectedQueue<Body<Vec<u8>>>,
}

pub(crate) struct Matcher {
    queues: Box<[Queues; QUEUES]>,
    /// The serial of the last entry of any queue.
    serial: u64,
    pub credit: Credit,
    pub rendezvous: Rendezvous,
    /// Buffers of unexpected messages that have been read.
    spare: Vec<Vec<u8>>,
    /// A request for the server has arrived, and nobody has woken that yet.
    pub has_request: bool,
}

#[inline]
fn queues_of(channel: Channel) -> usize {
    (channel.0.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - QUEUES.ilog2())) as usize
}

impl Matcher {
    pub fn new(n_pes: usize) -> Self {
        Self {
            queues: Box::new(std::array::from_fn(|_| Queues::default())),
            serial: 0,
            credit: Credit::new(n_pes),
            rendezvous: Rendezvous::default(),
            spare: Vec::new(),
            has_request: false,
        }
    }

    /// Whether no message and no receive waits on a channel.
    #[inline]
    pub fn is_clear(&self, channel: Channel) -> bool {
        let queues = &self.queues[queues_of(channel)];
        queues.posted.is_empty() && queues.unexpected.is_empty()
    }

    /// `bytes` are in use until the handle is completed.
    pub fn send(
        &mut self,
        router: &mut Router,
        to: Pe,
        envelope: Envelope,
        bytes: Source<'static>,
        handle: RequestHandle,
    ) {
        let len = bytes.len();
        let is_eager = router.can_carry(to, len)
            && (!envelope.channel.needs_credit() || self.credit.can_afford(to, len));
        if !is_eager {
            return self
                .rendezvous
                .request_to_send(router, to, envelope, bytes, handle);
        }
        if envelope.channel.needs_credit() {
            self.credit.spend(to, len);
        }
        Control::Eager { envelope, len }.encode(|head| router.send(to, head, bytes, Some(handle)));
    }

    pub fn receive(&mut self, router: &mut Router, mut posted: Posted) {
        loop {
            let (selector, queues) = (
                posted.selector,
                &mut self.queues[queues_of(posted.selector.channel)],
            );
            let Some((found, header)) = queues.unexpected.find(&selector) else {
                self.serial += 1;
                posted.handle.set_id(self.serial);
                return queues.posted.insert(self.serial, selector, posted);
            };
            let (Some(landing), rest) = posted.take(header) else {
                return;
            };
            match queues.unexpected.remove(found) {
                Body::WithSender(request) => {
                    self.deliver(router, header, Body::WithSender(request), landing)
                }
                Body::Bytes(bytes) => {
                    self.deliver(router, header, Body::Bytes(&bytes), landing);
                    if self.spare.len() < 16 {
                        self.spare.push(bytes);
                    }
                }
            }
            let Some(rest) = rest else { return };
            posted = rest;
        }
    }

    /// The message that a receive would take now.
    pub fn probe(&mut self, selector: Selector) -> Option<Header> {
        let unexpected = &mut self.queues[queues_of(selector.channel)].unexpected;
        unexpected.find(&selector).map(|(_, header)| header)
    }

    /// Removes the message that a receive would take now, on a channel whose messages are all eager
    /// and need no credit.
    pub fn take_eager(&mut self, selector: Selector) -> Option<(Header, Vec<u8>)> {
        let unexpected = &mut self.queues[queues_of(selector.channel)].unexpected;
        let (found, header) = unexpected.find(&selector)?;
        match unexpected.remove(found) {
            Body::Bytes(bytes) => Some((header, bytes)),
            Body::WithSender(_) => None,
        }
    }

    /// Ends a receive as cancelled, unless a message has matched it.
    pub fn cancel(&mut self, channel: Channel, request: &Request) {
        if let Some(posted) = self.queues[queues_of(channel)].posted.remove(request.id()) {
            posted.handle.with_outcome(Outcome::Cancelled).complete();
        }
    }

    /// Acts on a control message from another PE.
    pub fn read(&mut self, router: &mut Router, source: Pe, words: &[u64]) {
        if self.try_read(router, source, words).is_none() {
            job::fatal(format_args!(
                "{} sent a malformed message",
                router.topology.name(source)
            ));
        }
    }

    fn try_read(&mut self, router: &mut Router, source: Pe, words: &[u64]) -> Option<()> {
        let (control, bytes) = Control::decode(words)?;
        let (header, rendezvous) = (
            |envelope, len| Header {
                source,
                envelope,
                len,
            },
            &mut self.rendezvous,
        );
        match control {
            Control::Eager { envelope, len } => {
                self.arrive(router, header(envelope, len), Body::Bytes(bytes))
            }
            Control::RequestToSend {
                envelope,
                len,
                request,
            } => {
                self.arrive(router, header(envelope, len), Body::WithSender(request));
            }
            Control::ClearToSend { send, part } => {
                rendezvous.on_clear_to_send(router, source, send, part)?
            }
            Control::PartCopied(part) => rendezvous.on_part_copied(router, part)?,
            Control::CopyHalf {
                send,
                receive,
                into,
            } => rendezvous.on_copy_half(router, source, [send, receive], into)?,
            Control::HalfCopied { receive, done } => {
                rendezvous.on_half_copied(router, receive, done)?
            }
            Control::Introduction(proof) => rendezvous.on_introduction(source, proof),
            Control::Finish { send } => rendezvous.on_finish(send)?,
            Control::Credit { bytes, is_medium } => self.credit.regain(source, bytes, is_medium)?,
        }
        Some(())
    }

    fn arrive(&mut self, router: &mut Router, header: Header, body: Body<&[u8]>) {
        self.has_request |= header.envelope.channel == Channel::SERVER;
        let queues = &mut self.queues[queues_of(header.envelope.channel)];
        while let Some((serial, posted)) = queues.posted.take(&header) {
            let (landing, rest) = posted.take(header);
            if let Some(rest) = rest {
                queues.posted.insert(serial, rest.selector, rest);
            }
            if let Some(landing) = landing {
                return self.deliver(router, header, body, landing);
            }
        }
        let kept = match body {
            Body::WithSender(request) => Body::WithSender(request),
            Body::Bytes(bytes) => {
                let mut copy = self.spare.pop().unwrap_or_default();
                copy.resize(bytes.len(), 0);
                copy_slice(&mut copy, bytes);
                // A flood of tiny messages must not sit in buffers that once held long ones.
                copy.shrink_to(2 * bytes.len() + 256);
                Body::Bytes(copy)
            }
        };
        self.serial += 1;
        queues.unexpected.push(self.serial, header, kept);
    }

    fn deliver(
        &mut self,
        router: &mut Router,
        header: Header,
        body: Body<&[u8]>,
        (to, handle): Landing,
    ) {
        match body {
            Body::WithSender(request) => {
                self.rendezvous
                    .accept(router, header.source, request, to, handle)
            }
            Body::Bytes(bytes) => {
                to.copy_from(bytes);
                handle.complete();
                if header.envelope.channel.needs_credit() {
                    self.credit.repay(router, header.source, header.len);
                }
            }
        }
    }
}
