//! What the protocol keeps.

use crate::heap::Region;
use crate::job::Pe;
use crate::transport::base::loan::Loan;
use crate::transport::fabric::endpoint::{Endpoint, Finished};
use crate::transport::net::command::Target;
use crate::transport::net::config::Config;
use crate::transport::net::event::Events;
use crate::transport::net::link::Links;
use crate::transport::net::ring::Ring;
use crate::transport::net::slots::{self, Slots};
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

/// What a unit of work counts for in a queue, beside its commands.
pub(super) const UNIT_COST: usize = 256;

/// Part of a long message that the receiver has asked for.
pub(super) struct LongSend {
    pub pe: Pe,
    pub id: u64,
    pub bytes: Loan<false>,
    pub tag: u64,
}

/// The parts of a long message for which no receive is posted yet.
pub(super) struct LongReceive {
    pub pe: Pe,
    pub id: u64,
    pub room: Loan,
    /// Where `room` starts in the message.
    pub start: usize,
}

pub(crate) struct Protocol<E> {
    pub(super) config: Config,
    pub(super) slots: Slots<E>,
    /// The memory to which other PEs' commands apply.
    pub(super) target: Target<'static>,
    pub(super) rings: Vec<Arc<Ring>>,
    pub(super) links: Links,
    /// Long messages that wait for a slot.
    pub(super) sends: VecDeque<LongSend>,
    pub(super) receives: VecDeque<LongReceive>,
    /// The bytes in all links' queues.
    pub(super) queued: usize,
    /// The serial of the next unit.
    pub(super) serial: u64,
    /// The serial that the last ticket was given.
    pub(super) ticketed: u64,
    /// Fences so far.
    pub(super) fences: u64,
    /// Pieces so far, which picks the next one's rail and tag.
    pub(super) pieces: u64,
    /// The time since the watched PEs were last asked for a sign of life.
    pub(super) since_ping: Duration,
    pub(super) events: Events,
    /// Finished operations while they are handled, and emptied bodies, both kept for their capacity.
    pub(super) finished: Vec<Finished>,
    pub(super) spare: Vec<Vec<u64>>,
}

impl<E: Endpoint> Protocol<E> {
    /// The length of the `buffers` that [`new`](Self::new) needs.
    pub fn buffer_bytes(config: &Config) -> usize {
        slots::buffer_bytes(config)
    }

    /// `memory` is this PE's part of the segment, of which others may change the first `writable`
    /// bytes. `buffers` is registered, aligned to a word, and the protocol's alone.
    pub fn new(
        endpoint: E,
        config: Config,
        (memory, writable): (Region<'static>, usize),
        buffers: Region<'static>,
    ) -> Self {
        let mut protocol = Self {
            slots: Slots::new(endpoint, &config, buffers),
            target: Target {
                memory,
                writable,
                reply_limit: config.frame_words,
            },
            rings: Vec::new(),
            links: Links::new(config.n_pes),
            sends: VecDeque::new(),
            receives: VecDeque::new(),
            queued: 0,
            serial: 0,
            ticketed: 0,
            fences: 0,
            pieces: 0,
            since_ping: Duration::ZERO,
            events: Events::default(),
            finished: Vec::new(),
            spare: Vec::new(),
            config,
        };
        protocol.post_frame_buffers();
        protocol
    }

    pub fn endpoint(&mut self) -> &mut E {
        &mut self.slots.endpoint
    }

    #[cfg(test)]
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The most frames that this PE holds for any one other: those that came early, and replies.
    #[cfg(test)]
    pub fn most_frames_held(&self) -> usize {
        let held = self
            .links
            .all()
            .map(|(_, link)| link.early.len() + link.replies.len());
        held.max().unwrap_or(0)
    }

    /// Whether threads may queue more work.
    #[inline]
    pub fn has_room(&self) -> bool {
        self.queued < self.config.queue_limit
    }

    /// Swaps the events so far into `events`, and says whether there are any.
    #[inline]
    pub fn take_events(&mut self, events: &mut Events) -> bool {
        if self.events.list.is_empty() {
            return false;
        }
        events.list.clear();
        events.words.clear();
        std::mem::swap(&mut self.events, events);
        true
    }

    pub(super) fn post_frame_buffers(&mut self) {
        let posted = self.slots.post_frame_buffers(self.config.me);
        self.events.check(self.config.me, posted);
    }

    /// Keeps an emptied body for the next frame or reply.
    pub(super) fn recycle(&mut self, mut words: Vec<u64>) {
        if self.spare.len() < 32 {
            words.clear();
            self.spare.push(words);
        }
    }
}
