//! Copies to and from a neighbour that may be long, and so run while the engine's lock is free.

use super::claim::{Claim, middle};
use crate::heap::{Region, Source};
use crate::job::Pe;
use crate::transport::shm::cross_memory::CrossMemory;
use crate::transport::tagged::control::Part;
use std::ops::Range;

pub(crate) struct CopyJob(pub(super) Job);

pub(super) enum Job {
    /// The receiver reads the message. With a claim, it leaves the second half to a sender that
    /// gets there first.
    Read {
        receive: u64,
        from: CrossMemory,
        to: Region<'static>,
        shared: Option<Claim>,
    },
    /// The sender writes the second half.
    WriteHalf {
        pe: Pe,
        receive: u64,
        from: Source<'static>,
        to: CrossMemory,
    },
    /// The sender writes a part that it was cleared to send.
    WritePart {
        pe: Pe,
        send: u64,
        part: Part,
        from: Source<'static>,
        to: CrossMemory,
    },
}

/// A job that has run.
pub(crate) struct Copied {
    pub(super) job: Job,
    /// The bytes that it took on.
    pub(super) len: usize,
    /// The kernel refused none of them.
    pub(super) is_whole: bool,
}

impl CopyJob {
    /// Copies in steps of at most `step` bytes, and calls `between` between two.
    pub fn run(self, step: usize, mut between: impl FnMut()) -> Copied {
        let mut in_steps = |all: Range<usize>, copy: &dyn Fn(Range<usize>) -> bool| {
            all.clone().step_by(step).all(|start| {
                if start > all.start {
                    between();
                }
                copy(start..all.end.min(start.saturating_add(step)))
            })
        };
        let (len, is_whole) = match self.0 {
            Job::Read {
                from, to, shared, ..
            } => {
                let read = |part: Range<usize>| from.read(part.start, to.slice(part));
                let half = shared.map_or(to.len(), |_| middle(to.len()));
                let has_first = in_steps(0..half, &read);
                match shared.is_some_and(Claim::take_second_half) {
                    true => (to.len(), has_first && in_steps(half..to.len(), &read)),
                    false => (half, has_first),
                }
            }
            Job::WriteHalf { from, to, .. } | Job::WritePart { from, to, .. } => {
                let start = match self.0 {
                    Job::WriteHalf { .. } => middle(from.len()),
                    _ => 0,
                };
                let write = |part: Range<usize>| to.write(part.start, from.slice(part));
                (from.len() - start, in_steps(start..from.len(), &write))
            }
        };
        Copied {
            job: self.0,
            len,
            is_whole,
        }
    }
}
