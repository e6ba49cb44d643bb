//! The network as the engine sees it: work goes in, and events come out. Nothing here blocks.

mod incoming;
mod outgoing;
mod setup;
#[cfg(test)]
mod tests;

use super::command::{self, Command, Target, words_for};
use super::link::{Lane, Link, Sink, Stamp, Unit, Work};
use super::ring::Ring;
use super::transfer::{Kind, Slots, Transfer};
use crate::heap::Offset;
use crate::job::{self, Pe};
use crate::transport::fabric::ofi::rail::{Finished, Rail};
use crate::transport::{Contexts, Ctx, Topology};
use std::collections::VecDeque;
use std::fmt::Display;
use std::time::Duration;

/// Room for the longest command, with a frame's header.
pub(crate) const SMALLEST_FRAME: usize = crate::transport::rma::remote::MEDIUM + 256;
/// The bytes of queued work above which threads are made to wait.
const QUEUE_LIMIT: usize = 4 << 20;
/// What a unit counts for beside its commands.
const UNIT_COST: usize = 256;

pub(crate) enum Event {
    /// A note has arrived, as this range of [`Events::words`].
    Note {
        source: Pe,
        start: usize,
        end: usize,
    },
    /// This part of a receive is posted, and the sender can be asked to send it under `tag`.
    Expecting {
        id: u64,
        start: usize,
        len: usize,
        tag: u64,
    },
    /// Part of a send or receive has finished.
    Moved { id: u64, len: usize },
}

#[derive(Default)]
pub(crate) struct Events {
    pub list: Vec<Event>,
    pub words: Vec<u64>,
}

/// The operations that some contexts had started at some moment.
#[derive(Clone, Copy)]
pub(crate) struct Ticket(Stamp);

pub(crate) struct Protocol {
    topology: &'static Topology,
    /// Frames use the first; pieces take turns on all.
    rails: Vec<Rail>,
    slots: Slots,
    /// The provider and domains, for people.
    pub(crate) name: String,
    secret: u64,
    /// Writes need a read behind them.
    confirms: bool,
    /// The most words in a frame's body.
    frame_words: usize,
    /// The most frames of commands to one PE that may lack an acknowledgement.
    window: usize,
    target: Target,

    pub(crate) rings: Vec<&'static Ring>,
    /// By PE, made on first contact.
    links: Vec<Option<Box<Link>>>,
    /// The PEs whose links are not idle.
    active: Vec<Pe>,
    /// Parts of large messages that wait for a slot.
    sends: VecDeque<Transfer>,
    receives: VecDeque<Transfer>,
    /// Slots whose write has finished, and whose confirming read found no room.
    unconfirmed: Vec<usize>,
    /// The bytes in all links' queues.
    queued: usize,
    /// The serial of the next unit.
    serial: u64,
    /// The serial that the last ticket was given.
    ticketed: u64,
    /// Fences so far.
    fences: u64,
    /// Pieces so far, which picks the next one's rail and tag.
    pieces: u64,

    events: Events,
    /// Completions while they are handled, and emptied bodies, both kept for their capacity.
    finished: Vec<Finished>,
    spare: Vec<Vec<u64>>,
    /// The PE that this one checks on even when it has nothing to say, and the time since it did.
    watched: Option<(Pe, Duration)>,
    /// The job is ending, so a broken connection is no fault. A long silence still is: no PE leaves
    /// before the launcher has heard from all.
    closing: bool,
}

/// The link to a PE, put on the active list.
fn activate<'a>(links: &'a mut [Option<Box<Link>>], active: &mut Vec<Pe>, pe: Pe) -> &'a mut Link {
    let link = links[pe.index()].get_or_insert_with(|| Box::new(Link::new()));
    if !std::mem::replace(&mut link.active, true) {
        active.push(pe);
    }
    link
}

impl Protocol {
    fn link(&mut self, pe: Pe) -> &mut Link {
        activate(&mut self.links, &mut self.active, pe)
    }

    fn each_active(&mut self, mut visit: impl FnMut(&mut Link)) {
        self.active
            .iter()
            .for_each(|pe| visit(self.links[pe.index()].as_mut().expect("it is active")));
    }

    fn stamp(&mut self, contexts: Contexts) -> Stamp {
        self.serial += 1;
        self.queued += UNIT_COST;
        Stamp {
            serial: self.serial - 1,
            contexts,
        }
    }

    pub(crate) fn has_room(&self) -> bool {
        self.queued < QUEUE_LIMIT
    }

    /// The most bytes that a note can carry beside a few words.
    pub(crate) fn longest_payload(&self) -> usize {
        8 * (self.frame_words - 8)
    }

    /// Has `write` add at least `len` words of commands to the PE's last frame, and at most what
    /// fills it. Full frames start to leave.
    #[inline]
    pub(crate) fn append(
        &mut self,
        pe: Pe,
        contexts: Contexts,
        len: usize,
        sink: Option<Sink>,
        write: impl FnOnce(&mut Vec<u64>),
    ) {
        let (limit, reply) = (self.frame_words, sink.as_ref().map_or(0, Sink::reply_words));
        let fits = matches!(self.link(pe).queue.back(), Some(Unit { work: Work::Commands { words, reply_words }, .. })
            if words.len() + len <= limit && reply_words + reply <= limit);
        if !fits {
            self.open_frame(pe);
        }
        let link = self.links[pe.index()]
            .as_mut()
            .expect("it was just activated");
        let Some(Unit {
            stamp,
            work: Work::Commands { words, reply_words },
        }) = link.queue.back_mut()
        else {
            unreachable!("a frame was just found or opened");
        };
        let before = words.len();
        write(words);
        self.queued += 8 * (words.len() - before);
        *reply_words += reply;
        if contexts.0 & !stamp.contexts.0 != 0 {
            stamp.contexts.0 |= contexts.0;
            // A ticket that passed this frame by may cover it now, and nobody else would flush_to it.
            if stamp.serial < self.ticketed {
                (link.due, link.urgent) = (true, true);
            }
        }
        link.sinks.extend(sink);
    }

    fn open_frame(&mut self, pe: Pe) {
        let (stamp, words) = (
            self.stamp(Contexts::NONE),
            self.spare.pop().unwrap_or_default(),
        );
        let queue = &mut self.link(pe).queue;
        let follows_another = !queue.is_empty();
        queue.push_back(Unit {
            stamp,
            work: Work::Commands {
                words,
                reply_words: 0,
            },
        });
        if follows_another {
            // The new frame is still empty, and must not be taken for one that is due.
            let due = std::mem::take(&mut self.link(pe).due);
            self.pump(pe);
            self.link(pe).due = due;
        }
    }

    /// Moves what threads have logged into frames.
    pub(crate) fn drain_rings(&mut self) {
        for index in 0..self.rings.len() {
            let Some(mut reader) = self.rings[index].reader() else {
                continue;
            };
            let limit = self.frame_words;
            while let Some(label) = reader.peek() {
                let sink = reader.open();
                self.append(
                    label.pe(),
                    label.ctx().alone(),
                    label.words(),
                    sink,
                    |words| {
                        reader.read(label, words);
                        while !label.has_sink()
                            && reader.peek() == Some(label)
                            && words.len() + label.words() <= limit
                        {
                            reader.open();
                            reader.read(label, words);
                        }
                    },
                );
            }
        }
    }

    /// Sends a note, after all that threads have logged.
    ///
    /// # Safety
    /// `body` is readable.
    pub(crate) unsafe fn note(&mut self, pe: Pe, head: &[u64], body: *const [u8]) {
        if self.has_room() {
            self.drain_rings();
        }
        let len = head.len() + words_for(body.len());
        self.append(pe, Contexts::NONE, 1 + len, None, |words| {
            words.push(Command::Note.at(Offset(len)));
            words.extend_from_slice(head);
            // SAFETY: the caller vouches for `body`.
            unsafe { command::push_bytes(words, body.cast(), body.len()) };
        });
        self.flush_to(pe);
    }

    /// Sends the PE's last frame although it is not full.
    pub(crate) fn flush_to(&mut self, pe: Pe) {
        let link = self.link(pe);
        link.due = !link.queue.is_empty();
        self.pump(pe);
    }

    pub(crate) fn send_all(&mut self) {
        self.flush();
        self.pump_all();
    }

    /// Queues a bulk put or get, or one of the provider's atomics with its `arguments`.
    ///
    /// # Safety
    /// Its local bytes are the protocol's until its completion has counted them off.
    pub(crate) unsafe fn start(&mut self, transfer: Transfer, ctx: Ctx, arguments: &[u64]) {
        let stamp = self.stamp(ctx.alone());
        let lane = match transfer.kind {
            Kind::Read => Lane::Reads,
            Kind::Atomic(code) if code.commutes() && transfer.local.is_null() => {
                Lane::Atomics(self.fences, code)
            }
            Kind::Atomic(_) => Lane::Alone(stamp.serial),
            _ => Lane::Writes(self.fences),
        };
        self.queued += size_of_val(arguments);
        let link = self.link(transfer.pe);
        link.keep_awake();
        link.arguments.extend(arguments);
        link.queue.push_back(Unit {
            stamp,
            work: Work::Rma(transfer, lane),
        });
        self.pump(transfer.pe);
    }

    /// Prepares to receive a large message, in parts that [`Event::Expecting`] announces.
    ///
    /// # Safety
    /// `buffer` is the protocol's until [`Event::Moved`] has accounted for all of it.
    pub(crate) unsafe fn expect(&mut self, source: Pe, id: u64, buffer: *mut [u8]) {
        self.receives
            .push_back(Transfer::message(Kind::Receive, source, buffer, 0, id));
        self.pump_messages();
    }

    /// Sends a part that the receiver has asked for; `None` if no receiver would ask for it.
    ///
    /// # Safety
    /// `bytes` are the protocol's until [`Event::Moved`] has accounted for them.
    pub(crate) unsafe fn stream(
        &mut self,
        to: Pe,
        id: u64,
        bytes: *const [u8],
        tag: u64,
    ) -> Option<()> {
        (bytes.len() <= self.slots.longest_anywhere()).then_some(())?;
        self.sends
            .push_back(Transfer::message(Kind::Send, to, bytes, tag, id));
        self.pump_messages();
        Some(())
    }

    /// Keeps later bulk puts behind earlier ones. All else is in order once the rings are drained.
    pub(crate) fn fence(&mut self) {
        self.fences += 1;
    }

    /// Hurries these contexts' operations so far, and returns the means to ask about them.
    pub(crate) fn ticket(&mut self, contexts: Contexts) -> Ticket {
        self.drain_rings();
        self.ticketed = self.serial;
        self.each_active(|link| {
            if link
                .outstanding()
                .any(|stamp| stamp.contexts.0 & contexts.0 != 0)
            {
                (link.due, link.urgent) = (!link.queue.is_empty(), true);
            }
        });
        self.pump_all();
        Ticket(Stamp {
            serial: self.serial,
            contexts,
        })
    }

    pub(crate) fn has_settled(&self, Ticket(ticket): Ticket) -> bool {
        let covered = |stamp: Stamp| {
            stamp.serial < ticket.serial && stamp.contexts.0 & ticket.contexts.0 != 0
        };
        !self
            .active
            .iter()
            .flat_map(|pe| &self.links[pe.index()])
            .any(|link| link.outstanding().any(covered))
    }

    /// Lets frames leave although they are not full.
    pub(crate) fn flush(&mut self) {
        if self.has_room() {
            self.drain_rings();
        }
        self.each_active(|link| link.due = !link.queue.is_empty());
    }

    /// Sends what can leave and handles what has arrived. Says whether anything had.
    pub(crate) fn poll(&mut self) -> bool {
        if self.has_room() {
            self.drain_rings();
        }
        self.pump_all();
        let busy = self.collect();
        if busy {
            self.pump_all();
        }
        busy
    }

    /// What to block on until there is work, if every rail can tell.
    pub(crate) fn arm(&mut self) -> Option<Vec<libc::pollfd>> {
        let readable = |fd| libc::pollfd {
            fd,
            events: libc::POLLIN,
            revents: 0,
        };
        self.rails
            .iter_mut()
            .map(|rail| rail.arm().map(readable))
            .collect()
    }

    /// Swaps the events so far into `events`, and says whether there are any.
    pub(crate) fn take_events(&mut self, events: &mut Events) -> bool {
        if self.events.list.is_empty() {
            return false;
        }
        events.list.clear();
        events.words.clear();
        std::mem::swap(&mut self.events, events);
        true
    }

    /// Lets `elapsed` pass, and ends the job if a PE has been silent for too long. Each PE also
    /// pings the next one on another host, so a lost host is noticed though nobody addresses it.
    pub(crate) fn check_peers(&mut self, elapsed: Duration) {
        let limit = self.topology.settings.peer_timeout;
        if let Some((pe, since)) = self.watched {
            let due = since + elapsed >= limit / 4;
            self.watched = Some((pe, if due { Duration::ZERO } else { since + elapsed }));
            self.link(pe).ping |= due;
        }
        for &pe in &self.active {
            let link = self.links[pe.index()].as_mut().expect("it is active");
            link.silence = if link.is_expecting() {
                link.silence + elapsed
            } else {
                Duration::ZERO
            };
            if link.silence > limit {
                let (who, limit) = (self.topology.name(pe), limit.as_secs_f64());
                job::fatal(format_args!(
                    "{who} has not answered {} for {limit} s over {}; it is dead, or one of the \
                     two is cut off (if it is only slow, raise SYMHEAP_PEER_TIMEOUT)",
                    self.topology.name(self.topology.me),
                    self.name
                ));
            }
        }
    }

    pub(crate) fn expect_disconnections(&mut self) {
        self.closing = true;
    }

    /// Ends the job over a fault in the exchange with a PE, unless it is ending anyway.
    #[cold]
    fn fail(&self, pe: Pe, what: impl Display) {
        if !self.closing {
            // If that PE has died, its launcher ends this one meanwhile and names the real cause.
            std::thread::sleep(Duration::from_secs(1));
            job::fatal(format_args!(
                "lost {} over {}: {what}",
                self.topology.name(pe),
                self.name
            ));
        }
    }
}
