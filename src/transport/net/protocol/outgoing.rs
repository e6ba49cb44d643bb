//! Hands queued work to the endpoint, as far as order, windows and slots allow.

use super::state::{Protocol, UNIT_COST};
use crate::job::Pe;
use crate::transport::fabric::endpoint::{Endpoint, TAG_MASK};
use crate::transport::net::event::Event;
use crate::transport::net::frame::FrameHeader;
use crate::transport::net::link::{Next, Rules};
use crate::transport::net::work::{Unit, Work};

impl<E: Endpoint> Protocol<E> {
    pub(super) fn pump_all(&mut self) {
        let mut position = 0;
        while let Some(pe) = self.links.active_at(position) {
            self.pump(pe);
            position += usize::from(!self.links.rest_if_idle(position));
        }
        self.pump_long_messages();
        self.confirm_writes();
    }

    /// Posts all that may leave for one PE.
    pub(super) fn pump(&mut self, pe: Pe) {
        let rules = Rules {
            me: self.config.me,
            window: self.config.window,
            order: self.slots.capabilities.ordered_after_write,
        };
        loop {
            if self.config.by_nic {
                self.take_nic_path(pe);
            }
            let Some(next) = self.links.to(pe).next(rules) else {
                break;
            };
            let posted = match next {
                Next::Reply(header) | Next::Commands(header) | Next::Probe(header) => {
                    self.post_frame(pe, next, header)
                }
                Next::Rma => self.post_piece(pe),
            };
            if !posted {
                break;
            }
        }
    }

    fn post_frame(&mut self, pe: Pe, next: Next, header: FrameHeader) -> bool {
        let link = self.links.to(pe);
        let posted =
            (self.slots).send_frame(pe, header.encode(self.config.secret), link.body(next));
        if self.events.check(pe, posted).is_none() {
            return false;
        }
        if let Some(words) = link.frame_sent(next, header) {
            if matches!(next, Next::Commands(_)) {
                self.queued -= 8 * words.len() + UNIT_COST;
            }
            self.recycle(words);
        }
        true
    }

    fn post_piece(&mut self, pe: Pe) -> bool {
        let link = self.links.to(pe);
        let Some(&mut Unit {
            stamp,
            work: Work::Rma(ref mut rma),
        }) = link.queue.front_mut()
        else {
            unreachable!("`next` saw RMA");
        };
        let rail = match rma.keeps_to_first_rail {
            true => 0,
            false => self.pieces as usize % self.slots.capabilities.rails,
        };
        let arguments = link.arguments.len();
        let posted = self.slots.start_rma(rail, pe, rma, &mut link.arguments);
        let Some(slot) = self.events.check(pe, posted) else {
            return false;
        };
        let (lane, has_more) = (rma.lane, rma.has_more());
        link.rma_posted(slot, stamp, lane, rail);
        self.pieces += 1;
        self.queued -= 8 * (arguments - link.arguments.len());
        if !has_more
            && let Some(Unit {
                work: Work::Rma(rma),
                ..
            }) = link.pop()
        {
            if let Some(words) = rma.retire() {
                self.queued -= 8 * words.len();
                self.recycle(words);
            }
            self.queued -= UNIT_COST;
        }
        self.confirm_writes();
        true
    }

    #[inline]
    fn confirm_writes(&mut self) {
        if let Err((pe, cause)) = self.slots.confirm_writes() {
            self.events.list.push(Event::Lost { pe, cause });
        }
    }

    pub(super) fn pump_long_messages(&mut self) {
        while let Some(send) = self.sends.front_mut() {
            let posted = (self.slots).send_part(send.pe, send.id, &mut send.bytes, send.tag);
            if self.events.check(send.pe, posted).is_none() {
                break;
            }
            self.links.to(send.pe).parts += 1;
            self.sends.pop_front();
        }
        while let Some(receive) = self.receives.front_mut() {
            // A part's tag says which rail it takes, and is hard for a stranger to guess.
            let tag = (self.config.secret >> 18).wrapping_add(self.pieces) & TAG_MASK;
            let (id, left) = (receive.id, receive.room.len());
            let posted = (self.slots).receive_part(receive.pe, id, &mut receive.room, tag);
            if self.events.check(receive.pe, posted).is_none() {
                break;
            }
            self.links.to(receive.pe).parts += 1;
            self.pieces += 1;
            let part = receive.start..receive.start + left - receive.room.len();
            receive.start = part.end;
            self.events
                .list
                .push(Event::ReadyToReceive { id, part, tag });
            self.receives.pop_front_if(|rest| rest.room.len() == 0);
        }
    }
}
