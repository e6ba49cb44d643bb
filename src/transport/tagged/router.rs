//! The two ways on which control messages reach another PE.

use super::request::RequestHandle;
use crate::heap::Source;
use crate::job::{self, Pe};
use crate::transport::base::topology::Topology;
use crate::transport::fabric::ofi::Fabric;
use crate::transport::net::protocol::Protocol;
use crate::transport::shm::port::Port;

pub(crate) type Network = Protocol<Fabric>;

/// The most bytes that a control message can always carry, on either way.
pub(super) const EAGER: usize = 8 << 10;
/// Up to here, two copies through an inbox cost less than a rendezvous.
const LONGEST_IN_INBOX: usize = 64 << 10;

pub(crate) struct Router {
    pub topology: &'static Topology,
    pub port: Port<Option<RequestHandle>>,
    /// `None` in a job that needs none, and once it is closed.
    pub network: Option<Network>,
}

impl Router {
    #[inline]
    pub fn network(&mut self) -> &mut Network {
        let closed = || job::fatal("symheap was used after it was finalised");
        self.network.as_mut().unwrap_or_else(closed)
    }

    /// Whether a message of this length should travel with its envelope now. A medium one must not
    /// wait for room in an inbox, since its receiver could fetch it without the sender's help.
    #[inline]
    pub fn can_carry(&mut self, to: Pe, len: usize) -> bool {
        len <= EAGER
            || match self.topology.peer(to).is_same_host() {
                true => len <= LONGEST_IN_INBOX && self.port.has_ample_room(to, len),
                false => len <= self.network().longest_payload(),
            }
    }

    /// Sends words and then bytes to a PE's matcher, in order with this PE's other control
    /// messages. It completes `then` once they no longer depend on this PE's program.
    pub fn send(&mut self, to: Pe, head: &[u64], body: Source, mut then: Option<RequestHandle>) {
        if self.topology.peer(to).is_same_host() {
            then = self.port.send(to, head, body, then).flatten();
        } else {
            self.network().send_control(to, head, body);
        }
        then.into_iter().for_each(RequestHandle::complete);
    }
}
