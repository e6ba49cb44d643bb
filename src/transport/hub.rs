//! The state behind the transport's one lock: notes within the host, the network, and matching.

use super::completion::Settling;
use super::message::{Notice, Office, Relays};
use super::ofi::{Engine, Event, Events};
use super::{Site, shm};
use crate::job::{self, Pe};

pub(super) struct Hub {
    pub office: Office,
    pub wires: Wires,
    pub settling: Settling,
    pub relays: Relays,
    /// The engine's events while they are handled, kept for their capacity.
    events: Events,
    /// The note that is being read from the inbox, kept for its capacity.
    pub note: Vec<u64>,
}

/// The two ways to another PE.
pub(super) struct Wires {
    pub site: &'static Site,
    pub mail: shm::Mail,
    engine: Option<Engine>,
}

// SAFETY: the raw pointers inside lead to buffers and requests that their owners have lent to
// whichever thread holds the hub, and libfabric allows any thread in if only one is in at a time.
unsafe impl Send for Hub {}

impl Wires {
    pub fn engine(&mut self) -> &mut Engine {
        self.engine
            .as_mut()
            .unwrap_or_else(|| job::fatal("symheap was used after it was finalised"))
    }

    /// Sends words and then bytes to a PE's office, in order with this PE's other notes, and gives
    /// `then` once they no longer depend on this thread.
    ///
    /// # Safety
    /// `body` is readable.
    pub unsafe fn send(&mut self, to: Pe, head: &[u64], body: *const [u8], then: Option<Notice>) {
        // SAFETY: the caller vouches for `body`.
        unsafe {
            if self.site.peer(to).is_near() {
                self.mail.send(to, head, body, then);
            } else {
                self.engine().note(to, head, body);
                then.into_iter().for_each(Notice::give);
            }
        }
    }

    /// Sends a note that has no bytes.
    pub fn tell(&mut self, to: Pe, head: &[u64], then: Option<Notice>) {
        // SAFETY: the body is empty.
        unsafe { self.send(to, head, &[], then) }
    }
}

impl Hub {
    pub fn new(site: &'static Site, engine: Option<Engine>) -> Self {
        Self {
            office: Office::new(site),
            wires: Wires {
                site,
                mail: shm::Mail::new(site),
                engine,
            },
            settling: Settling::default(),
            relays: Relays::default(),
            events: Events::default(),
            note: Vec::new(),
        }
    }

    pub fn engine(&mut self) -> &mut Engine {
        self.wires.engine()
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
            self.office.read(&mut self.wires, source, &self.note);
            busy = true;
        }
        if let Some(engine) = &mut self.wires.engine {
            engine.flush();
            busy |= engine.poll();
            self.follow_up();
        }
        busy
    }

    /// Hands the engine's events to those who wait for them.
    #[inline]
    pub fn follow_up(&mut self) {
        if self.wires.engine.is_some() {
            self.follow_network();
        }
    }

    fn follow_network(&mut self) {
        loop {
            self.relays.advance(&mut self.office, &mut self.wires);
            let engine = self.wires.engine();
            self.settling.resolve(engine);
            if !engine.take_events(&mut self.events) {
                break;
            }
            for event in &self.events.list {
                let (office, wires) = (&mut self.office, &mut self.wires);
                match *event {
                    Event::Note { source, start, end } => {
                        office.read(wires, source, &self.events.words[start..end])
                    }
                    Event::Expecting {
                        id,
                        start,
                        len,
                        tag,
                    } => office.pull(wires, id, start, len, tag),
                    Event::Moved { id, len } => office.moved(id, len),
                }
            }
        }
    }

    pub fn announce_finish(&mut self) {
        self.office.announce_finish(&mut self.wires);
    }

    pub fn close(&mut self) {
        self.wires.engine = None;
    }
}
