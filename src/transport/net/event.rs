//! What the protocol tells the layer above.

use crate::heap::Source;
use crate::job::Pe;
use crate::transport::fabric::endpoint::Failure;
use std::ops::Range;

#[derive(Debug)]
pub(crate) enum Event {
    /// A control message has arrived, as this range of [`Events::words`].
    Control { source: Pe, words: Range<usize> },
    /// This part of a long receive is posted, and the sender can be asked to send it under `tag`.
    ReadyToReceive {
        id: u64,
        part: Range<usize>,
        tag: u64,
    },
    /// This many bytes of a long send are no longer needed.
    Sent { id: u64, len: usize },
    /// This many bytes of a long receive have arrived.
    Received { id: u64, len: usize },
    /// The exchange with a PE has failed for good. The PE is this one if the endpoint itself has.
    Lost { pe: Pe, cause: Failure },
    /// Something has been expected of a PE for longer than the peer timeout.
    Silent { pe: Pe },
}

#[derive(Default)]
pub(crate) struct Events {
    pub list: Vec<Event>,
    pub words: Vec<u64>,
}

impl Events {
    pub(super) fn push_control(&mut self, source: Pe, message: &[u64]) {
        let start = self.words.len();
        Source::from(message).append_to(&mut self.words);
        let words = start..self.words.len();
        self.list.push(Event::Control { source, words });
    }

    /// The value of a post on behalf of `pe`. A failure is reported, and counts as a refusal.
    #[inline]
    pub(super) fn check<T: Default>(&mut self, pe: Pe, posted: Result<T, Failure>) -> T {
        posted.unwrap_or_else(|cause| {
            self.list.push(Event::Lost { pe, cause });
            T::default()
        })
    }
}
