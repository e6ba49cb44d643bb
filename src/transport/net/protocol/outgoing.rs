//! Hands queued work to the provider, as far as order, windows and slots allow.

use super::{Event, Protocol, UNIT_COST};
use crate::job::Pe;
use crate::transport::fabric::ofi::object::strerror;
use crate::transport::net::frame::{HEADER_WORDS, Header};
use crate::transport::net::link::{Next, Unit, Work};
use crate::transport::net::transfer::{Class, Kind, Transfer};
use std::ffi::c_int;

/// Every provider matches at least this many bits of a tag.
const TAG_MASK: u64 = (1 << 46) - 1;

impl Protocol {
    pub(crate) fn pump_all(&mut self) {
        let mut position = 0;
        while let Some(&pe) = self.active.get(position) {
            self.pump(pe);
            let link = self.link(pe);
            if link.is_idle() {
                (link.active, link.urgent, link.silence) = (false, false, Default::default());
                self.active.swap_remove(position);
            } else {
                position += 1;
            }
        }
        self.pump_messages();
        while let Some(&slot) = self.unconfirmed.last() {
            let posted = self.slots.confirm(slot, &mut self.rails);
            if !self.accepted(self.slots.get(slot).piece.pe, posted) {
                break;
            }
            self.unconfirmed.pop();
        }
    }

    pub(crate) fn pump(&mut self, pe: Pe) {
        let (me, window) = (self.topology.me, self.window);
        while let Some(next) = self.link(pe).next(me, window) {
            let posted = match next {
                Next::Reply(header) | Next::Commands(header) | Next::Probe(header) => {
                    self.post_frame(pe, &next, header)
                }
                Next::Rma => self.post_piece(pe),
            };
            if !posted {
                break;
            }
        }
    }

    fn accepted(&self, pe: Pe, posted: Result<bool, c_int>) -> bool {
        posted.unwrap_or_else(|code| {
            self.fail(pe, strerror(code));
            false
        })
    }

    fn post_frame(&mut self, pe: Pe, next: &Next, header: Header) -> bool {
        let Some(slot) = self.slots.vacant(Class::FramesOut) else {
            return false;
        };
        let link = self.links[pe.index()].as_mut().expect("it is active");
        let (body, buffer) = (link.body(next), self.slots.get(slot).buffer);
        assert!(body.len() <= self.frame_words);
        // SAFETY: a vacant slot's buffer is unused, and has room for a header and a full body.
        let posted = unsafe {
            let frame =
                std::slice::from_raw_parts_mut(buffer.cast::<u64>(), HEADER_WORDS + body.len());
            frame[..HEADER_WORDS].copy_from_slice(&header.encode(self.secret));
            frame[HEADER_WORDS..].copy_from_slice(body);
            let bytes = std::ptr::slice_from_raw_parts(buffer, size_of_val(frame));
            self.slots.post(
                slot,
                &mut self.rails,
                0,
                Transfer::message(Kind::SendFrame, pe, bytes, 0, 0),
                0,
            )
        };
        if posted == Ok(true)
            && let Some(mut words) = link.sent(next, header)
        {
            if matches!(next, Next::Commands(_)) {
                self.queued -= 8 * words.len() + UNIT_COST;
            }
            if self.spare.len() < 32 {
                words.clear();
                self.spare.push(words);
            }
        }
        self.accepted(pe, posted)
    }

    fn post_piece(&mut self, pe: Pe) -> bool {
        let Some(slot) = self.slots.vacant(Class::Outgoing) else {
            return false;
        };
        let link = self.links[pe.index()].as_mut().expect("it is active");
        let Some(Unit {
            stamp,
            work: Work::Rma(transfer, lane),
        }) = link.queue.front_mut()
        else {
            unreachable!("`next` saw RMA");
        };
        let (mut rail, mut piece, mut arguments) = (0, *transfer, 0);
        if let Kind::Atomic(code) = piece.kind {
            arguments = code.argument_words(piece.len);
            let words = link.arguments.range(..arguments).copied();
            self.slots.load_arguments(slot, piece.len, words);
        } else {
            rail = self.pieces as usize % self.rails.len();
            piece.len = self.slots.piece_len(&self.rails[rail], transfer);
        }
        // SAFETY: `start`'s caller lent the bytes until they are counted off, after the slot is done.
        let posted = unsafe {
            self.slots
                .post(slot, &mut self.rails, rail, piece, piece.remote)
        };
        if posted == Ok(true) {
            self.pieces += 1;
            link.flights.push((slot, *stamp));
            link.lane = *lane;
            link.arguments.drain(..arguments);
            self.queued -= 8 * arguments;
            transfer.advance(piece.len);
            if transfer.len == 0 {
                link.queue.pop_front();
                link.due &= !link.queue.is_empty();
                self.queued -= UNIT_COST;
            }
        }
        self.accepted(pe, posted)
    }

    /// A part's tag says which rail it takes, and is hard for a stranger to guess.
    pub(crate) fn pump_messages(&mut self) {
        while let (Some(&piece), Some(slot)) =
            (self.sends.front(), self.slots.vacant(Class::Outgoing))
        {
            if !self.post_part(slot, piece, piece.remote) {
                break;
            }
            self.sends.pop_front();
        }
        while let (Some(&rest), Some(slot)) =
            (self.receives.front(), self.slots.vacant(Class::Incoming))
        {
            let tag = (self.secret >> 18).wrapping_add(self.pieces) & TAG_MASK;
            let len = rest.len.min(self.slots.longest_anywhere());
            if !self.post_part(slot, Transfer { len, ..rest }, tag) {
                break;
            }
            self.pieces += 1;
            self.events.list.push(Event::Expecting {
                id: rest.id,
                start: rest.remote as usize,
                len,
                tag,
            });
            self.receives[0].advance(len);
            self.receives.pop_front_if(|rest| rest.len == 0);
        }
    }

    fn post_part(&mut self, slot: usize, part: Transfer, tag: u64) -> bool {
        let rail = tag as usize % self.rails.len();
        // SAFETY: the caller of `stream` or `expect` lent the bytes until they have moved.
        let posted = unsafe { self.slots.post(slot, &mut self.rails, rail, part, tag) };
        self.link(part.pe).streams += usize::from(posted == Ok(true));
        self.accepted(part.pe, posted)
    }

    /// Posts every buffer for frames that is free.
    pub(crate) fn post_receives(&mut self) {
        while let Some(slot) = self.slots.vacant(Class::FramesIn) {
            let piece = self.slots.get(slot).piece;
            // SAFETY: the piece is the slot's own buffer.
            let posted = unsafe { self.slots.post(slot, &mut self.rails, 0, piece, 0) };
            if !self.accepted(self.topology.me, posted) {
                break;
            }
        }
    }
}
