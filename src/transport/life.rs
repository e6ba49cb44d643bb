//! Starts the transport, and moves it through its [stages](Stage) to the end.
//!
//! Other threads may be anywhere in the library meanwhile. Three rules keep that safe:
//!
//! 1. Work that lends memory checks the stage under the engine's lock, before it lends anything.
//! 2. The endpoint is closed only when nothing is in flight on any PE. Otherwise it is left open
//!    and never polled again.
//! 3. A thread whose operation can no longer end does not return from its wait, and cannot unwind
//!    past its completion.

use super::base::peer::Peer;
use super::base::stage::Stage;
use super::base::topology::Topology;
use super::fabric::endpoint::Endpoint;
use super::fabric::ofi::{Fabric, Provider};
use super::net::config::Config;
use super::progress::thread;
use super::progress::transport::{self, Transport, is_networked};
use super::rma::nic;
use super::tagged::router::Network;
use super::wait::{self, On, Wait};
use crate::config::RmaPath;
use crate::error::{Result, error};
use crate::heap::atomic::{Datatype, Op};
use crate::job;
use std::mem::ManuallyDrop;

/// Starts the process's transport, with a network if there is a provider. Every PE calls it.
pub(crate) fn start(topology: &'static Topology, provider: Option<Provider>) -> Result<()> {
    let network = provider.map(|provider| connect(topology, provider));
    let transport = Transport::install(topology, network.transpose()?);
    if is_networked() && !topology.settings.manual_progress {
        thread::start(transport)?;
    }
    Ok(())
}

fn connect(topology: &'static Topology, provider: Provider) -> Result<Network> {
    let (settings, segment) = (&topology.settings, &topology.segment);
    let (fabric, secret) = Fabric::connect(topology, provider)?;
    if settings.native_atomics {
        nic::learn(&fabric.name, |kind| fabric.atomic_count(kind));
        if !nic::supports(Op::Sum, Datatype::U64) {
            return Err(error!(
                Fabric,
                "SYMHEAP_ATOMICS is `nic`, but {} has no atomic operations; unset it, or set SYMHEAP_PROVIDER to another provider",
                fabric.name
            ));
        }
    }
    let (me, n_pes, capabilities) = (topology.me, topology.peers.len(), fabric.capabilities());
    let config = Config {
        peer_timeout: settings.peer_timeout,
        watched: topology.watched(),
        by_nic: settings
            .rma_path
            .map_or(capabilities.hardware_rma, |path| path == RmaPath::Nic),
        registered: segment.layout.registered_len(),
        ..Config::new(me, n_pes, secret, capabilities, settings.native_atomics)
    };
    // An endpoint that is left open may use its buffers for as long as the process lives.
    let buffers = ManuallyDrop::new(segment.pool.take(Network::buffer_bytes(&config))?);
    let memory = (segment.mapping.region(), segment.layout.symmetric_len());
    Ok(Network::new(fabric, config, memory, buffers.region()))
}

/// The provider and domains that this PE has opened, if any.
pub fn fabric_name() -> Option<String> {
    is_networked()
        .then(|| transport::get().with_engine(|engine| engine.network().endpoint().name.clone()))
}

impl Transport {
    /// Another thread may have closed the PE meanwhile, by exiting with a failure. That is final.
    fn enter(&self, stage: Stage) {
        self.with_engine(|engine| {
            if !self.stage.has_reached(Stage::Closed) {
                self.stage.set(stage);
            }
            engine.matcher.rendezvous.is_closing = self.is_closed();
        });
        if self.is_closed() {
            self.topology.peers.iter().for_each(Peer::close);
        }
    }

    /// Waits until all that this PE has started has arrived, and then in `stage` until that holds
    /// for every PE. Every PE has passed finalisation's barrier, or is in it.
    fn drain_all(&'static self, stage: Stage) -> Result<()> {
        if is_networked() {
            let describe = || "its last transfers, at finalisation".into();
            wait::until(Wait::new(On::Network, &describe), || {
                self.with_engine(|engine| engine.router.network.as_mut().is_none_or(Network::drain))
            });
        }
        self.enter(stage);
        if self.stage.has_reached(Stage::Closed) {
            self.give_way_to_exit();
        }
        if is_networked() {
            thread::start(self)?;
            job::allgather(&[0])?;
        }
        Ok(())
    }

    /// Follows finalisation's barrier if the program may start again. From here on no PE needs
    /// another, so each may end in any way. Collective.
    #[cfg(feature = "bridge")]
    pub fn suspend(&'static self) -> Result<()> {
        self.drain_all(Stage::Suspended)?;
        if self.topology.settings.manual_progress {
            thread::stop();
        }
        Ok(())
    }

    pub fn is_suspended(&self) -> bool {
        self.stage.get() == Stage::Suspended
    }

    pub fn resume(&self) {
        self.enter(Stage::Running);
    }

    /// Follows finalisation's barrier, and is then collective; or follows a suspension.
    pub fn close(&'static self) -> Result<()> {
        #[cfg(any(feature = "serde", feature = "cuda"))]
        super::server::close(self);
        if !self.is_suspended() {
            self.enter(Stage::Draining);
            self.drain_all(Stage::Leaving)?;
        }
        // A send may still wait for the provider's own acknowledgement, and a thread that had just
        // passed the check may have submitted one more command.
        let is_idle = |network: &ManuallyDrop<Network>| network.is_drained();
        drop(self.stop().filter(is_idle).map(ManuallyDrop::into_inner));
        Ok(())
    }

    /// Stops using the network, for a process that is exiting with a failure. libfabric's
    /// destructors must not run while a thread is inside it.
    pub fn abandon(&self) {
        // If a signal handler is exiting from inside the engine, no other thread can get in.
        if !self.is_in_engine() {
            self.stop();
        }
    }

    /// Takes the network out of the engine, with its endpoint still open.
    fn stop(&self) -> Option<ManuallyDrop<Network>> {
        thread::stop();
        self.enter(Stage::Closed);
        self.with_engine(|engine| engine.router.network.take().map(ManuallyDrop::new))
    }
}
