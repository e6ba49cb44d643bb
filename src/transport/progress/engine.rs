//! The state behind the transport's one lock: notes within the host, the network, and matching.

use super::schedule::Schedules;
use crate::job::{self, Pe};
use crate::transport::net::{Event, Events, Protocol};
use crate::transport::rma::ordering::Settling;
use crate::transport::tagged::{Matcher, RequestHandle};
use crate::transport::{Topology, shm};

pub(crate) struct Engine {
    pub matcher: Matcher,
    pub wires: Wires,
    pub settling: Settling,
    pub schedules: Schedules,
    /// The protocol's events while they are handled, kept for their capacity.
    events: Events,
    /// The note that is being read from the inbox, kept for its capacity.
    pub note: Vec<u64>,
}

/// The two ways to another PE.
pub(crate) struct Wires {
    pub topology: &'static Topology,
    pub mail: shm::Mail,
    protocol: Option<Protocol>,
}

// SAFETY: the raw pointers inside lead to buffers and requests that their owners have lent to
// whichever thread holds the engine, and libfabric allows any thread in if only one is in at a time.
unsafe impl Send for Engine {}

impl Wires {
    pub fn protocol(&mut self) -> &mut Protocol {
        self.protocol
            .as_mut()
            .unwrap_or_else(|| job::fatal("symheap was used after it was finalised"))
    }

    /// Sends words and then bytes to a PE's matcher, in order with this PE's other notes, and gives
    /// `then` once they no longer depend on this thread.
    ///
    /// # Safety
    /// `body` is readable.
    pub unsafe fn send(
        &mut self,
        to: Pe,
        head: &[u64],
        body: *const [u8],
        then: Option<RequestHandle>,
    ) {
        // SAFETY: the caller vouches for `body`.
        unsafe {
            if self.topology.peer(to).is_same_host() {
                self.mail.send(to, head, body, then);
            } else {
                self.protocol().note(to, head, body);
                then.into_iter().for_each(RequestHandle::give);
            }
        }
    }

    /// Sends a note that has no bytes.
    pub fn tell(&mut self, to: Pe, head: &[u64], then: Option<RequestHandle>) {
        // SAFETY: the body is empty.
        unsafe { self.send(to, head, &[], then) }
    }
}

impl Engine {
    pub fn new(topology: &'static Topology, protocol: Option<Protocol>) -> Self {
        Self {
            matcher: Matcher::new(topology),
            wires: Wires {
                topology,
                mail: shm::Mail::new(topology),
                protocol,
            },
            settling: Settling::default(),
            schedules: Schedules::default(),
            events: Events::default(),
            note: Vec::new(),
        }
    }

    pub fn protocol(&mut self) -> &mut Protocol {
        self.wires.protocol()
    }

    #[inline]
    pub fn has_backlog(&self) -> bool {
        self.wires.mail.has_backlog()
    }

    pub fn poll(&mut self) -> bool {
        /// A flood must not keep the caller from seeing that its own wait is over.
        const NOTES_PER_POLL: usize = 64;
        let mut busy = self.wires.mail.send_backlog();
        for _ in 0..NOTES_PER_POLL {
            let Some(source) = self.wires.mail.receive(&mut self.note) else {
                break;
            };
            self.matcher.read(&mut self.wires, source, &self.note);
            busy = true;
        }
        if let Some(protocol) = &mut self.wires.protocol {
            protocol.flush();
            busy |= protocol.poll();
            self.follow_up();
        }
        busy
    }

    /// Hands the protocol's events to those who wait for them.
    #[inline]
    pub fn follow_up(&mut self) {
        if self.wires.protocol.is_some() {
            self.follow_network();
        }
    }

    fn follow_network(&mut self) {
        loop {
            self.schedules.advance(&mut self.matcher, &mut self.wires);
            let protocol = self.wires.protocol();
            self.settling.resolve(protocol);
            if !protocol.take_events(&mut self.events) {
                break;
            }
            for event in &self.events.list {
                let (matcher, wires) = (&mut self.matcher, &mut self.wires);
                match *event {
                    Event::Note { source, start, end } => {
                        matcher.read(wires, source, &self.events.words[start..end])
                    }
                    Event::Expecting {
                        id,
                        start,
                        len,
                        tag,
                    } => matcher.pull(wires, id, start, len, tag),
                    Event::Moved { id, len } => matcher.moved(id, len),
                }
            }
        }
    }

    pub fn announce_finish(&mut self) {
        self.matcher.announce_finish(&mut self.wires);
    }

    pub fn close(&mut self) {
        self.wires.protocol = None;
    }
}
