//! Notes between the PEs of one host. Sending never blocks: a note that finds the inbox full
//! waits here, in order, for the next poll.

pub(crate) mod cross_memory;
mod inbox;

pub(crate) use inbox::Inbox;

use super::Topology;
use super::net::command::push_bytes;
use super::tagged::RequestHandle;
use crate::heap::{Offset, raw};
use crate::job::Pe;
use std::collections::{BTreeMap, VecDeque};

const RING_WORDS: usize = 16 << 10;

#[inline]
pub(crate) fn inbox_of(topology: &Topology, pe: Pe) -> Inbox<'static> {
    let start = topology
        .peer(pe)
        .address(Offset(topology.segment.layout.inbox.start))
        .expect("the PE is near");
    // SAFETY: the inbox's region is larger than this, and stays mapped for good.
    Inbox::new(unsafe { raw::words(start.as_ptr(), inbox::CONTROL + RING_WORDS) })
}

type Unsent = (Vec<u64>, Option<RequestHandle>);

pub(crate) struct Mail {
    topology: &'static Topology,
    own: Inbox<'static>,
    backlog: BTreeMap<Pe, VecDeque<Unsent>>,
    /// The note that is being written, kept for its capacity.
    draft: Vec<u64>,
}

impl Mail {
    pub fn new(topology: &'static Topology) -> Self {
        Self {
            topology,
            own: inbox_of(topology, topology.me),
            backlog: BTreeMap::new(),
            draft: Vec::new(),
        }
    }

    /// # Safety
    /// `body` is readable.
    pub unsafe fn send(
        &mut self,
        to: Pe,
        head: &[u64],
        body: *const [u8],
        then: Option<RequestHandle>,
    ) {
        self.draft.clear();
        self.draft.extend_from_slice(head);
        // SAFETY: the caller vouches for `body`.
        unsafe { push_bytes(&mut self.draft, body.cast(), body.len()) };
        if self.try_send(to, &self.draft, &[]) {
            then.into_iter().for_each(RequestHandle::give);
        } else {
            self.backlog
                .entry(to)
                .or_default()
                .push_back((self.draft.clone(), then));
        }
    }

    /// Says whether the note has left; it never passes one that waits.
    #[inline(always)]
    pub fn try_send(&self, to: Pe, head: &[u64], body: &[u8]) -> bool {
        !(self.has_backlog() && self.backlog.contains_key(&to))
            && inbox_of(self.topology, to).push(self.topology.me.0, head, body)
    }

    #[inline]
    pub fn has_backlog(&self) -> bool {
        !self.backlog.is_empty()
    }

    /// Says whether any note left.
    pub fn send_backlog(&mut self) -> bool {
        if !self.has_backlog() {
            return false;
        }
        let mut sent = false;
        self.backlog.retain(|&to, notes| {
            let inbox = inbox_of(self.topology, to);
            while let Some((_, then)) =
                notes.pop_front_if(|(note, _)| inbox.push(self.topology.me.0, note, &[]))
            {
                then.into_iter().for_each(RequestHandle::give);
                sent = true;
            }
            !notes.is_empty()
        });
        sent
    }

    #[inline(always)]
    pub fn receive(&mut self, note: &mut Vec<u64>) -> Option<Pe> {
        self.own.pop(note).map(Pe)
    }
}
