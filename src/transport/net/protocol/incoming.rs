//! Handles finished operations and the frames that other PEs send.

use super::{Event, Protocol, activate};
use crate::transport::Completion;
use crate::transport::fabric::ofi::object::strerror;
use crate::transport::net::command;
use crate::transport::net::frame::{Flags, Header};
use crate::transport::net::transfer::{Kind, Transfer};
use std::ffi::c_int;

impl Protocol {
    /// Says whether anything had finished.
    pub(crate) fn collect(&mut self) -> bool {
        // Not before now, so that a reply does not wait for its request's buffer to be posted again.
        self.post_receives();
        let mut finished = std::mem::take(&mut self.finished);
        self.rails
            .iter_mut()
            .for_each(|rail| rail.poll(&mut finished));
        let busy = !finished.is_empty();
        for entry in finished.drain(..) {
            if let Some(slot) = self.slots.identify(&entry) {
                self.finish(slot, entry.1);
            }
        }
        self.finished = finished;
        busy
    }

    fn finish(&mut self, slot: usize, result: Result<usize, c_int>) {
        let Transfer {
            kind,
            pe,
            local,
            len,
            done,
            id,
            ..
        } = self.slots.get(slot).piece;
        match (kind, result) {
            (Kind::ReceiveFrame, Ok(got)) => {
                // SAFETY: the provider has filled this much of the slot's aligned buffer, and is done.
                self.receive(unsafe { std::slice::from_raw_parts(local.cast(), got.min(len) / 8) })
            }
            // A stranger's message that was too long, or a connection that broke halfway through one.
            (Kind::ReceiveFrame, Err(_)) => {}
            (_, Err(code)) => return self.fail(pe, strerror(code)),
            (Kind::Receive, Ok(got)) if got != len => {
                return self.fail(pe, "part of a message is missing");
            }
            (Kind::Write, _) if self.confirms => return self.unconfirmed.push(slot),
            _ => {}
        }
        self.slots.finish(slot);
        match kind {
            Kind::ReceiveFrame | Kind::SendFrame => return,
            Kind::Send | Kind::Receive => {
                self.link(pe).streams -= 1;
                self.events.list.push(Event::Moved { id, len });
            }
            Kind::Write | Kind::Confirm | Kind::Read | Kind::Atomic(_) => {
                self.link(pe).flights.retain(|&(flight, _)| flight != slot);
                // SAFETY: the transfer's owner is waiting for these bytes.
                unsafe { Completion::count_off(done, len) };
            }
        }
        self.link(pe).silence = Default::default();
    }

    /// Applies a frame if it is its sender's next, and then those that had overtaken it.
    fn receive(&mut self, frame: &[u64]) {
        let (secret, n_pes) = (self.secret, self.links.len());
        let Some((header, body)) = Header::decode(frame, secret, n_pes) else {
            return;
        };
        let link = self.link(header.source);
        link.silence = Default::default();
        if header.number != link.applied + 1 {
            link.early.insert(header.number, frame.into());
            return;
        }
        self.apply(header, body);
        loop {
            let link = self.link(header.source);
            let Some(frame) = link.early.remove(&(link.applied + 1)) else {
                break;
            };
            let (header, body) =
                Header::decode(&frame, secret, n_pes).expect("it was decoded before");
            self.apply(header, body);
        }
    }

    fn apply(&mut self, header: Header, body: &[u64]) {
        if let Err(what) = self.try_apply(header, body) {
            self.fail(header.source, format_args!("it sent {what}"));
        }
    }

    fn try_apply(&mut self, header: Header, body: &[u64]) -> Result<(), &'static str> {
        let Header {
            source,
            flags,
            number,
            ack,
        } = header;
        let link = activate(&mut self.links, &mut self.active, source);
        link.applied = number;
        link.ack_owed |= flags.contains(Flags::ACK_NOW);
        if flags.contains(Flags::REPLY) {
            link.answer(body).ok_or("a reply to nothing")?;
        } else {
            let (mut reply, events) = (self.spare.pop().unwrap_or_default(), &mut self.events);
            let note = |words: &[u64]| {
                let start = events.words.len();
                events.words.extend_from_slice(words);
                events.list.push(Event::Note {
                    source,
                    start,
                    end: events.words.len(),
                });
            };
            // SAFETY: the target is this PE's mapping.
            unsafe { command::execute(body, &self.target, &mut reply, note)? };
            if reply.is_empty() {
                self.spare.push(reply);
            } else {
                link.replies.push_back((number, reply));
            }
        }
        link.acknowledge(ack).ok_or("an acknowledgement of nothing")
    }
}
