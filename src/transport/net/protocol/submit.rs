//! The work that the layers above give the protocol, and the calls that drive it.

use super::state::{LongReceive, LongSend, Protocol, UNIT_COST};
use crate::heap::atomic::Scalar;
use crate::heap::{Offset, Region, Source};
use crate::job::Pe;
use crate::transport::base::batch::{Batch, Operands};
use crate::transport::base::context::{Contexts, Ctx};
use crate::transport::base::loan::Loan;
use crate::transport::fabric::endpoint::{AtomicKind, Capabilities, Endpoint};
use crate::transport::net::command::{self, Command, words_for};
use crate::transport::net::ring::Ring;
use crate::transport::net::submission::Label;
use crate::transport::net::work::{Access, Commands, Rma, Stamp, Unit, Work, argument_words};
use std::sync::Arc;
use std::time::Duration;

/// The operations that some contexts had started at some moment.
#[derive(Clone, Copy)]
pub(crate) struct Ticket(Stamp);

/// Queueing. Work is ordered as it is queued, so each of these calls, unless it says otherwise,
/// follows a call of [`drain_rings`](Self::drain_rings).
impl<E: Endpoint> Protocol<E> {
    pub fn add_ring(&mut self, ring: Arc<Ring>) {
        self.rings.push(ring);
    }

    /// The most bytes that a control message can carry beside a few words.
    pub fn longest_payload(&self) -> usize {
        8 * (self.config.frame_words - 8)
    }

    fn stamp(&mut self, contexts: Contexts) -> Stamp {
        self.serial += 1;
        self.queued += UNIT_COST;
        Stamp {
            serial: self.serial - 1,
            contexts,
        }
    }

    /// Has `write` add at least `len` words of commands to the PE's last frame, and at most what
    /// fills it. Full frames start to leave.
    #[inline]
    fn append(
        &mut self,
        pe: Pe,
        contexts: Contexts,
        len: usize,
        answer: Option<Loan>,
        write: impl FnOnce(&mut Vec<u64>),
    ) {
        // One word is kept for a fence.
        let limit = self.config.frame_words - 1;
        let reply = answer.as_ref().map_or(0, |room| words_for(room.len()));
        let fits = matches!(self.links.to(pe).queue.back(), Some(Unit { work: Work::Commands(frame), .. })
            if frame.words.len() + len <= limit && frame.reply_words + reply <= limit);
        if !fits {
            self.open_frame(pe);
        }
        let link = self.links.to(pe);
        let Some(Unit {
            stamp,
            work: Work::Commands(frame),
        }) = link.queue.back_mut()
        else {
            unreachable!("a frame was just found or opened");
        };
        let before = frame.words.len();
        if self.config.by_nic
            && std::mem::replace(&mut frame.last_fences, self.fences) != self.fences
        {
            frame
                .words
                .push(Command::Fence.at(Offset(self.fences as usize)));
        }
        write(&mut frame.words);
        self.queued += 8 * (frame.words.len() - before);
        frame.reply_words += reply;
        if contexts.0 & !stamp.contexts.0 != 0 {
            stamp.contexts.0 |= contexts.0;
            // A ticket that passed this frame by may cover it now, and nobody else would flush it.
            if stamp.serial < self.ticketed {
                (link.due, link.urgent) = (true, true);
            }
        }
        link.answers.extend(answer);
    }

    fn open_frame(&mut self, pe: Pe) {
        let (stamp, words) = (
            self.stamp(Contexts::NONE),
            self.spare.pop().unwrap_or_default(),
        );
        let work = Work::Commands(Commands {
            words,
            reply_words: 0,
            first_fences: self.fences,
            last_fences: self.fences,
        });
        let link = self.links.to(pe);
        link.queue.push_back(Unit { stamp, work });
        if link.queue.len() > 1 {
            // The new frame is still empty, and must not be taken for one that is due.
            let due = std::mem::take(&mut link.due);
            self.pump(pe);
            self.links.to(pe).due = due;
        }
    }

    /// Moves what threads have submitted into frames.
    pub fn drain_rings(&mut self) {
        let (rings, limit) = (std::mem::take(&mut self.rings), self.config.frame_words);
        for mut reader in rings.iter().filter_map(|ring| ring.reader()) {
            while let Some(label) = Label::peek(&reader) {
                let answer = label.open(&mut reader);
                self.append(
                    label.pe(),
                    label.ctx().alone(),
                    label.words(),
                    answer,
                    |words| {
                        label.read_command(&mut reader, words);
                        while !label.fetches()
                            && Label::peek(&reader) == Some(label)
                            && words.len() + label.words() <= limit
                        {
                            reader.read();
                            label.read_command(&mut reader, words);
                        }
                    },
                );
            }
        }
        self.rings = rings;
    }

    /// While the queues are over their limit, the rings fill up and so make their threads wait.
    #[inline]
    fn drain_rings_if_room(&mut self) {
        if self.has_room() {
            self.drain_rings();
        }
    }

    /// Sends a control message at once. It drains the rings itself, if there is room.
    pub fn send_control(&mut self, pe: Pe, head: &[u64], body: Source) {
        self.queue_control(pe, head, body);
        self.flush_to(pe);
    }

    /// Like [`send_control`](Self::send_control), but leaves the frame open.
    #[inline]
    pub fn queue_control(&mut self, pe: Pe, head: &[u64], body: Source) {
        self.drain_rings_if_room();
        let len = head.len() + words_for(body.len());
        self.append(pe, Contexts::NONE, 1 + len, None, |words| {
            words.push(Command::Control.at(Offset(len)));
            words.extend_from_slice(head);
            body.append_to(words);
        });
    }

    /// Queues a put, as a command or as RMA. `now` is asked for the time in the second case.
    pub fn put(
        &mut self,
        pe: Pe,
        ctx: Ctx,
        at: Offset,
        bytes: Loan<false>,
        now: impl FnOnce() -> Duration,
    ) {
        if bytes.len() > self.config.longest_command_put {
            return self.write(pe, ctx, at, bytes, now());
        }
        let head = command::put(at, bytes.len());
        self.append(
            pe,
            ctx.alone(),
            head.len() + words_for(bytes.len()),
            None,
            |words| {
                words.extend(head);
                bytes.region().append_to(words);
            },
        );
        bytes.give_back();
    }

    /// Queues a put as RMA.
    pub fn write(&mut self, pe: Pe, ctx: Ctx, at: Offset, bytes: Loan<false>, now: Duration) {
        self.queue_rma(pe, ctx, at, Access::Write(bytes), now);
    }

    /// Queues a get as RMA.
    pub fn read(&mut self, pe: Pe, ctx: Ctx, at: Offset, room: Loan, now: Duration) {
        self.queue_rma(pe, ctx, at, Access::Read(room), now);
    }

    /// Queues an atomic operation on `len` bytes for the NIC. `arguments` has its operands and then
    /// its comparands, each padded to whole words. `results` may be empty.
    pub fn nic_atomic(
        &mut self,
        (pe, ctx, at): (Pe, Ctx, Offset),
        (kind, len): (AtomicKind, usize),
        arguments: &[u64],
        results: Loan,
        now: Duration,
    ) {
        let arguments = &arguments[..argument_words(kind, len)];
        self.queued += size_of_val(arguments);
        self.links.to(pe).arguments.extend(arguments);
        self.queue_rma(pe, ctx, at, Access::Atomic { kind, len, results }, now);
    }

    fn queue_rma(&mut self, pe: Pe, ctx: Ctx, at: Offset, access: Access, now: Duration) {
        let stamp = self.stamp(ctx.alone());
        let lane = access.lane(self.fences, stamp.serial);
        let Capabilities {
            rails,
            hardware_rma,
            ..
        } = self.slots.capabilities;
        // Two NICs' atomics do not exclude each other.
        let keeps_to_first_rail = rails == 1 || matches!(access, Access::Atomic { .. });
        let (link, work) = (
            self.links.to(pe),
            Work::Rma(Rma {
                at,
                access,
                lane,
                keeps_to_first_rail,
            }),
        );
        if !hardware_rma {
            link.keep_awake(now);
        }
        link.queue.push_back(Unit { stamp, work });
        self.pump(pe);
    }

    /// How many of the `left` elements of a batch the next command should carry.
    pub fn batch_step<T>(&self, batch: &Batch<T>, left: usize, fetches: bool) -> usize {
        let each = usize::from(matches!(batch.operands, Operands::Each(_)));
        let request = 4 * usize::from(batch.indices.is_some()) + each * size_of::<T>();
        let reply = usize::from(fetches) * size_of::<T>();
        let most = self.longest_payload() / request.max(reply).max(4);
        // The parts are equal, since a short one would take a frame of its own.
        left.div_ceil(left.div_ceil(most))
    }

    /// Queues part of a batch, of the length that [`batch_step`](Self::batch_step) gave.
    pub fn batch<T: Scalar>(
        &mut self,
        (pe, ctx, array): (Pe, Ctx, Offset),
        batch: &Batch<T>,
        part: std::ops::Range<usize>,
        results: Option<Loan>,
    ) {
        let (len, fetches) = (command::batch_len(batch, part.len()), results.is_some());
        self.append(pe, ctx.alone(), len, results, |words| {
            command::push_batch(words, array, batch, part, fetches);
        });
    }

    /// Keeps later RMA writes behind earlier ones. All else is in order once the rings are drained.
    pub fn fence(&mut self) {
        self.fences += 1;
    }
}

/// Long messages, which pass the links' queues.
impl<E: Endpoint> Protocol<E> {
    /// Prepares to receive a long message, in parts that `Event::ReadyToReceive` announces. `room`
    /// is in use until `Event::Received` has accounted for all of it.
    pub fn receive_long(&mut self, pe: Pe, id: u64, room: Region<'static>) {
        let (room, start) = (room.into(), 0);
        self.receives.push_back(LongReceive {
            pe,
            id,
            room,
            start,
        });
        self.pump_long_messages();
    }

    /// Sends a part that the receiver has asked for; `None` if no receiver would ask for it. The
    /// bytes are in use until `Event::Sent` has accounted for them.
    pub fn send_long(&mut self, pe: Pe, id: u64, bytes: Source<'static>, tag: u64) -> Option<()> {
        (bytes.len() <= self.slots.longest_anywhere()).then_some(())?;
        let bytes = bytes.into();
        self.sends.push_back(LongSend { pe, id, bytes, tag });
        self.pump_long_messages();
        Some(())
    }
}

/// Flushing, completing and polling.
impl<E: Endpoint> Protocol<E> {
    /// Sends the PE's last frame although it is not full.
    pub fn flush_to(&mut self, pe: Pe) {
        self.links.to(pe).flush();
        self.pump(pe);
    }

    /// Lets every frame leave at the next poll, although it is not full.
    pub fn flush(&mut self) {
        self.drain_rings_if_room();
        self.links.each_active(|_, link| link.flush());
    }

    /// Sends every frame now.
    pub fn send_all(&mut self) {
        self.flush();
        self.pump_all();
    }

    /// Flushes these contexts' operations so far, and returns the means to ask about them.
    pub fn ticket(&mut self, contexts: Contexts) -> Ticket {
        self.drain_rings();
        self.ticketed = self.serial;
        self.links.each_active(|_, link| {
            if link
                .outstanding()
                .any(|stamp| stamp.contexts.overlap(contexts))
            {
                link.flush();
                link.urgent = true;
            }
        });
        self.pump_all();
        Ticket(Stamp {
            serial: self.serial,
            contexts,
        })
    }

    /// Whether all of a ticket's operations are complete.
    pub fn is_complete(&self, Ticket(ticket): Ticket) -> bool {
        let is_covered =
            |stamp: Stamp| stamp.serial < ticket.serial && stamp.contexts.overlap(ticket.contexts);
        !self
            .links
            .active()
            .any(|link| link.outstanding().any(is_covered))
    }

    /// Sends what can leave and handles what has arrived. Says whether anything had.
    pub fn poll(&mut self) -> bool {
        self.drain_rings_if_room();
        self.pump_all();
        let busy = self.collect();
        if busy {
            self.pump_all();
        }
        busy
    }
}
