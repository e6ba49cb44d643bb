//! Handles finished operations and the frames that other PEs send.

use super::state::Protocol;
use crate::transport::fabric::endpoint::Endpoint;
use crate::transport::net::command;
use crate::transport::net::event::Event;
use crate::transport::net::frame::{Flags, FrameHeader};
use crate::transport::net::slots::{Done, Purpose};
use std::time::Duration;

impl<E: Endpoint> Protocol<E> {
    /// Polls the endpoint, and says whether anything had finished.
    pub(super) fn collect(&mut self) -> bool {
        // Not before now, so that a reply does not wait for its request's buffer to be posted again.
        self.post_frame_buffers();
        let polled = self.slots.endpoint.poll(&mut self.finished);
        self.events.check(self.config.me, polled);
        if self.finished.is_empty() {
            return false;
        }
        let mut finished = std::mem::take(&mut self.finished);
        for entry in finished.drain(..) {
            match self.slots.finish(entry) {
                Ok(Some(done)) => self.finish(&done),
                Ok(None) => {}
                Err((pe, cause)) => self.events.list.push(Event::Lost { pe, cause }),
            }
        }
        self.finished = finished;
        true
    }

    fn finish(&mut self, done: &Done) {
        let Done { slot, pe, len, .. } = *done;
        let event = match done.purpose {
            // SAFETY: `receive` posts no buffer.
            Purpose::ReceiveFrame => return self.receive(unsafe { self.slots.frame(done) }),
            // A send finishes whether or not the PE is alive.
            Purpose::SendFrame => return,
            Purpose::Rma => None,
            Purpose::Send(id) => Some(Event::Sent { id, len }),
            Purpose::Receive(id) => Some(Event::Received { id, len }),
        };
        let link = self.links.to(pe);
        link.silence = Duration::ZERO;
        match event {
            Some(event) => {
                link.parts -= 1;
                self.events.list.push(event);
            }
            None => link.rma_finished(slot),
        }
    }

    /// Applies a frame if it is its sender's next, and then those that had overtaken it.
    fn receive(&mut self, frame: &[u64]) {
        let (secret, n_pes) = (self.config.secret, self.config.n_pes);
        let Some((header, body)) = FrameHeader::decode(frame, secret, n_pes) else {
            return;
        };
        let link = self.links.to(header.source);
        link.silence = Duration::ZERO;
        if header.number != link.applied + 1 {
            link.early.insert(header.number, frame.into());
            return;
        }
        self.apply(header, body);
        loop {
            let link = self.links.to(header.source);
            let Some(frame) = link.early.remove(&(link.applied + 1)) else {
                break;
            };
            let decoded = FrameHeader::decode(&frame, secret, n_pes);
            let (header, body) = decoded.expect("it was decoded before");
            self.apply(header, body);
        }
    }

    fn apply(&mut self, header: FrameHeader, body: &[u64]) {
        let applied = self.try_apply(header, body);
        (self.events).check(
            header.source,
            applied.map_err(|what| format!("it sent {what}")),
        );
    }

    fn try_apply(&mut self, header: FrameHeader, body: &[u64]) -> Result<(), &'static str> {
        let link = self.links.to(header.source);
        link.applied = header.number;
        link.ack_owed |= header.flags.contains(Flags::ACK_NOW);
        if header.flags.contains(Flags::REPLY) {
            link.answer(body).ok_or("a reply to nothing")?;
        } else {
            let mut reply = self.spare.pop().unwrap_or_default();
            let control = |message: &[u64]| self.events.push_control(header.source, message);
            command::execute(body, &self.target, &mut reply, control)?;
            if reply.is_empty() {
                self.spare.push(reply);
            } else {
                link.replies.push_back((header.number, reply));
            }
        }
        link.acknowledge(header.ack)
            .ok_or("an acknowledgement of nothing")
    }
}
