//! A receive that waits for a message, or for as many as fit its buffer.

use super::envelope::{Header, Selector};
use super::request::{Outcome, Request, RequestHandle};
use crate::heap::Region;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

/// The messages that a buffer has taken, in the order in which they lie there. A request stays in
/// it until it has an outcome.
pub(crate) type Parts = Mutex<VecDeque<Arc<Request>>>;

/// Where messages are to go.
pub(crate) struct Room<'a> {
    pub buffer: Region<'a>,
    /// A message's length must be a multiple of this.
    pub unit: usize,
    /// For a buffer that takes messages end to end: their list, and how many more it may take.
    pub many: Option<(Arc<Parts>, usize)>,
}

/// Room for one message of any length that fits.
impl<'a> From<Region<'a>> for Room<'a> {
    fn from(buffer: Region<'a>) -> Self {
        Self {
            buffer,
            unit: 1,
            many: None,
        }
    }
}

pub(crate) struct Posted {
    pub selector: Selector,
    /// It stays valid until `handle`, and that of each part, is completed.
    pub buffer: Region<'static>,
    pub unit: usize,
    pub many: Option<(Arc<Parts>, usize)>,
    pub handle: RequestHandle,
}

/// Where a message goes, and the handle to complete when it is there.
pub(super) type Landing = (Region<'static>, RequestHandle);

impl Posted {
    /// Finds a place for a message that the selector takes, if it fits. Also returns the receive,
    /// unless that has ended.
    #[inline]
    pub(super) fn take(mut self, header: Header) -> (Option<Landing>, Option<Self>) {
        if header.len > self.buffer.len() || !header.len.is_multiple_of(self.unit) {
            self.handle
                .with_outcome(Outcome::TooLong(header))
                .complete();
            return (None, None);
        }
        let (to, outcome) = (
            self.buffer.split_off_front(header.len),
            Outcome::Received(header),
        );
        let Some((parts, more)) = &mut self.many else {
            return (Some((to, self.handle.with_outcome(outcome))), None);
        };
        let part = Arc::new(Request::default());
        // SAFETY: the request lies behind a pointer, which the list keeps until it has an outcome.
        let landing = Some((to, unsafe { part.start(outcome) }));
        parts.lock().unwrap().push_back(part);
        *more -= 1;
        if self.buffer.is_empty() || *more == 0 {
            self.handle.with_outcome(Outcome::Cancelled).complete();
            return (landing, None);
        }
        (landing, Some(self))
    }
}
