//! What is queued for and in flight to one PE, and the rules for what may leave next.
//!
//! **Order.** Providers order neither RMA against messages nor, reliably, RMA against RMA. So work
//! leaves in program order, and a unit waits while one of another [`Lane`] is incomplete. Replies
//! and acknowledgements pass the queue, since the other side's queue may be waiting for them.
//!
//! **Flow.** A window bounds the frames that are not acknowledged, and with them the replies that
//! the other side may have to hold. Acknowledgements ride on other frames unless they are asked for.

use super::command::words_for;
use super::frame::{Flags, Header};
use super::transfer::Transfer;
use crate::heap::raw;
use crate::job::Pe;
use crate::transport::rma::nic::Code;
use crate::transport::wait::YIELD_FOR;
use crate::transport::{Completion, Contexts};
use std::collections::{BTreeMap, VecDeque};
use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};
use std::time::{Duration, Instant};

/// Where the answer to a fetch goes.
pub(crate) struct Sink {
    to: *mut u8,
    len: usize,
    done: *const Completion,
}

impl Sink {
    pub(crate) const WORDS: usize = 3;

    /// Whoever queues the sink vouches that `to` stays writable until the answer has come.
    #[inline]
    pub fn new(to: *mut u8, len: usize, done: Option<&Completion>) -> Self {
        Self {
            to,
            len,
            done: Completion::expect(done, len),
        }
    }

    #[inline]
    pub(crate) fn into_words(self) -> [u64; Self::WORDS] {
        [
            self.to.expose_provenance(),
            self.len,
            self.done.expose_provenance(),
        ]
        .map(|word| word as u64)
    }

    #[inline]
    pub(crate) fn from_words(words: [u64; Self::WORDS]) -> Self {
        let [to, len, done] = words.map(|word| word as usize);
        Self {
            to: with_exposed_provenance_mut(to),
            len,
            done: with_exposed_provenance(done),
        }
    }

    pub(crate) fn reply_words(&self) -> usize {
        words_for(self.len)
    }
}

/// When a unit was made and on whose behalf, which is what a quiet asks about.
#[derive(Clone, Copy)]
pub(crate) struct Stamp {
    pub serial: u64,
    /// None for a frame that holds only notes.
    pub contexts: Contexts,
}

/// Units of one lane may be in flight together.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Lane {
    Commands,
    Reads,
    /// The writes between two fences.
    Writes(u64),
    /// The provider's atomics of one kind between two fences, if their order cannot be observed.
    Atomics(u64, Code),
    /// Any other of the provider's atomics, by its serial.
    Alone(u64),
}

pub(crate) enum Work {
    Commands { words: Vec<u64>, reply_words: usize },
    Rma(Transfer, Lane),
}

pub(crate) struct Unit {
    pub stamp: Stamp,
    pub work: Work,
}

/// What a link has to send next.
pub(crate) enum Next {
    /// The first of its replies, or a bare acknowledgement.
    Reply(Header),
    /// The first unit of its queue.
    Commands(Header),
    /// An empty frame that asks for an acknowledgement.
    Probe(Header),
    /// A piece of the first unit of its queue.
    Rma,
}

pub(crate) struct Link {
    /// The last unit, if it is a frame, takes more commands until it leaves.
    pub queue: VecDeque<Unit>,
    /// The last unit should leave although it is not full.
    pub due: bool,
    /// Someone waits for what has been sent to complete.
    pub urgent: bool,
    /// Ask for a sign of life.
    pub ping: bool,
    /// When RMA last made it ask.
    woken: Option<Instant>,
    /// The number of the last frame sent.
    sent: u64,
    /// An acknowledgement of the frames up to this one is on its way unprompted.
    asked: u64,
    acked: u64,
    /// The number of the last frame sent that touches memory.
    touched: u64,
    /// Frames of commands, by number.
    unacked: VecDeque<(u64, Stamp)>,
    /// In the order of their commands.
    pub sinks: VecDeque<Sink>,
    /// The operands and comparands of the provider's atomics in `queue`, in order.
    pub arguments: VecDeque<u64>,
    /// RMA in flight, by slot; all of it is in `lane`.
    pub flights: Vec<(usize, Stamp)>,
    pub lane: Lane,
    /// Pieces of large messages in flight, in either direction.
    pub streams: usize,

    /// The number of the last frame applied.
    pub applied: u64,
    /// Frames that overtook an earlier one.
    pub early: BTreeMap<u64, Vec<u64>>,
    /// Answers, each with the number of the frame that asked.
    pub replies: VecDeque<(u64, Vec<u64>)>,
    pub ack_owed: bool,

    /// It is on the protocol's list of links to look at.
    pub active: bool,
    /// How long something has been expected of the PE with no sign of life.
    pub silence: Duration,
}

impl Link {
    pub fn new() -> Self {
        Self {
            queue: VecDeque::new(),
            due: false,
            urgent: false,
            ping: false,
            woken: None,
            sent: 0,
            asked: 0,
            acked: 0,
            touched: 0,
            unacked: VecDeque::new(),
            sinks: VecDeque::new(),
            arguments: VecDeque::new(),
            flights: Vec::new(),
            lane: Lane::Commands,
            streams: 0,
            applied: 0,
            early: BTreeMap::new(),
            replies: VecDeque::new(),
            ack_owed: false,
            active: false,
            silence: Duration::ZERO,
        }
    }

    /// A PE that serves RMA in software gets no completion for it, and would take the time for
    /// idle and go to sleep. A frame now and then shows it otherwise.
    pub fn keep_awake(&mut self) {
        let now = Instant::now();
        if self.asked <= self.acked && self.woken.is_none_or(|then| now - then > YIELD_FOR / 2) {
            (self.ping, self.woken) = (true, Some(now));
        }
    }

    pub fn next(&self, me: Pe, window: usize) -> Option<Next> {
        let header = |flags, ack| Header {
            source: me,
            flags,
            number: self.sent + 1,
            ack,
        };
        if !self.replies.is_empty() {
            // A frame must not be acknowledged ahead of its reply.
            let ack = self
                .replies
                .get(1)
                .map_or(self.applied, |(later, _)| later - 1);
            return Some(Next::Reply(header(Flags::REPLY, ack)));
        }
        let is_ready = self.due || self.queue.len() > 1;
        let may_leave = self.flights.is_empty() && self.unacked.len() < window;
        let mut blocked = false;
        match self.queue.front().map(|unit| (&unit.work, unit.stamp)) {
            Some((Work::Commands { .. }, stamp)) if is_ready && may_leave => {
                let half_full =
                    self.sent + 1 - self.asked.max(self.acked) >= (window as u64).div_ceil(2);
                let behind = self.queue.get(1).map(|unit| &unit.work);
                let awaited = self.urgent || matches!(behind, Some(Work::Rma(..)));
                let now = half_full && window_matters(self.unacked.len(), window)
                    || awaited && stamp.contexts != Contexts::NONE;
                let flags = if now { Flags::ACK_NOW } else { Flags::empty() };
                return Some(Next::Commands(header(flags, self.applied)));
            }
            Some((&Work::Rma(_, lane), _)) => {
                blocked = self.acked < self.touched;
                if !blocked
                    && (self.flights.is_empty() || self.lane == lane)
                    && self.flights.len() < 16
                {
                    return Some(Next::Rma);
                }
            }
            _ => {}
        }
        let stalled = self.unacked.len() >= window && self.asked < self.unacked[0].0;
        if self.ping
            || stalled
            || ((blocked || self.urgent) && self.asked.max(self.acked) < self.touched)
        {
            return Some(Next::Probe(header(Flags::ACK_NOW, self.applied)));
        }
        self.ack_owed
            .then(|| Next::Reply(header(Flags::REPLY, self.applied)))
    }

    /// The body of the frame that [`next`](Self::next) announced.
    pub fn body(&self, next: &Next) -> &[u64] {
        match (next, self.replies.front(), self.queue.front()) {
            (Next::Reply(_), Some((_, words)), _) => words,
            (
                Next::Commands(_),
                _,
                Some(Unit {
                    work: Work::Commands { words, .. },
                    ..
                }),
            ) => words,
            _ => &[],
        }
    }

    /// Records that the frame has left, and returns its body's buffer.
    pub fn sent(&mut self, next: &Next, header: Header) -> Option<Vec<u64>> {
        self.sent = header.number;
        self.ack_owed &= header.ack < self.applied;
        if header.flags.contains(Flags::ACK_NOW) {
            (self.asked, self.ping) = (self.sent, false);
        }
        match next {
            Next::Reply(_) => self.replies.pop_front().map(|(_, words)| words),
            Next::Commands(_) => {
                let Unit {
                    stamp,
                    work: Work::Commands { words, reply_words },
                } = self.queue.pop_front()?
                else {
                    unreachable!("`next` saw commands");
                };
                self.unacked.push_back((self.sent, stamp));
                if stamp.contexts != Contexts::NONE {
                    self.touched = self.sent;
                }
                if reply_words > 0 {
                    self.asked = self.sent;
                }
                self.due &= !self.queue.is_empty();
                Some(words)
            }
            Next::Probe(_) | Next::Rma => None,
        }
    }

    /// `None` if the frame was never sent.
    pub fn acknowledge(&mut self, number: u64) -> Option<()> {
        (number <= self.sent).then_some(())?;
        self.acked = self.acked.max(number);
        while self
            .unacked
            .pop_front_if(|(sent, _)| *sent <= number)
            .is_some()
        {}
        Some(())
    }

    /// Hands a reply out to the fetches that asked for it; `None` if it does not match them.
    pub fn answer(&mut self, mut words: &[u64]) -> Option<()> {
        while !words.is_empty() {
            let sink = self.sinks.pop_front()?;
            let value = words.split_off(..sink.reply_words())?;
            // SAFETY: whoever queued the sink keeps its memory and its count until this point.
            unsafe {
                raw::copy(value.as_ptr().cast(), sink.to, sink.len);
                Completion::count_off(sink.done, sink.len);
            }
        }
        Some(())
    }

    /// The stamps of all work that is not complete. Within each part they are oldest first.
    pub fn outstanding(&self) -> impl Iterator<Item = Stamp> {
        let sent = self.unacked.iter().map(|&(_, stamp)| stamp);
        sent.chain(self.flights.iter().map(|&(_, stamp)| stamp))
            .chain(self.queue.iter().map(|unit| unit.stamp))
    }

    /// Whether only a sign of life from the PE can move things on.
    pub fn is_expecting(&self) -> bool {
        let unsent =
            !self.queue.is_empty() || !self.replies.is_empty() || self.ack_owed || self.ping;
        unsent || self.acked < self.asked || !self.flights.is_empty() || self.streams > 0
    }

    pub fn is_idle(&self) -> bool {
        !self.is_expecting() && self.touched <= self.acked
    }
}

/// Bare acknowledgements are numbered too, but only frames of commands fill the window.
fn window_matters(unacked: usize, window: usize) -> bool {
    unacked + 1 >= window / 2
}
