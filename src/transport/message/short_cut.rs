//! Blocking sends and receives of small messages within a host, with no request and no queue.
//!
//! Each does what the general path would have done at that moment, or else nothing that the general
//! path cannot go on from.

use super::note::Note;
use super::{Envelope, Header, Selector};
use crate::job::Pe;
use crate::transport::stats::Traffic;
use crate::transport::{Transport, is_networked};
use std::sync::atomic::Ordering::Relaxed;

/// A few microseconds, for which the network goes unserved.
const SPINS: usize = 256;

impl Transport {
    /// Sends a message on a user's channel if it can leave at once, and says whether it did.
    #[inline(always)]
    pub fn send_at_once(&self, to: Pe, envelope: Envelope, bytes: &[u8]) -> bool {
        let (peer, len) = (self.site.peer(to), bytes.len());
        let Some(mut hub) = peer.is_near().then(|| self.hub.try_lock()).flatten() else {
            return false;
        };
        let sent = hub.office.can_afford(to, len)
            && Note::Eager { envelope, len }
                .encode(|head| hub.wires.mail.try_send(to, head, bytes));
        if sent {
            hub.office.spend(to, len);
            peer.count(Traffic::Message, 1, len);
        }
        sent
    }

    /// Receives whole units on a user's channel, if they are the next note and it comes soon.
    #[inline(always)]
    pub fn receive_at_once(
        &self,
        selector: Selector,
        into: &mut [u8],
        unit: usize,
    ) -> Option<Header> {
        let site = self.site;
        let is_near = |pe| site.peer(pe).is_near();
        // Without a progress thread, the general path is where the network is served.
        let must_poll = site.settings.manual_progress && is_networked();
        let is_worth_it =
            !site.settings.stats && !must_poll && selector.source.map_or(!is_networked(), is_near);
        let if_clear = || {
            let hub = self.hub.try_lock()?;
            (!hub.has_backlog() && hub.office.is_clear(selector.channel)).then_some(hub)
        };
        if !is_worth_it {
            return None;
        }
        if !self.inbox.has_mail() {
            // The message may be in the queue already.
            drop((!site.crowded).then(if_clear)??);
            (0..SPINS).find(|_| {
                std::hint::spin_loop();
                self.inbox.has_mail()
            })?;
        }
        let hub = &mut *if_clear()?;
        let source = hub.wires.mail.receive(&mut hub.note)?;
        let mut taken = None;
        if let Some((Note::Eager { envelope, len }, bytes)) = Note::decode(&hub.note) {
            let header = Header {
                source,
                envelope,
                len,
            };
            if selector.takes(&header)
                && len <= into.len()
                && (unit == 1 || len.is_multiple_of(unit))
            {
                into[..len].copy_from_slice(bytes);
                hub.office.repay(&mut hub.wires, source, len);
                taken = Some(header);
            }
        }
        if taken.is_none() {
            hub.office.read(&mut hub.wires, source, &hub.note);
            hub.follow_up();
        }
        self.backlog.store(hub.has_backlog(), Relaxed);
        taken
    }
}
