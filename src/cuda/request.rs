//! What a PE asks of the server of one whose device memory it does not map.

use crate::transport::server::{self, Ticket};
use crate::transport::{Peer, flush};
use bytemuck::{Pod, Zeroable};

/// The tag of the handler that answers.
pub(super) const TAG: u64 = 1 << 48;

/// Blocks come as messages, to be stored at the offset.
pub(super) const PUT: u64 = 0;
/// Blocks from the offset go back as messages.
pub(super) const GET: u64 = 1;
/// These two update the word at the offset with `value`.
pub(super) const SET: u64 = 2;
pub(super) const ADD: u64 = 3;
/// The reply has the keys to the chunk at the offset, or is empty if the NIC cannot reach it.
pub(super) const KEYS: u64 = 4;

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Request {
    pub kind: u64,
    pub offset: usize,
    pub stride: isize,
    pub block: usize,
    pub count: usize,
    pub value: u64,
}

impl Request {
    /// The tag of the messages with a transfer's blocks. Each of two PEs numbers its own tickets.
    pub fn data_tag(self, ticket: u64) -> u64 {
        ticket << 1 | u64::from(self.kind == GET)
    }

    /// Sends the request, runs `meanwhile` with its data's tag, and returns the reply.
    pub fn ask(self, peer: &Peer, meanwhile: impl FnOnce(u64)) -> Vec<u8> {
        let (pe, ticket) = (peer.pe(), Ticket::new(peer.pe()));
        server::send(
            pe,
            TAG,
            ticket.number(),
            &mut bytemuck::bytes_of(&self).into(),
        );
        meanwhile(self.data_tag(ticket.number()));
        flush();
        ticket.redeem(&|| format!("{pe} to serve its device memory"))
    }
}
