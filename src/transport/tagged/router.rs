//! The two ways on which control messages reach another PE.

use super::request::RequestHandle;
use crate::heap::Source;
use crate::job::{self, Pe};
use crate::transport::base::topology::Topology;
use crate::transport::fabric::ofi::Fabric;
use crate::transport::net::protocol::Protocol;
use crate::transport::shm::port::Port;

pub(crate) type Network = Protocol<Fabric>;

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
