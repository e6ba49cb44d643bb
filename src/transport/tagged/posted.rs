//! A receive that waits for a message, or for as many as fit its buffer.

use super::{Header, Outcome, Request, RequestHandle, Selector};
use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

/// The messages that a buffer has taken, in the order in which they lie there. A request stays in
/// it until it has an outcome.
pub(crate) type Parts = Mutex<VecDeque<Arc<Request>>>;

/// Where messages are to go.
pub(crate) struct Room {
    pub buffer: *mut [u8],
    /// A message's length must be a multiple of this.
    pub unit: usize,
    /// For a buffer that takes messages end to end: their list, and how many more it may take.
    pub many: Option<(Arc<Parts>, usize)>,
}

pub(crate) struct Posted {
    pub selector: Selector,
    pub room: Room,
    pub handle: RequestHandle,
}

/// Where a message goes, and the handle to give when it is there.
pub(crate) type Landing = (*mut u8, RequestHandle);

impl Posted {
    /// Finds a place for a message that the selector takes, if it fits. Also returns the receive,
    /// unless that has ended.
    #[inline]
    pub fn take(mut self, header: Header) -> (Option<Landing>, Option<Self>) {
        let Room { buffer, unit, .. } = self.room;
        if header.len > buffer.len() || !header.len.is_multiple_of(unit) {
            self.handle.saying(Outcome::TooLong(header)).give();
            return (None, None);
        }
        let (to, outcome) = (buffer.cast::<u8>(), Outcome::Received(header));
        let Some((parts, more)) = &mut self.room.many else {
            return (Some((to, self.handle.saying(outcome))), None);
        };
        let part = Arc::new(Request::default());
        let landing = Some((to, RequestHandle::new(&part, outcome)));
        parts.lock().unwrap().push_back(part);
        *more -= 1;
        let left = buffer.len() - header.len;
        if left == 0 || *more == 0 {
            self.handle.saying(Outcome::Cancelled).give();
            return (landing, None);
        }
        self.room.buffer = std::ptr::slice_from_raw_parts_mut(to.wrapping_add(header.len), left);
        (landing, Some(self))
    }
}
