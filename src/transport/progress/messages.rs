//! Sends and receives, as the layers above start them.

use super::engine::Engine;
use super::transport::Transport;
use crate::heap::{Region, Source};
use crate::job::Pe;
use crate::transport::base::stats::Traffic;
use crate::transport::tagged::control::Control;
use crate::transport::tagged::posted::Posted;
use crate::transport::tagged::{Channel, Envelope, Header, Outcome, Request, Room, Selector};

impl Transport {
    /// Starts a send.
    ///
    /// # Safety
    /// `request` is neither moved nor forgotten, and `bytes` stay valid, until it has an outcome.
    #[track_caller]
    pub unsafe fn send(&self, to: Pe, envelope: Envelope, bytes: Source, request: &Request) {
        /// Enough polls to read a full inbox.
        const POLLS: usize = 64;
        self.topology
            .peer(to)
            .count(Traffic::Message, 1, bytes.len());
        self.with_open_engine(|engine| {
            // SAFETY: the conditions are the caller's.
            let (bytes, handle) = unsafe { (bytes.assume_static(), request.start(Outcome::Sent)) };
            // Credit may have come back unread, if this PE's waits have all been over at once.
            let is_short = |engine: &mut Engine| {
                envelope.channel.needs_credit()
                    && !engine.matcher.credit.can_afford(to, bytes.len())
                    && engine.router.can_carry(to, bytes.len())
            };
            for _ in 0..POLLS {
                if !is_short(engine) || !engine.poll() {
                    break;
                }
                engine.follow_up(&self.stage);
            }
            engine
                .matcher
                .send(&mut engine.router, to, envelope, bytes, handle);
        });
    }

    /// Starts a receive.
    ///
    /// # Safety
    /// `request` is neither moved nor forgotten until it has an outcome. The buffer stays valid until
    /// then, and until each of its parts has an outcome too.
    #[track_caller]
    pub unsafe fn receive(&self, selector: Selector, room: Room, request: &Request) {
        let Room { buffer, unit, many } = room;
        self.with_open_engine(|engine| {
            // SAFETY: the conditions are the caller's.
            let (buffer, handle) =
                unsafe { (buffer.assume_static(), request.start(Outcome::Cancelled)) };
            let posted = Posted {
                selector,
                buffer,
                unit,
                many,
                handle,
            };
            engine.matcher.receive(&mut engine.router, posted);
        });
    }

    /// Lets a send go on without the caller's bytes, unless they are being read; says whether it
    /// does. The request must still stay in place until it has an outcome.
    pub fn detach(&self, request: &Request) -> bool {
        let Some(bytes) = self.with_engine(|engine| engine.matcher.rendezvous.lent_by(request))
        else {
            return true;
        };
        let mut copy = vec![0u8; bytes.len()];
        Region::from(&mut copy[..]).copy_from(bytes);
        self.with_engine(|engine| engine.matcher.rendezvous.detach(request, copy))
    }

    /// The message that a receive would take now.
    pub fn probe(&self, selector: Selector) -> Option<Header> {
        self.with_engine(|engine| engine.matcher.probe(selector))
    }

    /// Ends a receive on `channel` as cancelled, unless a message has matched it.
    pub fn cancel(&self, channel: Channel, request: &Request) {
        self.with_engine(|engine| engine.matcher.cancel(channel, request));
    }

    /// Queues a short message for another host, on a channel that needs no credit. It shares a frame
    /// with the next message to that PE, or leaves with the next flush.
    pub fn send_with_next(&self, to: Pe, envelope: Envelope, bytes: Source) {
        let len = bytes.len();
        self.topology.peer(to).count(Traffic::Message, 1, len);
        self.with_open_engine(|engine| {
            Control::Eager { envelope, len }
                .encode(|head| engine.network().queue_control(to, head, bytes));
        });
    }

    /// Sends a short message of the library's own, which needs no credit and no request. Once the
    /// PE is closed, it does nothing.
    pub(in crate::transport) fn notify(&self, to: Pe, envelope: Envelope, bytes: &[u8]) {
        self.with_engine(|engine| {
            if !self.is_closed() {
                let control = Control::Eager {
                    envelope,
                    len: bytes.len(),
                };
                control.encode(|head| engine.router.send(to, head, bytes.into(), None));
            }
        });
    }

    /// The oldest message that [`notify`](Self::notify) has sent on a channel.
    pub(in crate::transport) fn take_notification(
        &self,
        channel: Channel,
    ) -> Option<(Header, Vec<u8>)> {
        let any = Selector {
            channel,
            source: None,
            tag: 0,
            ignore: !0,
        };
        self.with_engine(|engine| engine.matcher.take_eager(any))
    }
}
