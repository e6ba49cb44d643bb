//! What the slow paths of all operations share.

use crate::heap::{Offset, Region};
use crate::trace::{self, Event};
use crate::transport::base::completion::Completion;
use crate::transport::base::peer::Peer;
use crate::transport::base::stats::Traffic;
use crate::transport::progress::transport;

impl Peer {
    /// Starts a slow path. It returns the `len` bytes at `at` if the PE is on this host after all.
    #[inline]
    #[track_caller]
    pub(super) fn enter(
        &self,
        at: Offset,
        len: usize,
        traffic: Traffic,
        operations: usize,
    ) -> Option<Region<'static>> {
        transport::get().assert_open();
        self.count(traffic, operations, len);
        (self.is_same_host()).then(|| self.region(at, len).expect("the range lies in the mapping"))
    }

    /// The span of an operation on this PE, from the caller's line.
    #[inline(always)]
    #[track_caller]
    pub(in crate::transport) fn span(&self, name: &'static str, bytes: usize) -> trace::Span {
        let event = Event::transfer(name, Some(self.pe()), bytes);
        trace::begin(|| event)
    }

    /// Runs `start`, and waits for what it started. `what` goes before the PE in a report.
    #[cold]
    #[inline(never)]
    #[track_caller]
    pub fn waiting(&self, what: &str, start: impl FnOnce(Option<&Completion>)) {
        let (_span, done) = (self.span("transfer", 0), Completion::default());
        start(Some(&done));
        done.wait(format_args!("{what} {}", self.pe()));
    }
}
