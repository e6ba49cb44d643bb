//! The state behind the transport's one lock, and what a poll does with it.

use super::settling::Settling;
use crate::job::{self, Pe};
use crate::transport::base::stage::AtomicStage;
use crate::transport::base::topology::Topology;
use crate::transport::net::event::{Event, Events};
use crate::transport::shm::port::Port;
use crate::transport::tagged::control::Part;
use crate::transport::tagged::matcher::Matcher;
use crate::transport::tagged::request::RequestHandle;
use crate::transport::tagged::router::{Network, Router};
use std::time::Duration;

pub(crate) struct Engine {
    pub matcher: Matcher,
    pub router: Router,
    pub settling: Settling,
    /// The network's events while they are handled, kept for their capacity.
    events: Events,
    /// The control message that is being read from the inbox, kept for its capacity.
    pub incoming: Vec<u64>,
}

impl Engine {
    pub fn new(topology: &'static Topology, network: Option<Network>) -> Self {
        Self {
            matcher: Matcher::new(topology.peers.len()),
            router: Router {
                topology,
                port: Port::new(topology),
                network,
            },
            settling: Settling::default(),
            events: Events::default(),
            incoming: Vec::new(),
        }
    }

    #[inline]
    pub fn network(&mut self) -> &mut Network {
        self.router.network()
    }

    /// Sends what is buffered and handles what has arrived. Says whether anything had.
    pub fn poll(&mut self) -> bool {
        /// A flood must not keep the caller from seeing that its own wait is over.
        const MESSAGES_PER_POLL: usize = 64;
        let complete = |then: Option<_>| then.into_iter().for_each(RequestHandle::complete);
        let mut busy = self.router.port.send_backlog(complete);
        for _ in 0..MESSAGES_PER_POLL {
            let Some(source) = self.router.port.receive(&mut self.incoming) else {
                break;
            };
            self.matcher.read(&mut self.router, source, &self.incoming);
            busy = true;
            // The other end is waiting to share in the copy, or for its result.
            if !self.matcher.rendezvous.copies.is_empty() {
                break;
            }
        }
        if let Some(network) = &mut self.router.network {
            network.flush();
            busy |= network.poll();
        }
        busy
    }

    /// Hands the network's events to those who wait for them.
    #[inline]
    pub fn follow_up(&mut self, stage: &AtomicStage) {
        if self.router.network.is_some() {
            self.follow_network(stage);
        }
    }

    fn follow_network(&mut self, stage: &AtomicStage) {
        loop {
            let (matcher, router) = (&mut self.matcher, &mut self.router);
            self.settling.resolve(router.network());
            if !router.network().take_events(&mut self.events) {
                break;
            }
            for event in &self.events.list {
                match *event {
                    Event::Control { source, ref words } => {
                        matcher.read(router, source, &self.events.words[words.clone()]);
                    }
                    Event::ReadyToReceive { id, ref part, tag } => {
                        let part = Part {
                            receive: id,
                            start: part.start,
                            len: part.len(),
                            via: tag,
                        };
                        matcher.rendezvous.clear_to_send(router, part);
                    }
                    Event::Sent { id, len } => {
                        (matcher.rendezvous.count_sent(id, len).into_iter())
                            .for_each(RequestHandle::complete);
                    }
                    Event::Received { id, len } => drop(matcher.rendezvous.count_received(id, len)),
                    Event::Lost { .. } if stage.get().expects_disconnections() => {}
                    Event::Lost { pe, ref cause } => lost(router, pe, cause),
                    Event::Silent { pe } => silent(router, pe),
                }
            }
        }
    }
}

#[cold]
fn lost(router: &mut Router, pe: Pe, cause: &str) -> ! {
    // If that PE has died, its launcher ends this one meanwhile and names the real cause.
    job::report_if_out_of_descriptors();
    std::thread::sleep(Duration::from_secs(1));
    let who = router.topology.name(pe);
    job::fatal(format_args!(
        "lost {who} over {}: {cause}",
        router.network().endpoint().name
    ))
}

#[cold]
fn silent(router: &mut Router, pe: Pe) -> ! {
    let topology = router.topology;
    job::fatal(format_args!(
        "{} has not answered {} for {} s over {}; it is dead, or one of the two is cut off (if it \
         is only slow, raise SYMHEAP_PEER_TIMEOUT)",
        topology.name(pe),
        topology.name(topology.me),
        topology.settings.peer_timeout.as_secs_f64(),
        router.network().endpoint().name
    ))
}
