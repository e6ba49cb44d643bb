//! The operations that the endpoint is working on, in a fixed stock of slots with a buffer each.
//!
//! A slot keeps an operation's loan until the endpoint has finished with it. It also hides two
//! things that an endpoint may lack. Bytes that it cannot be given as they are get registered for
//! the operation, or pass through the slot's buffer if they are few or that fails. And a write that
//! may finish before it has landed is followed by a one-byte *confirming read*.

use super::command::words_for;
use super::config::Config;
use super::frame::HEADER_WORDS;
use super::work::{Access, Lane, Rma, argument_words};
use crate::heap::{Offset, Region, Source};
use crate::job::Pe;
use crate::transport::base::loan::Loan;
use crate::transport::fabric::endpoint::{
    Capabilities, Endpoint, Failure, Finished, Operation, Post,
};
use std::collections::VecDeque;

/// Buffers start on such a boundary, and a slot's confirming read has this much room behind one.
const ALIGN: usize = 128;

/// Each class has slots of its own, so that none can use up those that another needs to finish.
#[derive(Clone, Copy)]
enum Class {
    FramesIn,
    FramesOut,
    Outgoing,
    Incoming,
    /// One slot with room for any part of a long message. The receiver has fixed a part's length,
    /// so a sender that cannot register it cannot cut it either.
    Reserve,
}

/// How the endpoint is given the front of some bytes.
struct Piece {
    len: usize,
    /// They pass through a slot's buffer.
    is_staged: bool,
}

/// What a slot's operation means to the protocol.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    ReceiveFrame,
    SendFrame,
    Rma,
    /// Part of the long message with this id.
    Send(u64),
    Receive(u64),
}

/// The caller's bytes that a slot's operation uses.
enum Lent {
    Nothing,
    Source(Loan<false>),
    /// The endpoint writes to them.
    Filled(Loan),
    /// They are filled from the slot's buffer at the end.
    Staged(Loan),
}

struct Slot {
    class: Class,
    buffer: Region<'static>,
    /// Where its confirming read lands.
    spare: Region<'static>,
    purpose: Purpose,
    pe: Pe,
    len: usize,
    lent: Lent,
    /// Its operations that have not finished: 2 for a write and its confirming read.
    unfinished: u8,
}

/// A slot whose work has ended well.
pub(super) struct Done {
    pub slot: usize,
    pub purpose: Purpose,
    pub pe: Pe,
    pub len: usize,
}

/// Whether there was room, and if so in which slot.
type Posted = Result<Option<usize>, Failure>;

pub(super) struct Slots<E> {
    pub endpoint: E,
    pub capabilities: Capabilities,
    slots: Vec<Slot>,
    /// By class. The last one freed is used first, for its warm buffer.
    free: [Vec<usize>; 5],
    /// The slot, rail and last byte of each write whose confirming read has yet to find room.
    unconfirmed: VecDeque<(usize, usize, Offset)>,
    /// The longest piece, the longest that may need a registration, and the longest that is staged.
    piece: usize,
    private_piece: usize,
    stage: usize,
}

/// Each class with the count and the size of its buffers.
fn stock(config: &Config) -> impl Iterator<Item = (Class, usize, usize)> {
    let (frame, stage) = (8 * (HEADER_WORDS + config.frame_words), config.stage);
    let copy = if config.by_nic {
        config.longest_command_put
    } else {
        0
    };
    let [frames_in, frames_out, outgoing, incoming] = config.slots;
    [
        (Class::FramesIn, frames_in, frame),
        (Class::FramesOut, frames_out, frame),
        (Class::Outgoing, outgoing, stage.max(copy)),
        (Class::Incoming, incoming, stage),
        (Class::Reserve, 1, config.reserve),
    ]
    .into_iter()
}

/// The registered memory that the slots need.
pub(super) fn buffer_bytes(config: &Config) -> usize {
    stock(config)
        .map(|(_, count, size)| count * (size.next_multiple_of(ALIGN) + ALIGN))
        .sum()
}

impl<E: Endpoint> Slots<E> {
    pub fn new(endpoint: E, config: &Config, mut memory: Region<'static>) -> Self {
        let (mut slots, mut free) = (Vec::new(), <[Vec<usize>; 5]>::default());
        for (class, count, size) in stock(config) {
            for _ in 0..count {
                free[class as usize].push(slots.len());
                slots.push(Slot {
                    class,
                    buffer: memory
                        .split_off_front(size.next_multiple_of(ALIGN))
                        .slice(0..size),
                    spare: memory.split_off_front(ALIGN).slice(0..1),
                    purpose: Purpose::ReceiveFrame,
                    pe: config.me,
                    len: 0,
                    lent: Lent::Nothing,
                    unfinished: 0,
                });
            }
        }
        let capabilities = endpoint.capabilities();
        Self {
            endpoint,
            capabilities,
            slots,
            free,
            unconfirmed: VecDeque::new(),
            piece: config.piece,
            private_piece: match capabilities.needs_registration {
                true => config.piece.min(config.reserve),
                false => config.piece,
            },
            stage: config.stage,
        }
    }

    /// The longest piece that every PE can send or receive, from any memory.
    pub fn longest_anywhere(&self) -> usize {
        self.private_piece
    }

    /// The buffer of the slot that the next post of this class would use.
    fn vacant(&self, class: Class) -> Option<Region<'static>> {
        Some(self.slots[*self.free[class as usize].last()?].buffer)
    }

    /// Posts an operation in the vacant slot. Its bytes are that slot's buffer, or the front of a
    /// loan that the caller then moves into the slot.
    #[inline]
    fn post(
        &mut self,
        class: Class,
        purpose: Purpose,
        rail: usize,
        pe: Pe,
        operation: Operation,
    ) -> Posted {
        let index = *self.free[class as usize].last().expect("a slot is vacant");
        let token = 2 * index;
        // SAFETY: the slot keeps its buffer and its loan until the operation has finished.
        if !unsafe {
            self.endpoint.post(Post {
                token,
                rail,
                pe,
                operation,
            })?
        } {
            return Ok(None);
        }
        self.free[class as usize].pop();
        let slot = &mut self.slots[index];
        (slot.purpose, slot.pe, slot.len, slot.unfinished) =
            (purpose, pe, operation.local().len(), 1);
        Ok(Some(index))
    }

    /// Posts every buffer for frames that is free.
    pub fn post_frame_buffers(&mut self, me: Pe) -> Result<(), Failure> {
        while let Some(buffer) = self.vacant(Class::FramesIn) {
            let operation = Operation::Receive(buffer);
            if self
                .post(Class::FramesIn, Purpose::ReceiveFrame, 0, me, operation)?
                .is_none()
            {
                break;
            }
        }
        Ok(())
    }

    pub fn send_frame(&mut self, pe: Pe, header: [u64; HEADER_WORDS], body: &[u64]) -> Posted {
        let Some(buffer) = self.vacant(Class::FramesOut) else {
            return Ok(None);
        };
        let frame = buffer.slice(0..size_of_val(&header) + size_of_val(body));
        (0..HEADER_WORDS).for_each(|index| frame.store(8 * index, header[index]));
        frame
            .slice(size_of_val(&header)..frame.len())
            .copy_from(body);
        self.post(
            Class::FramesOut,
            Purpose::SendFrame,
            0,
            pe,
            Operation::Send(frame.source()),
        )
    }

    /// Prepares the front of `local` for the vacant slot of a class; `None` if there is none.
    #[inline]
    fn next_piece(
        &mut self,
        class: Class,
        rail: usize,
        local: Source,
        is_written: bool,
    ) -> Option<Piece> {
        let token = 2 * *self.free[class as usize].last()?;
        let len = local.len().min(self.private_piece);
        let (len, is_staged) = if self.endpoint.can_use(local) {
            (local.len().min(self.piece), false)
        } else if len > self.stage
            && (self.endpoint).register(token, rail, local.slice(0..len), is_written)
        {
            (len, false)
        } else {
            (len.min(self.stage), true)
        };
        Some(Piece { len, is_staged })
    }

    /// Posts the front of `bytes`, and takes that off. Part of a message is posted whole.
    fn post_outgoing(
        &mut self,
        (purpose, rail, pe): (Purpose, usize, Pe),
        bytes: &mut Loan<false>,
        operation: impl FnOnce(Source) -> Operation,
    ) -> Posted {
        let mut class = Class::Outgoing;
        let Some(Piece { mut len, is_staged }) =
            self.next_piece(class, rail, bytes.region(), false)
        else {
            return Ok(None);
        };
        if matches!(purpose, Purpose::Send(_)) && len < bytes.len() {
            (class, len) = (Class::Reserve, bytes.len());
        }
        let Some(buffer) = self.vacant(class) else {
            return Ok(None);
        };
        let mut piece = bytes.region().slice(0..len);
        if is_staged {
            buffer.slice(0..len).copy_from(piece);
            piece = buffer.slice(0..len).source();
        }
        let posted = self.post(class, purpose, rail, pe, operation(piece))?;
        Ok(
            posted
                .inspect(|&slot| self.slots[slot].lent = Lent::Source(bytes.split_off_front(len))),
        )
    }

    /// Posts at most `limit` bytes at the front of `room`, and takes those off.
    fn post_incoming(
        &mut self,
        class: Class,
        (purpose, rail, pe): (Purpose, usize, Pe),
        (room, limit): (&mut Loan, usize),
        operation: impl FnOnce(Region) -> Operation,
    ) -> Posted {
        let front = room.region().slice(0..limit.min(room.len())).source();
        let (Some(buffer), Some(Piece { len, is_staged })) = (
            self.vacant(class),
            self.next_piece(class, rail, front, true),
        ) else {
            return Ok(None);
        };
        let piece = if is_staged { buffer } else { room.region() }.slice(0..len);
        let posted = self.post(class, purpose, rail, pe, operation(piece))?;
        let lent = if is_staged {
            Lent::Staged
        } else {
            Lent::Filled
        };
        Ok(posted.inspect(|&slot| self.slots[slot].lent = lent(room.split_off_front(len))))
    }

    /// Posts the next piece of `rma`, and advances it. An atomic operation is one piece, whose
    /// arguments are taken from the front of `arguments`.
    pub fn start_rma(
        &mut self,
        rail: usize,
        pe: Pe,
        rma: &mut Rma,
        arguments: &mut VecDeque<u64>,
    ) -> Posted {
        let (route, at) = ((Purpose::Rma, rail, pe), rma.at);
        let posted = match &mut rma.access {
            Access::Write(bytes) => {
                self.post_outgoing(route, bytes, |from| Operation::Write(from, at))?
            }
            Access::WriteCopy { words, len } => {
                let Some(buffer) = self.vacant(Class::Outgoing) else {
                    return Ok(None);
                };
                let bytes = buffer.slice(0..*len);
                bytes.copy_from(Source::from(&words[..]).slice(0..*len));
                self.post(
                    Class::Outgoing,
                    Purpose::Rma,
                    rail,
                    pe,
                    Operation::Write(bytes.source(), at),
                )?
            }
            Access::Read(room) => {
                self.post_incoming(Class::Outgoing, route, (room, usize::MAX), |to| {
                    Operation::Read(to, at)
                })?
            }
            Access::Atomic { kind, len, results } => {
                let Some(buffer) = self.vacant(Class::Outgoing) else {
                    return Ok(None);
                };
                // The buffer holds the results, the operands and the comparands.
                let (step, words) = (8 * words_for(*len), argument_words(*kind, *len));
                let part = |index: usize| buffer.slice(index * step..index * step + *len);
                (0..words).for_each(|index| buffer.store(step + 8 * index, arguments[index]));
                let operation = Operation::Atomic {
                    kind: *kind,
                    at,
                    operands: part(1).source(),
                    comparands: part(2).source(),
                    results: part(0),
                };
                let posted = self.post(Class::Outgoing, Purpose::Rma, rail, pe, operation)?;
                posted.inspect(|&slot| {
                    arguments.drain(..words);
                    self.slots[slot].lent = Lent::Staged(results.split_off_front(results.len()));
                })
            }
        };
        if let Some(slot) = posted {
            rma.at = at + self.slots[slot].len;
            if matches!(rma.lane, Lane::Writes(_)) && !self.capabilities.writes_finish_on_delivery {
                self.slots[slot].unfinished += 1;
                self.unconfirmed
                    .push_back((slot, rail, Offset(rma.at.0 - 1)));
            }
        }
        Ok(posted)
    }

    /// Posts the confirming reads that are due. Each follows its write on the same rail.
    #[inline]
    pub fn confirm_writes(&mut self) -> Result<(), (Pe, Failure)> {
        // One PE that refuses posts must not hold up the others.
        for _ in 0..self.unconfirmed.len() {
            let (slot, rail, last) = self.unconfirmed.pop_front().expect("there are that many");
            let (token, Slot { pe, spare, .. }) = (2 * slot + 1, &self.slots[slot]);
            let (pe, operation) = (*pe, Operation::Read(*spare, last));
            // SAFETY: the slot keeps its spare byte until the read has finished.
            let posted = unsafe {
                self.endpoint.post(Post {
                    token,
                    rail,
                    pe,
                    operation,
                })
            };
            if !posted.map_err(|cause| (pe, cause))? {
                self.unconfirmed.push_back((slot, rail, last));
            }
        }
        Ok(())
    }

    /// Sends part of a long message, which is no longer than [`Self::longest_anywhere`].
    pub fn send_part(&mut self, pe: Pe, id: u64, bytes: &mut Loan<false>, tag: u64) -> Posted {
        let route = (Purpose::Send(id), self.rail_of(tag), pe);
        self.post_outgoing(route, bytes, |from| Operation::TaggedSend(from, tag))
    }

    /// Prepares to receive the next part of a long message.
    pub fn receive_part(&mut self, pe: Pe, id: u64, room: &mut Loan, tag: u64) -> Posted {
        let (route, limit) = (
            (Purpose::Receive(id), self.rail_of(tag), pe),
            self.private_piece,
        );
        self.post_incoming(Class::Incoming, route, (room, limit), |to| {
            Operation::TaggedReceive(to, tag)
        })
    }

    fn rail_of(&self, tag: u64) -> usize {
        tag as usize % self.capabilities.rails
    }

    /// Accounts for a finished operation. If that ends its slot's work, the slot is freed and its
    /// loan returned. A slot whose operation has failed keeps both for good.
    #[inline]
    pub fn finish(
        &mut self,
        Finished { token, result }: Finished,
    ) -> Result<Option<Done>, (Pe, Failure)> {
        let (index, Some(slot)) = (token / 2, self.slots.get_mut(token / 2)) else {
            return Ok(None);
        };
        let len = match (slot.purpose, result) {
            // It fails for a stranger's message that is too long, or one that broke off halfway.
            (Purpose::ReceiveFrame, result) => result.unwrap_or(0).min(slot.len),
            (_, Err(cause)) => return Err((slot.pe, cause)),
            (Purpose::Receive(_), Ok(got)) if got != slot.len => {
                return Err((slot.pe, "part of a message is missing".into()));
            }
            _ => slot.len,
        };
        slot.unfinished -= 1;
        if slot.unfinished > 0 {
            return Ok(None);
        }
        match std::mem::replace(&mut slot.lent, Lent::Nothing) {
            Lent::Nothing => {}
            Lent::Source(loan) => loan.give_back(),
            Lent::Filled(loan) => loan.give_back(),
            Lent::Staged(loan) => {
                let fetched = slot.buffer.slice(0..loan.len());
                loan.fill(fetched.source());
            }
        }
        self.free[slot.class as usize].push(index);
        Ok(Some(Done {
            slot: index,
            purpose: slot.purpose,
            pe: slot.pe,
            len,
        }))
    }

    /// The frame that a slot has received.
    ///
    /// # Safety
    /// It is used only until [`post_frame_buffers`](Self::post_frame_buffers) is next called.
    #[inline]
    pub unsafe fn frame<'a>(&self, done: &Done) -> &'a [u64] {
        let frame = self.slots[done.slot].buffer.slice(0..done.len);
        // SAFETY: the buffer is aligned and lasts for good, and the endpoint is done with it.
        unsafe { std::slice::from_raw_parts(frame.as_ptr().cast(), frame.len() / 8) }
    }
}
