//! Matches messages with receives, and keeps senders from getting too far ahead.
//!
//! A sender has a fixed credit of unread bytes at each receiver. Beyond it even a small message
//! goes as an offer, whose send ends only when it is received.

use super::control::Control;
use super::posted::{Landing, Posted};
use super::rendezvous::{Offer, Rendezvous};
use super::{Channel, Envelope, Header, Outcome, Request, RequestHandle, Selector};
use crate::heap::raw;
use crate::job::{self, Pe};
use crate::transport::Topology;
use crate::transport::progress::engine::Wires;
use crate::transport::rma::remote;
use std::collections::VecDeque;

/// The longest message that travels with its envelope on any channel and transport.
const EAGER: usize = 8 << 10;
/// What an unread message costs beside its bytes.
const OVERHEAD: usize = 128;
/// Channels are spread over this many queues, so a flood on one seldom slows another.
const QUEUES: usize = 64;

enum Body<B> {
    Bytes(B),
    Offer(Offer),
}

#[derive(Default)]
struct Queue {
    posted: VecDeque<Posted>,
    unexpected: VecDeque<(Header, Body<Vec<u8>>)>,
}

/// What this matcher knows of another.
#[derive(Clone, Copy, Default)]
struct Partner {
    /// Credit that this PE has used there.
    spent: u32,
    /// Credit that this PE has yet to give back.
    owed: u32,
    /// This PE has sent it a `Watch`.
    watched: bool,
    finished: bool,
}

pub(crate) struct Matcher {
    topology: &'static Topology,
    queues: Box<[Queue]>,
    partners: Box<[Partner]>,
    credit: usize,
    rendezvous: Rendezvous,
    /// Buffers of unexpected messages that have been read.
    spare: Vec<Vec<u8>>,
    /// PEs to tell when this one finishes; `None` once it has.
    watchers: Option<Vec<Pe>>,
}

fn queue_of(channel: Channel) -> usize {
    (channel.0.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - QUEUES.ilog2())) as usize
}

impl Control {
    pub(crate) fn send(self, wires: &mut Wires, to: Pe, then: Option<RequestHandle>) {
        self.encode(|words| wires.tell(to, words, then));
    }
}

impl Matcher {
    pub fn new(topology: &'static Topology) -> Self {
        Self {
            topology,
            queues: (0..QUEUES).map(|_| Queue::default()).collect(),
            partners: vec![Partner::default(); topology.peers.len()].into(),
            credit: ((64 << 20) / topology.peers.len()).clamp(4 * EAGER, 256 << 10),
            rendezvous: Rendezvous::default(),
            spare: Vec::new(),
            watchers: Some(Vec::new()),
        }
    }

    /// Whether only a lack of credit keeps a message from being eager.
    pub(crate) fn is_short_of_credit(&self, to: Pe, len: usize) -> bool {
        len <= EAGER && !self.can_afford(to, len)
    }

    /// Whether a message that needs credit may be eager.
    #[inline]
    pub(crate) fn can_afford(&self, to: Pe, len: usize) -> bool {
        len <= EAGER && self.partners[to.index()].spent as usize + len + OVERHEAD <= self.credit
    }

    #[inline]
    pub(crate) fn spend(&mut self, to: Pe, len: usize) {
        self.partners[to.index()].spent += (len + OVERHEAD) as u32;
    }

    /// Gives back the credit of an eager message that has been received, in lots.
    #[inline]
    pub(crate) fn repay(&mut self, wires: &mut Wires, source: Pe, len: usize) {
        let owed = &mut self.partners[source.index()].owed;
        *owed += (len + OVERHEAD) as u32;
        if *owed as usize >= self.credit / 4 {
            Control::Credit(std::mem::take(owed) as usize).send(wires, source, None);
        }
    }

    /// Whether no message and no receive waits on a channel.
    #[inline]
    pub(crate) fn is_clear(&self, channel: Channel) -> bool {
        let queue = &self.queues[queue_of(channel)];
        queue.posted.is_empty() && queue.unexpected.is_empty()
    }

    /// # Safety
    /// `bytes` stay readable until the handle is given.
    pub(crate) unsafe fn send(
        &mut self,
        wires: &mut Wires,
        to: Pe,
        envelope: Envelope,
        bytes: *const [u8],
        handle: RequestHandle,
    ) {
        let len = bytes.len();
        let eager = if envelope.channel.needs_credit() {
            let affordable = self.can_afford(to, len);
            if affordable {
                self.spend(to, len);
            }
            affordable
        } else {
            len <= if wires.topology.peer(to).is_same_host() {
                EAGER
            } else {
                wires.protocol().longest_payload()
            }
        };
        // SAFETY: the caller vouches for `bytes`.
        unsafe {
            if eager {
                Control::Eager { envelope, len }
                    .encode(|head| wires.send(to, head, bytes, Some(handle)));
            } else {
                self.rendezvous.offer(wires, to, envelope, bytes, handle);
            }
        }
    }

    /// # Safety
    /// The buffer stays writable until the handle, and that of each of its parts, is given.
    pub(crate) unsafe fn receive(&mut self, wires: &mut Wires, posted: Posted) {
        let (selector, mut rest, mut passed) = (posted.selector, Some(posted), 0);
        while let Some(posted) = rest {
            let queue = &mut self.queues[queue_of(selector.channel)];
            let mut unread = queue.unexpected.range(passed..);
            let Some(skipped) = unread.position(|(header, _)| selector.takes(header)) else {
                return queue.posted.push_back(posted);
            };
            passed += skipped;
            let header = queue.unexpected[passed].0;
            let landing;
            (landing, rest) = posted.take(header);
            let Some(landing) = landing else { return };
            match queue
                .unexpected
                .remove(passed)
                .expect("it was just found")
                .1
            {
                Body::Offer(offer) => self.deliver(wires, header, Body::Offer(offer), landing),
                Body::Bytes(bytes) => {
                    self.deliver(wires, header, Body::Bytes(&bytes), landing);
                    if self.spare.len() < 16 {
                        self.spare.push(bytes);
                    }
                }
            }
        }
    }

    pub(crate) fn detach(&mut self, request: &Request) -> bool {
        self.rendezvous.detach(self.topology, request)
    }

    pub(crate) fn probe(&self, selector: Selector) -> Option<Header> {
        let unexpected = &self.queues[queue_of(selector.channel)].unexpected;
        unexpected
            .iter()
            .map(|&(header, _)| header)
            .find(|header| selector.takes(header))
    }

    pub(crate) fn cancel(&mut self, channel: Channel, request: &Request) {
        let posted = &mut self.queues[queue_of(channel)].posted;
        let position = posted
            .iter()
            .position(|posted| std::ptr::eq(posted.handle.request, request));
        if let Some(posted) = position.and_then(|position| posted.remove(position)) {
            posted.handle.saying(Outcome::Cancelled).give();
        }
    }

    /// Acts on a note from another matcher.
    pub fn read(&mut self, wires: &mut Wires, source: Pe, words: &[u64]) {
        if self.try_read(wires, source, words).is_none() {
            job::fatal(format_args!(
                "{} sent a malformed message",
                wires.topology.name(source)
            ));
        }
    }

    fn try_read(&mut self, wires: &mut Wires, source: Pe, words: &[u64]) -> Option<()> {
        let (note, bytes) = Control::decode(words)?;
        let partner = &mut self.partners[source.index()];
        match note {
            Control::Eager { envelope, len } => self.arrive(
                wires,
                Header {
                    source,
                    envelope,
                    len,
                },
                Body::Bytes(bytes),
            ),
            Control::Offer {
                envelope,
                len,
                offer,
            } => {
                self.arrive(
                    wires,
                    Header {
                        source,
                        envelope,
                        len,
                    },
                    Body::Offer(offer),
                );
            }
            Control::Pull {
                send,
                receive,
                start,
                len,
                via,
            } => {
                self.rendezvous.serve(
                    wires,
                    source,
                    [send, receive],
                    start..start.checked_add(len)?,
                    via,
                )?;
            }
            Control::Filled {
                receive,
                start,
                len,
                via,
            } => self.rendezvous.filled(wires, receive, start, len, via)?,
            Control::Share {
                send,
                receive,
                into,
            } => self
                .rendezvous
                .share(wires, source, [send, receive], into)?,
            Control::Shared { receive, done } => self.rendezvous.shared(wires, receive, done)?,
            Control::Door(door) => self.rendezvous.meet(source, door),
            Control::Taken { send } => self.rendezvous.taken(self.topology, send)?,
            Control::Credit(bytes) => {
                partner.spent = partner.spent.checked_sub(bytes.try_into().ok()?)?
            }
            Control::Finished => partner.finished = true,
            Control::Watch => match &mut self.watchers {
                Some(watchers) => watchers.push(source),
                None => Control::Finished.send(wires, source, None),
            },
        }
        Some(())
    }

    fn arrive(&mut self, wires: &mut Wires, header: Header, body: Body<&[u8]>) {
        let queue = &mut self.queues[queue_of(header.envelope.channel)];
        while let Some(position) = queue
            .posted
            .iter()
            .position(|posted| posted.selector.takes(&header))
        {
            let posted = queue.posted.remove(position).expect("it was just found");
            let (landing, rest) = posted.take(header);
            if let Some(rest) = rest {
                queue.posted.insert(position, rest);
            }
            if let Some(landing) = landing {
                return self.deliver(wires, header, body, landing);
            }
        }
        let kept = match body {
            Body::Offer(offer) => Body::Offer(offer),
            Body::Bytes(bytes) => {
                let mut copy = self.spare.pop().unwrap_or_default();
                bytes.clone_into(&mut copy);
                // A flood of tiny messages must not sit in buffers that once held long ones.
                copy.shrink_to(2 * bytes.len() + remote::SMALL);
                Body::Bytes(copy)
            }
        };
        queue.unexpected.push_back((header, kept));
    }

    fn deliver(&mut self, wires: &mut Wires, header: Header, body: Body<&[u8]>, landing: Landing) {
        let (to, handle) = landing;
        let bytes = match body {
            Body::Offer(offer) => {
                // SAFETY: `receive`'s caller lent the buffer until the handle is given.
                return unsafe { self.rendezvous.accept(wires, header, offer, to, handle) };
            }
            Body::Bytes(bytes) => bytes,
        };
        // SAFETY: as above.
        unsafe { raw::copy(bytes.as_ptr(), to, bytes.len()) };
        handle.give();
        if header.envelope.channel.needs_credit() {
            self.repay(wires, header.source, header.len);
        }
    }

    /// The network is ready for part of a receive.
    pub fn pull(&mut self, wires: &mut Wires, receive: u64, start: usize, len: usize, tag: u64) {
        self.rendezvous.pull(wires, receive, start, len, tag);
    }

    /// The network has sent or received part of a message.
    pub fn moved(&mut self, id: u64, len: usize) {
        self.rendezvous.moved(self.topology, id, len);
    }

    pub(crate) fn has_finished(&mut self, wires: &mut Wires, pe: Pe) -> bool {
        let partner = &mut self.partners[pe.index()];
        if !std::mem::replace(&mut partner.watched, true) {
            Control::Watch.send(wires, pe, None);
        }
        partner.finished
    }

    pub fn announce_finish(&mut self, wires: &mut Wires) {
        for pe in self.watchers.take().into_iter().flatten() {
            Control::Finished.send(wires, pe, None);
        }
    }
}
