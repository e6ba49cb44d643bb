//! Fence, quiet and flush.

use super::submit::with_network;
use crate::heap::table::Entry;
use crate::trace::{self, Event};
use crate::transport::base::completion::Completion;
use crate::transport::base::context::Contexts;
use crate::transport::base::fences;
use crate::transport::base::peer::Peer;
use crate::transport::progress::transport::{self, Transport, is_networked};
use crate::transport::tagged::router::Network;

/// Completes these contexts' operations, and is a full memory fence.
#[inline(always)]
#[track_caller]
pub(crate) fn quiet(contexts: Contexts) {
    quiet_network(contexts);
    fences::after_quiet();
}

/// The part of [`quiet`] that waits.
#[inline(always)]
#[track_caller]
pub(crate) fn quiet_network(contexts: Contexts) {
    if is_networked() {
        settle(contexts);
    }
}

#[inline(never)]
#[track_caller]
fn settle(contexts: Contexts) {
    let (event, done) = (Event::transfer("quiet", None, 0), Completion::default());
    let _span = trace::begin(|| event);
    transport::get().with_open_engine(|engine| {
        let ticket = engine.network().ticket(contexts);
        if !engine.network().is_complete(ticket) {
            // SAFETY: `done` stays here until the wait has ended.
            let handle = unsafe { Completion::handle(Some(&done)) };
            engine.settling.quiets.push((ticket, handle));
        }
    });
    done.wait("quiet");
}

/// Orders the writes that came before ahead of those that follow, for each destination.
#[inline(always)]
pub(crate) fn fence() {
    fences::between_writes();
    if is_networked() {
        with_network(Network::fence);
    }
}

/// Sends what is buffered for a PE, because it is probably waiting for it.
#[inline(always)]
pub(crate) fn flush_to(peer: &Peer) {
    if !peer.is_same_host() {
        with_network(|network| network.flush_to(peer.pe()));
    }
}

impl Transport {
    /// Clears an entry of the allocation table once all of this PE's operations so far are complete.
    /// It waits for no other PE.
    pub fn clear_when_quiet(&self, entry: Entry<'static>, id: u64) {
        if !is_networked() {
            return entry.clear(id);
        }
        self.with_engine(|engine| {
            if !self.is_closed() {
                let ticket = engine.network().ticket(Contexts::ALL);
                engine.settling.drops.push_back((ticket, entry, id));
            }
        });
    }
}
