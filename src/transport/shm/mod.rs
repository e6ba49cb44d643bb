//! Notes between the PEs of one host. Sending never blocks: a note that finds the inbox full
//! waits here, in order, for the next poll.

mod inbox;

pub(super) use inbox::Inbox;

use super::Site;
use super::message::Notice;
use super::ofi::command::push_bytes;
use crate::heap::{Offset, raw};
use crate::job::Pe;
use std::collections::{BTreeMap, VecDeque};

const RING_WORDS: usize = 16 << 10;

#[inline]
pub(super) fn inbox_of(site: &Site, pe: Pe) -> Inbox<'static> {
    let start = site
        .peer(pe)
        .address(Offset(site.layout.inbox.start))
        .expect("the PE is near");
    // SAFETY: the inbox's region is larger than this, and stays mapped for good.
    Inbox::new(unsafe { raw::words(start.as_ptr(), inbox::CONTROL + RING_WORDS) })
}

type Unsent = (Vec<u64>, Option<Notice>);

pub(super) struct Mail {
    site: &'static Site,
    own: Inbox<'static>,
    backlog: BTreeMap<Pe, VecDeque<Unsent>>,
    /// The note that is being written, kept for its capacity.
    draft: Vec<u64>,
}

impl Mail {
    pub fn new(site: &'static Site) -> Self {
        Self {
            site,
            own: inbox_of(site, site.me),
            backlog: BTreeMap::new(),
            draft: Vec::new(),
        }
    }

    /// # Safety
    /// `body` is readable.
    pub unsafe fn send(&mut self, to: Pe, head: &[u64], body: *const [u8], then: Option<Notice>) {
        self.draft.clear();
        self.draft.extend_from_slice(head);
        // SAFETY: the caller vouches for `body`.
        unsafe { push_bytes(&mut self.draft, body.cast(), body.len()) };
        if self.try_send(to, &self.draft, &[]) {
            then.into_iter().for_each(Notice::give);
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
            && inbox_of(self.site, to).push(self.site.me.0, head, body)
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
            let inbox = inbox_of(self.site, to);
            while let Some((_, then)) =
                notes.pop_front_if(|(note, _)| inbox.push(self.site.me.0, note, &[]))
            {
                then.into_iter().for_each(Notice::give);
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
