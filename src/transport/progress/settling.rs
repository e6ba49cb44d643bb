//! What waits for earlier operations to complete.

use crate::heap::table::Entry;
use crate::transport::base::completion::CompletionHandle;
use crate::transport::net::protocol::Ticket;
use crate::transport::tagged::router::Network;
use std::collections::VecDeque;

#[derive(Default)]
pub(crate) struct Settling {
    pub quiets: Vec<(Ticket, CompletionHandle)>,
    /// Entries of the allocation table to clear, with the id to find there; oldest first.
    pub drops: VecDeque<(Ticket, Entry<'static>, u64)>,
}

impl Settling {
    #[inline]
    pub fn resolve(&mut self, network: &Network) {
        // Drops come first, so that a quiet that returns has seen to those made before it.
        while let Some((_, entry, id)) = self.drops.pop_front_if(|drop| network.is_complete(drop.0))
        {
            entry.clear(id);
        }
        if !self.quiets.is_empty() {
            let ended = self
                .quiets
                .extract_if(.., |quiet| network.is_complete(quiet.0));
            ended.for_each(|(_, done)| done.signal());
        }
    }
}
