//! What the protocol needs of a network: post, poll and arm.
//!
//! An endpoint is reliable, and promises nothing else unless its [`Capabilities`] say so. It may
//! refuse any post, run operations in any order, and report a send or a write as finished before
//! it has arrived. Operations on a PE that has died may fail, or never finish.

use crate::heap::atomic::{Datatype, Op};
use crate::heap::{Offset, Region, Source};
use crate::job::Pe;
use std::os::fd::RawFd;

/// Tokens are below this.
pub(crate) const TOKENS: usize = 512;
/// Every endpoint carries messages of this many bytes.
pub(crate) const SMALLEST_MESSAGE_LIMIT: usize = (8 << 10) + 256;
/// Every endpoint matches these bits of a tag.
pub(crate) const TAG_MASK: u64 = (1 << 46) - 1;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Capabilities {
    /// The number of independent paths to each PE.
    pub rails: usize,
    /// The longest operation, in bytes.
    pub max_message: usize,
    /// The longest message that is sent without a handshake.
    pub eager_message: usize,
    /// Some local memory must be registered before it is posted; see [`Endpoint::can_use`].
    pub needs_registration: bool,
    /// A write finishes only when it has landed. If not, a later read on its rail cannot pass it.
    pub writes_finish_on_delivery: bool,
    /// RMA needs nothing of the target's CPU.
    pub hardware_rma: bool,
    pub ordered_after_write: OrderedAfterWrite,
}

/// Which later operations on a rail take effect only after an earlier write there has landed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct OrderedAfterWrite {
    pub read: bool,
    pub write: bool,
    pub send: bool,
}

/// An atomic operation that the NIC applies.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct AtomicKind {
    pub op: Op,
    pub datatype: Datatype,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Operation<'a> {
    /// A message for any [`Receive`](Self::Receive) that the PE posts. Both use rail 0.
    Send(Source<'a>),
    /// Room for a message from any PE.
    Receive(Region<'a>),
    /// A message for the receive with its tag, which is posted already. Two PEs post the tagged
    /// operations between them on one rail in the same order.
    TaggedSend(Source<'a>, u64),
    TaggedReceive(Region<'a>, u64),
    /// RMA to an offset of the PE's segment.
    Write(Source<'a>, Offset),
    Read(Region<'a>, Offset),
    /// It always fetches, so that its end means on every provider that it has taken effect.
    Atomic {
        kind: AtomicKind,
        at: Offset,
        operands: Source<'a>,
        /// Used only if the operation compares.
        comparands: Source<'a>,
        results: Region<'a>,
    },
}

impl<'a> Operation<'a> {
    /// The local bytes; for an atomic operation, the results.
    pub fn local(self) -> Source<'a> {
        match self {
            Self::Send(bytes) | Self::TaggedSend(bytes, _) | Self::Write(bytes, _) => bytes,
            Self::Receive(room) | Self::TaggedReceive(room, _) | Self::Read(room, _) => {
                room.source()
            }
            Self::Atomic { results, .. } => results.source(),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Post<'a> {
    /// Comes back in [`Finished`]. No two operations in flight have the same.
    pub token: usize,
    pub rail: usize,
    /// The other end. A plain receive ignores it.
    pub pe: Pe,
    pub operation: Operation<'a>,
}

/// Why something failed, in words for the user.
pub(crate) type Failure = String;

#[derive(Debug)]
pub(crate) struct Finished {
    pub token: usize,
    /// The length matters only for receives.
    pub result: Result<usize, Failure>,
}

pub(crate) trait Endpoint {
    fn capabilities(&self) -> Capabilities;

    /// Whether these local bytes can be posted as they are. The segment's always can.
    fn can_use(&self, local: Source) -> bool;

    /// Tries to make other bytes usable on a rail, and says whether they are. That holds for the next
    /// post, which must have this token, until it is refused or has finished.
    fn register(&mut self, token: usize, rail: usize, local: Source, is_written: bool) -> bool;

    /// Starts an operation, and says whether there was room for it.
    ///
    /// # Safety
    /// If there was, its local bytes stay valid until it has finished or the endpoint is dropped.
    unsafe fn post(&mut self, post: Post) -> Result<bool, Failure>;

    /// Makes progress, and adds what has finished to `finished`.
    fn poll(&mut self, finished: &mut Vec<Finished>) -> Result<(), Failure>;

    /// Descriptors of which one becomes readable when there is work. `None` if there is work now,
    /// or if the endpoint cannot tell.
    fn arm(&mut self) -> Option<Vec<RawFd>>;
}
