//! This PE's end of the control messages within its host. Sending never blocks: a message that
//! finds the inbox full waits here, in order, for the next poll.

use super::inbox::{self, Inbox};
use crate::heap::{Offset, Source};
use crate::job::Pe;
use crate::transport::base::doorbell::Doorbell;
use crate::transport::base::topology::Topology;
use std::collections::{BTreeMap, VecDeque};

const RING_WORDS: usize = 16 << 10;

/// The inbox of a same-host PE.
pub(crate) fn inbox_of(topology: &Topology, pe: Pe) -> Option<Inbox<'static>> {
    let start = Offset(topology.segment.layout.inbox.start);
    let region = (topology.peer(pe)).region(start, 8 * (inbox::CONTROL + RING_WORDS))?;
    Some(Inbox::new(region.words()))
}

/// A `T` goes with each message that has to wait, and comes back when that has left.
pub(crate) struct Port<T> {
    me: Pe,
    own: Inbox<'static>,
    /// By world rank.
    inboxes: Box<[Option<Inbox<'static>>]>,
    doorbell: Doorbell,
    backlog: BTreeMap<Pe, VecDeque<(Vec<u64>, T)>>,
    /// The message that is being written, kept for its capacity.
    draft: Vec<u64>,
}

impl<T> Port<T> {
    pub fn new(topology: &Topology) -> Self {
        let pes = topology.peers.iter().map(|peer| peer.pe());
        Self {
            me: topology.me,
            own: inbox_of(topology, topology.me).expect("a PE maps its own memory"),
            inboxes: pes.map(|pe| inbox_of(topology, pe)).collect(),
            doorbell: topology.own_doorbell(),
            backlog: BTreeMap::new(),
            draft: Vec::new(),
        }
    }

    /// Sends words and then bytes. It returns `token` if they have left already.
    pub fn send(&mut self, to: Pe, head: &[u64], body: Source, token: T) -> Option<T> {
        self.draft.clear();
        self.draft.extend_from_slice(head);
        body.append_to(&mut self.draft);
        if self.try_send(to, &self.draft, &[]) {
            return Some(token);
        }
        let waiting = self.backlog.entry(to).or_default();
        waiting.push_back((self.draft.clone(), token));
        None
    }

    /// Says whether the message has left; it never passes one that waits.
    #[inline(always)]
    pub fn try_send(&self, to: Pe, head: &[u64], body: &[u8]) -> bool {
        !(self.has_backlog() && self.backlog.contains_key(&to)) && self.push(to, head, body)
    }

    /// Whether `len` bytes would leave at once, and leave a quarter of the inbox to others.
    pub fn has_ample_room(&self, to: Pe, len: usize) -> bool {
        !self.has_backlog() && self.inbox(to).words_in_use() + len / 8 <= RING_WORDS / 4 * 3
    }

    #[inline(always)]
    fn inbox(&self, pe: Pe) -> &Inbox<'static> {
        (self.inboxes[pe.index()].as_ref()).expect("the PE is on this host")
    }

    #[inline(always)]
    fn push(&self, to: Pe, head: &[u64], body: &[u8]) -> bool {
        let pushed = self.inbox(to).push(self.me.0, head, body);
        self.doorbell.ring();
        pushed
    }

    #[inline]
    pub fn has_backlog(&self) -> bool {
        !self.backlog.is_empty()
    }

    /// Passes the token of each message that leaves to `left`, and says whether any did.
    pub fn send_backlog(&mut self, mut left: impl FnMut(T)) -> bool {
        if !self.has_backlog() {
            return false;
        }
        let (mut backlog, mut sent) = (std::mem::take(&mut self.backlog), false);
        backlog.retain(|&to, waiting| {
            while let Some((_, token)) =
                waiting.pop_front_if(|(words, _)| self.push(to, words, &[]))
            {
                left(token);
                sent = true;
            }
            !waiting.is_empty()
        });
        self.backlog = backlog;
        sent
    }

    /// Moves the oldest message into `words`, and returns its source.
    #[inline(always)]
    pub fn receive(&mut self, words: &mut Vec<u64>) -> Option<Pe> {
        self.own.pop(words).map(Pe)
    }
}
