//! Notices PEs that have fallen silent, and finds out when this one can leave.

use super::state::Protocol;
use crate::transport::fabric::endpoint::Endpoint;
use crate::transport::net::event::Event;
use std::time::Duration;

impl<E: Endpoint> Protocol<E> {
    /// Lets `elapsed` pass, and reports each PE that has been silent for too long. It also pings
    /// the watched PEs, so that one is missed though nobody addresses it.
    pub fn pass_time(&mut self, elapsed: Duration) {
        let limit = self.config.peer_timeout;
        self.since_ping += elapsed;
        if self.since_ping >= limit / 4 {
            self.since_ping = Duration::ZERO;
            (self.config.watched.iter()).for_each(|&pe| self.links.to(pe).ping = true);
        }
        self.links.each_active(|pe, link| {
            link.silence = match link.is_expecting() {
                true => link.silence + elapsed,
                false => Duration::ZERO,
            };
            if link.silence > limit {
                self.events.list.push(Event::Silent { pe });
            }
        });
    }

    /// Asks for all acknowledgements that are missing, and says whether it [is drained](Self::is_drained).
    pub fn drain(&mut self) -> bool {
        self.send_all();
        let unasked = self
            .links
            .all()
            .filter(|(_, link)| link.has_unasked_frames());
        for pe in unasked.map(|(pe, _)| pe).collect::<Vec<_>>() {
            self.links.to(pe).ping = true;
        }
        self.is_drained()
    }

    /// Whether everything that this PE has started has arrived, control messages included.
    pub fn is_drained(&self) -> bool {
        self.rings.iter().all(|ring| ring.reader().is_none())
            && self
                .links
                .all()
                .all(|(_, link)| link.outstanding().next().is_none())
            && self.sends.is_empty()
            && self.receives.is_empty()
            && self.links.active().all(|link| link.parts == 0)
    }
}
