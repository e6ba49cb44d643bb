//! Matched messages on both transports: `(channel, source, tag, mask)`, in order per sender.
//!
//! A small message travels with its envelope. A large one sends the envelope alone, and its bytes
//! move once a receive has matched it (see [`rendezvous`]).

pub(crate) mod control;
mod matcher;
pub(crate) mod posted;
mod rendezvous;

pub(crate) use super::progress::schedule::ScheduleStep;
pub(crate) use matcher::Matcher;
pub(crate) use posted::{Parts, Room};

use super::Transport;
use super::stats::Traffic;
use crate::job::Pe;
use posted::Posted;
use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

/// A space of tags of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Channel(u64);

impl Channel {
    /// For teams that are being formed.
    pub const FORMING: Self = Self(2);

    /// For [farewells](super::wait::finalize).
    pub const FAREWELL: Self = Self(6);

    /// A team's collectives. Their algorithms bound what is unread, so it needs no credit.
    pub fn collective(team: u64) -> Self {
        Self(team << 2)
    }

    /// A team's own messages. A sender that gets too far ahead is made to wait.
    pub fn user(team: u64) -> Self {
        Self(team << 2 | 1)
    }

    fn needs_credit(self) -> bool {
        self.0 & 1 != 0
    }
}

/// What a message says about itself.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Envelope {
    pub channel: Channel,
    pub tag: u64,
    /// A word that the receiver gets beside the bytes.
    pub data: u64,
}

/// Which messages a receive takes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Selector {
    pub channel: Channel,
    /// `None` takes any.
    pub source: Option<Pe>,
    pub tag: u64,
    /// The bits of the tag that need not match.
    pub ignore: u64,
}

impl Selector {
    #[inline]
    pub fn takes(&self, header: &Header) -> bool {
        self.channel == header.envelope.channel
            && self.source.is_none_or(|source| source == header.source)
            && (self.tag ^ header.envelope.tag) & !self.ignore == 0
    }
}

/// A message, without its bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Header {
    pub source: Pe,
    pub envelope: Envelope,
    pub len: usize,
}

/// How a request ended.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Outcome {
    Sent,
    Received(Header),
    /// The matching message does not fit, or is not a whole number of units. It stays queued, and
    /// the buffer is untouched.
    TooLong(Header),
    /// Also the end of a buffer for many messages that is full.
    Cancelled,
}

/// Where the end of a send or receive is reported. It must not move while that is pending.
pub(crate) struct Request {
    done: AtomicBool,
    /// Both ends have met, so the rest is up to the library.
    matched: AtomicBool,
    /// The id of a send's offer, or 0.
    transfer: AtomicU64,
    outcome: UnsafeCell<Outcome>,
}

// SAFETY: `outcome` is written once before `done` is set, and read only after.
unsafe impl Sync for Request {}

impl Default for Request {
    fn default() -> Self {
        Self {
            done: AtomicBool::new(false),
            matched: AtomicBool::new(false),
            transfer: AtomicU64::new(0),
            outcome: UnsafeCell::new(Outcome::Cancelled),
        }
    }
}

impl Request {
    /// Whether the other end is known to have come, although the bytes may not have moved.
    #[inline]
    pub fn is_matched(&self) -> bool {
        self.matched.load(Relaxed)
    }

    fn set_matched(&self) {
        self.matched.store(true, Relaxed);
    }

    /// How it ended, if it has.
    #[inline]
    pub fn outcome(&self) -> Option<Outcome> {
        // SAFETY: nothing writes after `done`. Acquire pairs with Release in `RequestHandle::give`.
        self.done
            .load(Acquire)
            .then(|| unsafe { *self.outcome.get() })
    }
}

/// The duty to end a pending request. There is one for each.
pub(crate) struct RequestHandle {
    request: *const Request,
    outcome: Outcome,
}

impl RequestHandle {
    pub fn new(request: &Request, outcome: Outcome) -> Self {
        Self { request, outcome }
    }

    fn request(&self) -> &Request {
        // SAFETY: the owner keeps the request in place until the handle is given.
        unsafe { &*self.request }
    }

    fn saying(self, outcome: Outcome) -> Self {
        Self { outcome, ..self }
    }

    pub fn give(self) {
        // SAFETY: the owner keeps the request in place, and reads no outcome, until `done` is set.
        // Release pairs with Acquire in `Request::outcome`.
        unsafe {
            *(*self.request).outcome.get() = self.outcome;
            (*self.request).done.store(true, Release);
        }
    }
}

impl Transport {
    /// Starts a send.
    ///
    /// # Safety
    /// `request` is fresh. It stays in place, and `bytes` readable, until it has an outcome.
    #[track_caller]
    pub unsafe fn send(&self, to: Pe, envelope: Envelope, bytes: *const [u8], request: &Request) {
        self.assert_open();
        self.topology
            .peer(to)
            .count(Traffic::Message, 1, bytes.len());
        let handle = RequestHandle::new(request, Outcome::Sent);
        self.in_engine(|engine| {
            /// Enough polls to read a full inbox.
            const POLLS: usize = 64;
            // Credit may have come back unread, if this PE's waits have all been over at once.
            let is_short = |engine: &super::progress::engine::Engine| {
                envelope.channel.needs_credit()
                    && engine.matcher.is_short_of_credit(to, bytes.len())
            };
            let _ = (0..POLLS).all(|_| is_short(engine) && engine.poll());
            // SAFETY: the caller vouches for `bytes`.
            unsafe {
                engine
                    .matcher
                    .send(&mut engine.wires, to, envelope, bytes, handle)
            }
        });
    }

    /// Starts a receive.
    ///
    /// # Safety
    /// `request` is fresh. It stays in place, and `buffer` writable, until it has an outcome.
    #[track_caller]
    pub unsafe fn receive(&self, selector: Selector, buffer: *mut [u8], request: &Request) {
        let room = Room {
            buffer,
            unit: 1,
            many: None,
        };
        // SAFETY: the conditions are the same.
        unsafe { self.receive_in(selector, room, request) }
    }

    /// Starts a receive of whole units, or of many messages.
    ///
    /// # Safety
    /// As for [`receive`](Self::receive), and the buffer stays writable until each of its parts
    /// has an outcome too.
    #[track_caller]
    pub unsafe fn receive_in(&self, selector: Selector, room: Room, request: &Request) {
        self.assert_open();
        let handle = RequestHandle::new(request, Outcome::Cancelled);
        let posted = Posted {
            selector,
            room,
            handle,
        };
        // SAFETY: the caller vouches for the buffer.
        self.in_engine(|engine| unsafe { engine.matcher.receive(&mut engine.wires, posted) });
    }

    /// Lets a send go on without the caller's bytes, unless they are being read; says whether it
    /// does. The request must still stay in place until it has an outcome.
    pub fn detach(&self, request: &Request) -> bool {
        self.in_engine(|engine| engine.matcher.detach(request))
    }

    /// The message that a receive would take now.
    pub fn probe(&self, selector: Selector) -> Option<Header> {
        self.in_engine(|engine| engine.matcher.probe(selector))
    }

    /// Ends a receive on `channel` as cancelled, unless a message has matched it.
    pub fn cancel(&self, channel: Channel, request: &Request) {
        self.in_engine(|engine| engine.matcher.cancel(channel, request));
    }

    /// Whether `pe` is known to have begun finalising, in which case all that it sent has arrived.
    /// The first call asks it to say so.
    pub(crate) fn has_finished(&self, pe: Pe) -> bool {
        self.in_engine(|engine| engine.matcher.has_finished(&mut engine.wires, pe))
    }
}
