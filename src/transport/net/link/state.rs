//! The link to one PE.
//!
//! **Order.** An endpoint orders neither RMA against messages nor RMA against RMA. So work leaves in
//! program order: a frame waits for the RMA before it to finish, and RMA waits for the frames before
//! it to be acknowledged and for RMA of another [`Lane`]. Nothing waits for a write
//! that the endpoint promises it cannot pass. Replies and acknowledgements pass the
//! queue, since the other side's queue may be waiting for them.
//!
//! **Flow.** A window bounds the frames that are not acknowledged, and with them the replies that
//! the other side may have to hold. Acknowledgements ride on other frames unless they are asked for.

use crate::job::Pe;
use crate::transport::base::context::Contexts;
use crate::transport::base::loan::Loan;
use crate::transport::fabric::endpoint::OrderedAfterWrite;
use crate::transport::net::command::words_for;
use crate::transport::net::frame::{Flags, FrameHeader};
use crate::transport::net::work::{Commands, Lane, Rma, Stamp, Unit, Work};
use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

/// The most RMA operations in flight to one PE.
const MOST_IN_FLIGHT: usize = 16;
/// Half of the time after which a waiting PE that sees no completions starts to sleep.
const WAKE_EVERY: Duration = Duration::from_micros(2500);

/// What a link has to send next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::transport::net) enum Next {
    /// The first of its replies, or a bare acknowledgement.
    Reply(FrameHeader),
    /// The first unit of its queue.
    Commands(FrameHeader),
    /// An empty frame that asks for an acknowledgement.
    Probe(FrameHeader),
    /// A piece of the first unit of its queue.
    Rma,
}

/// What is the same for every link.
#[derive(Clone, Copy)]
pub(in crate::transport::net) struct Rules {
    pub me: Pe,
    pub window: usize,
    pub order: OrderedAfterWrite,
}

/// RMA that the endpoint is working on.
struct InFlight {
    slot: usize,
    stamp: Stamp,
    lane: Lane,
    rail: usize,
}

impl InFlight {
    /// Whether the endpoint may promise that later operations on the first rail do not pass it.
    fn is_orderable(&self) -> bool {
        self.rail == 0 && matches!(self.lane, Lane::Writes(_))
    }
}

#[derive(Default)]
pub(in crate::transport::net) struct Link {
    /// The last unit, if it is a frame, takes more commands until it leaves.
    pub queue: VecDeque<Unit>,
    /// The last unit should leave although it is not full.
    pub due: bool,
    /// Someone waits for what has been sent to complete.
    pub urgent: bool,
    /// The link should ask for an acknowledgement, as a sign of life.
    pub ping: bool,
    /// When RMA last made it ask.
    woken: Option<Duration>,
    /// The number of the last frame sent.
    sent: u64,
    /// An acknowledgement of the frames up to this one is on its way unprompted.
    asked: u64,
    acked: u64,
    /// The number of the last frame sent that touches memory.
    touched: u64,
    /// Frames of commands, by number.
    unacked: VecDeque<(u64, Stamp)>,
    /// Where the answers to fetches go, in the order of their commands.
    pub answers: VecDeque<Loan>,
    /// The operands and comparands of the NIC's atomics in `queue`, in order.
    pub arguments: VecDeque<u64>,
    in_flight: Vec<InFlight>,
    /// Parts of long messages in flight, in either direction.
    pub parts: usize,

    /// The number of the last frame applied.
    pub applied: u64,
    /// Frames that overtook an earlier one.
    pub early: BTreeMap<u64, Vec<u64>>,
    /// Answers, each with the number of the frame that asked.
    pub replies: VecDeque<(u64, Vec<u64>)>,
    pub ack_owed: bool,

    /// How long something has been expected of the PE with no sign of life.
    pub silence: Duration,
}

impl Link {
    /// Lets the last frame leave although it is not full.
    #[inline]
    pub fn flush(&mut self) {
        self.due = !self.queue.is_empty();
    }

    /// A PE that serves RMA in software gets no completion for it, and would take the time for
    /// idle and go to sleep. A frame now and then shows it otherwise.
    pub fn keep_awake(&mut self, now: Duration) {
        let is_due = (self.woken).is_none_or(|then| now.saturating_sub(then) > WAKE_EVERY);
        if self.asked <= self.acked && is_due {
            (self.ping, self.woken) = (true, Some(now));
        }
    }

    #[inline]
    pub fn next(&self, Rules { me, window, order }: Rules) -> Option<Next> {
        let header = |flags, ack| FrameHeader {
            source: me,
            flags,
            number: self.sent + 1,
            ack,
        };
        if !self.replies.is_empty() {
            // A frame must not be acknowledged ahead of its reply.
            let ack = (self.replies.get(1)).map_or(self.applied, |(later, _)| later - 1);
            return Some(Next::Reply(header(Flags::REPLY, ack)));
        }
        let mut awaits_frames = self.urgent;
        match self.queue.front().map(|unit| (&unit.work, unit.stamp)) {
            Some((Work::Commands(_), stamp)) if self.frame_may_leave(window, order) => {
                let flags = self.flags_for(stamp, window);
                return Some(Next::Commands(header(flags, self.applied)));
            }
            Some((Work::Rma(_), _)) if self.acked < self.touched => awaits_frames = true,
            Some((Work::Rma(rma), _)) if self.rma_may_leave(rma, order) => return Some(Next::Rma),
            _ => {}
        }
        let is_stalled = self.unacked.len() >= window && self.asked < self.unacked[0].0;
        if self.ping || is_stalled || (awaits_frames && self.covered() < self.touched) {
            return Some(Next::Probe(header(Flags::ACK_NOW, self.applied)));
        }
        (self.ack_owed).then(|| Next::Reply(header(Flags::REPLY, self.applied)))
    }

    fn first_is_ready(&self) -> bool {
        self.due || self.queue.len() > 1
    }

    fn frame_may_leave(&self, window: usize, order: OrderedAfterWrite) -> bool {
        let cannot_pass = |earlier: &InFlight| order.send && earlier.is_orderable();
        self.first_is_ready()
            && self.in_flight.iter().all(cannot_pass)
            && self.unacked.len() < window
    }

    fn rma_may_leave(&self, rma: &Rma, order: OrderedAfterWrite) -> bool {
        let is_ordered = match rma.lane {
            Lane::Reads => order.read,
            Lane::Writes(_) => order.write,
            Lane::Atomics(..) | Lane::Alone(_) => false,
        };
        let cannot_pass =
            |earlier: &InFlight| is_ordered && rma.keeps_to_first_rail && earlier.is_orderable();
        self.in_flight.len() < MOST_IN_FLIGHT
            && (self.in_flight.iter())
                .all(|earlier| earlier.lane == rma.lane || cannot_pass(earlier))
    }

    /// The first unit, if it is a frame that is due and that follows no unacknowledged commands.
    #[inline]
    pub fn frame_that_rma_could_replace(&self) -> Option<&Commands> {
        match &self.queue.front()?.work {
            Work::Commands(frame) if self.first_is_ready() && self.touched <= self.acked => {
                Some(frame)
            }
            _ => None,
        }
    }

    /// The frames up to this one are acknowledged, or will be with no further request.
    fn covered(&self) -> u64 {
        self.asked.max(self.acked)
    }

    /// The next frame of commands asks for an acknowledgement if the window is filling, or if a
    /// quiet or RMA waits for it.
    fn flags_for(&self, stamp: Stamp, window: usize) -> Flags {
        // Bare acknowledgements are numbered too, but only frames of commands fill the window.
        let is_filling = self.sent + 1 - self.covered() >= (window as u64).div_ceil(2)
            && self.unacked.len() + 1 >= window / 2;
        let behind = self.queue.get(1).map(|unit| &unit.work);
        let is_awaited = self.urgent || matches!(behind, Some(Work::Rma(..)));
        match is_filling || (is_awaited && stamp.contexts != Contexts::NONE) {
            true => Flags::ACK_NOW,
            false => Flags::empty(),
        }
    }

    /// The body of the frame that [`next`](Self::next) announced.
    pub fn body(&self, next: Next) -> &[u64] {
        match (
            next,
            self.replies.front(),
            self.queue.front().map(|unit| &unit.work),
        ) {
            (Next::Reply(_), Some((_, words)), _) => words,
            (Next::Commands(_), _, Some(Work::Commands(commands))) => &commands.words,
            _ => &[],
        }
    }

    /// Records that the frame has left, and returns its body's buffer.
    pub fn frame_sent(&mut self, next: Next, header: FrameHeader) -> Option<Vec<u64>> {
        self.sent = header.number;
        self.ack_owed &= header.ack < self.applied;
        if header.flags.contains(Flags::ACK_NOW) {
            (self.asked, self.ping) = (self.sent, false);
        }
        match next {
            Next::Reply(_) => self.replies.pop_front().map(|(_, words)| words),
            Next::Commands(_) => {
                let Unit { stamp, work } = self.pop()?;
                let Work::Commands(Commands {
                    words, reply_words, ..
                }) = work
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
                Some(words)
            }
            Next::Probe(_) | Next::Rma => None,
        }
    }

    /// Takes the first unit off the queue.
    pub fn pop(&mut self) -> Option<Unit> {
        let unit = self.queue.pop_front();
        self.due &= !self.queue.is_empty();
        unit
    }

    pub fn rma_posted(&mut self, slot: usize, stamp: Stamp, lane: Lane, rail: usize) {
        self.in_flight.push(InFlight {
            slot,
            stamp,
            lane,
            rail,
        });
    }

    pub fn rma_finished(&mut self, slot: usize) {
        self.in_flight.retain(|rma| rma.slot != slot);
    }

    /// `None` if the frame was never sent.
    pub fn acknowledge(&mut self, number: u64) -> Option<()> {
        (number <= self.sent).then_some(())?;
        self.acked = self.acked.max(number);
        while (self.unacked.pop_front_if(|(sent, _)| *sent <= number)).is_some() {}
        Some(())
    }

    /// Hands a reply out to the fetches that asked for it; `None` if it does not match them.
    pub fn answer(&mut self, mut words: &[u64]) -> Option<()> {
        while !words.is_empty() {
            let room = self.answers.pop_front()?;
            let value: &[u8] = bytemuck::cast_slice(words.split_off(..words_for(room.len()))?);
            let value = &value[..room.len()];
            room.fill(value.into());
        }
        Some(())
    }

    /// The stamps of all work that is not complete.
    pub fn outstanding(&self) -> impl Iterator<Item = Stamp> {
        let sent = self.unacked.iter().map(|&(_, stamp)| stamp);
        sent.chain(self.in_flight.iter().map(|rma| rma.stamp))
            .chain(self.queue.iter().map(|unit| unit.stamp))
    }

    /// Whether a frame of commands has been sent whose acknowledgement nobody has asked for.
    pub fn has_unasked_frames(&self) -> bool {
        (self.unacked.back()).is_some_and(|&(number, _)| number > self.asked)
    }

    /// Whether only a sign of life from the PE can move things on.
    pub fn is_expecting(&self) -> bool {
        let unsent =
            !self.queue.is_empty() || !self.replies.is_empty() || self.ack_owed || self.ping;
        unsent || self.acked < self.asked || !self.in_flight.is_empty() || self.parts > 0
    }

    /// Says whether the link needs no attention, and if so forgets that it ever did.
    pub(super) fn rest_if_idle(&mut self) -> bool {
        let is_idle = !self.is_expecting() && self.touched <= self.acked;
        if is_idle {
            (self.urgent, self.silence) = (false, Duration::ZERO);
        }
        is_idle
    }
}
