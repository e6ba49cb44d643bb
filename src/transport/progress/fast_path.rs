//! Blocking sends and receives of small messages within a host, with no request and no queue.
//!
//! Each does what the general path would have done at that moment, or else nothing that the general
//! path cannot go on from.

use super::transport::{Transport, is_networked};
use crate::heap::copy_slice;
use crate::job::Pe;
use crate::transport::base::stats::Traffic;
use crate::transport::tagged::control::Control;
use crate::transport::tagged::{Envelope, Header, Selector};

/// A few microseconds, for which the network goes unserved.
const SPINS: usize = 256;

impl Transport {
    /// Sends a message on a user's channel if it can leave at once, and says whether it did.
    #[inline(always)]
    pub fn send_at_once(&self, to: Pe, envelope: Envelope, bytes: &[u8]) -> bool {
        let (peer, len) = (self.topology.peer(to), bytes.len());
        let Some(mut engine) = peer
            .is_same_host()
            .then(|| self.engine.try_lock())
            .flatten()
        else {
            return false;
        };
        let sent = engine.router.can_carry(to, len)
            && engine.matcher.credit.can_afford(to, len)
            && Control::Eager { envelope, len }
                .encode(|head| engine.router.port.try_send(to, head, bytes));
        if sent {
            engine.matcher.credit.spend(to, len);
            peer.count(Traffic::Message, 1, len);
        }
        sent
    }

    /// Receives whole units on a user's channel, if they are the next control message and it comes soon.
    #[inline(always)]
    pub fn receive_at_once(
        &self,
        selector: Selector,
        into: &mut [u8],
        unit: usize,
    ) -> Option<Header> {
        let topology = self.topology;
        let is_same_host = |pe| topology.peer(pe).is_same_host();
        // Without a progress thread, the general path is where the network is served.
        let must_poll = topology.settings.manual_progress && is_networked();
        let is_worth_it = !topology.settings.is_observed()
            && !must_poll
            && selector.source.map_or(!is_networked(), is_same_host);
        let if_clear = || {
            let engine = self.engine.try_lock()?;
            (!engine.router.port.has_backlog() && engine.matcher.is_clear(selector.channel))
                .then_some(engine)
        };
        if !is_worth_it {
            return None;
        }
        if !self.inbox.has_message() {
            // The message may be in the queue already.
            drop((!topology.is_oversubscribed()).then(if_clear)??);
            (0..SPINS).find(|_| {
                std::hint::spin_loop();
                self.inbox.has_message()
            })?;
        }
        let mut guard = if_clear()?;
        let engine = &mut *guard;
        let source = engine.router.port.receive(&mut engine.incoming)?;
        let mut taken = None;
        if let Some((Control::Eager { envelope, len }, bytes)) = Control::decode(&engine.incoming) {
            let header = Header {
                source,
                envelope,
                len,
            };
            if selector.takes(&header)
                && len <= into.len()
                && (unit == 1 || len.is_multiple_of(unit))
            {
                copy_slice(&mut into[..len], bytes);
                engine.matcher.credit.repay(&mut engine.router, source, len);
                taken = Some(header);
            }
        }
        if taken.is_none() {
            engine
                .matcher
                .read(&mut engine.router, source, &engine.incoming);
        }
        // Giving credit back may have found the sender's inbox full.
        if taken.is_none() || engine.router.port.has_backlog() {
            self.work_and_leave(guard, |_| {});
        }
        taken
    }
}
