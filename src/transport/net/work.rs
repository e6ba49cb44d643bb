//! The units of work in a link's queue.

use super::command::words_for;
use crate::heap::Offset;
use crate::heap::atomic::{Datatype, Op};
use crate::transport::base::context::Contexts;
use crate::transport::base::loan::Loan;
use crate::transport::fabric::endpoint::AtomicKind;

/// When a unit was made and on whose behalf, which is what a quiet asks about.
#[derive(Clone, Copy)]
pub(super) struct Stamp {
    pub serial: u64,
    /// None for a frame that holds only control messages.
    pub contexts: Contexts,
}

pub(super) struct Unit {
    pub stamp: Stamp,
    pub work: Work,
}

pub(super) enum Work {
    Commands(Commands),
    Rma(Rma),
}

/// The body of a frame.
pub(super) struct Commands {
    pub words: Vec<u64>,
    /// The length of the reply that it asks for.
    pub reply_words: usize,
    /// The count of fences before its first command, and before its last.
    pub first_fences: u64,
    pub last_fences: u64,
}

/// A put, get or atomic operation that the endpoint carries out. Posting takes pieces off its front.
pub(super) struct Rma {
    pub at: Offset,
    pub access: Access,
    pub lane: Lane,
    /// It is not spread over the rails, so the endpoint may keep it in order.
    pub keeps_to_first_rail: bool,
}

pub(super) enum Access {
    Write(Loan<false>),
    /// A write of the first `len` bytes of the protocol's own copy. It is one piece.
    WriteCopy {
        words: Vec<u64>,
        len: usize,
    },
    Read(Loan),
    /// Its arguments wait in the link. `results` is empty if nobody wants them.
    Atomic {
        kind: AtomicKind,
        len: usize,
        results: Loan,
    },
}

/// RMA of one lane may be in flight together, since its order does not matter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Lane {
    Reads,
    /// The writes after this many fences.
    Writes(u64),
    /// The atomics of one kind after this many fences, if their order cannot be observed.
    Atomics(u64, AtomicKind),
    /// Any other atomic operation, by its serial.
    Alone(u64),
}

impl Access {
    pub fn lane(&self, fences: u64, serial: u64) -> Lane {
        match *self {
            Self::Read(_) => Lane::Reads,
            Self::Write(_) | Self::WriteCopy { .. } => Lane::Writes(fences),
            Self::Atomic {
                kind, ref results, ..
            } if results.len() == 0 && commutes(kind) => Lane::Atomics(fences, kind),
            Self::Atomic { .. } => Lane::Alone(serial),
        }
    }
}

/// Whether the order of several such operations on one element makes no difference to it.
fn commutes(AtomicKind { op, datatype }: AtomicKind) -> bool {
    let is_integer = datatype as u8 <= Datatype::U64 as u8;
    is_integer && !op.compares() && !matches!(op, Op::Read | Op::Write)
}

/// The words of operands and comparands that an atomic operation on `len` bytes has.
pub(super) fn argument_words(kind: AtomicKind, len: usize) -> usize {
    words_for(len) * (1 + usize::from(kind.op.compares()))
}

impl Rma {
    /// Whether a piece remains after one has been posted.
    pub fn has_more(&self) -> bool {
        match &self.access {
            Access::Write(bytes) => bytes.len() > 0,
            Access::Read(room) => room.len() > 0,
            Access::WriteCopy { .. } | Access::Atomic { .. } => false,
        }
    }

    /// Returns what is left of its loan, once all its pieces have loans of their own. If it had a
    /// copy instead, that is the result.
    pub fn retire(self) -> Option<Vec<u64>> {
        match self.access {
            Access::Write(bytes) => bytes.give_back(),
            Access::WriteCopy { words, .. } => return Some(words),
            Access::Read(room) | Access::Atomic { results: room, .. } => room.give_back(),
        }
        None
    }
}
