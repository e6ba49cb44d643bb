//! The collectives. Each starts with a [round](super::round), which also carries the data if it fits.
//!
//! Longer data moves by [plain copies](host) if the team is on one host, and otherwise by the message
//! [algorithms](algorithm), on two [levels].
//!
//! A public call checks its arguments and hands bytes to a form named `…_bytes`, which is not
//! generic and takes the call's origin.

pub(super) mod algorithm;
mod all_to_all;
mod allgather;
mod barrier;
mod broadcast;
mod buffers;
mod bundles;
mod gather;
mod host;
mod levels;
mod parts;
mod reduce;
mod scan;
mod spread;
mod transpose;

pub use algorithm::Scan;
pub(crate) use buffers::Buffers;
pub(crate) use parts::Parts;
#[cfg(feature = "bridge")]
pub(crate) use spread::Spread;

use super::round::Collective;
use super::slots::PAYLOAD;
use crate::op::Kernel;
use bytemuck::{cast_slice, cast_slice_mut};
use std::ops::{BitOrAssign, Range};

/// The most bytes that a round carries.
const SMALL: usize = 8 * PAYLOAD;
/// The same for a wide round. Beyond it, sending all the data in each step costs more than the steps
/// that are saved.
const WIDE: usize = 16 << 10;
/// Longer data is worked on in segments, which bounds the scratch memory.
const SEGMENT: usize = 1 << 20;

/// The most bytes up to `limit` that make whole elements, but at least one element.
fn whole(limit: usize, size: usize) -> usize {
    (limit / size).max(1) * size
}

/// Consecutive ranges of at most `step` that cover `0..len`.
fn pieces(len: usize, step: usize) -> impl Iterator<Item = Range<usize>> {
    (0..len)
        .step_by(step)
        .map(move |start| start..len.min(start + step))
}

/// Where `part` has the bytes of `piece`, which counts from the part's start and may pass its end.
fn within(part: Range<usize>, piece: &Range<usize>) -> Range<usize> {
    part.end.min(part.start + piece.start)..part.end.min(part.start + piece.end)
}

impl Collective<'_> {
    /// A round in which each byte comes from one member, and is 0 on the others.
    fn share(&mut self, bytes: &mut [u8]) {
        fn merge<T: Copy + BitOrAssign>(ours: &mut [T], theirs: &[T]) {
            ours.iter_mut().zip(theirs).for_each(|(a, &b)| *a |= b);
        }
        if bytes.len() <= size_of::<Line>() {
            in_line(bytes, |line| self.round(line, merge));
        } else if bytes.len() <= SMALL {
            self.round(bytes, merge);
        } else {
            self.wide_round(bytes, &merge);
        }
    }

    /// A round that reduces.
    fn fold(&mut self, bytes: &mut [u8], kernel: &dyn Kernel) {
        let len = bytes.len();
        if (1..=size_of::<Line>()).contains(&len) {
            in_line(bytes, |line| {
                self.round(line, |ours, theirs| {
                    kernel.fold(&mut cast_slice_mut(ours)[..len], &cast_slice(theirs)[..len]);
                });
            });
        } else if len <= SMALL {
            self.round(bytes, |ours, theirs| kernel.fold(ours, theirs));
        } else {
            self.wide_round(bytes, &|ours, theirs| kernel.fold(ours, theirs));
        }
    }
}

/// Runs `body` on zeros for a round to carry.
#[inline(always)]
fn with_zeros(len: usize, body: impl FnOnce(&mut [u8])) {
    let (mut short, mut long) = ([0; SMALL], Vec::new());
    body(short.get_mut(..len).unwrap_or_else(|| {
        long.resize(len, 0);
        &mut long
    }));
}

/// What shares a cache line with a round's head. It costs no more to send than any part of it, and
/// a round of a fixed length has no loops or calls to copy it.
type Line = [u64; 5];

#[inline(always)]
fn in_line(bytes: &mut [u8], round: impl FnOnce(&mut Line)) {
    let mut line = Line::default();
    cast_slice_mut(&mut line)[..bytes.len()].copy_from_slice(bytes);
    round(&mut line);
    bytes.copy_from_slice(&cast_slice(&line)[..bytes.len()]);
}

#[inline]
#[track_caller]
fn check_len(buffer: &str, found: usize, needed: usize) {
    assert!(
        found == needed,
        "the {buffer} has {found} elements, but the collective needs {needed}"
    );
}

impl super::Team {
    /// Whether this many bytes travel in a round.
    #[inline(always)]
    fn round_carries(&self, len: usize) -> bool {
        let has_own_hosts = || !self.is_on_one_host() && self.0.hosts.leaders.len() == self.n_pes();
        len <= SMALL || (len <= WIDE && has_own_hosts())
    }

    #[inline]
    #[track_caller]
    pub(crate) fn check_root(&self, root: usize) {
        assert!(
            root < self.n_pes(),
            "root {root} is out of range for a team of {} PEs",
            self.n_pes()
        );
    }

    /// The length of one member's part of a buffer that has an equal part for each.
    #[inline]
    #[track_caller]
    pub(crate) fn part_of(&self, buffer: &str, len: usize) -> usize {
        assert!(
            len.is_multiple_of(self.n_pes()),
            "the {buffer} has {len} elements, which do not divide among {} PEs",
            self.n_pes()
        );
        len / self.n_pes()
    }

    /// The sum of `counts`, which has one for each member.
    #[track_caller]
    fn total_of(&self, counts: &[usize]) -> usize {
        assert!(
            counts.len() == self.n_pes(),
            "there are {} counts for a team of {} PEs",
            counts.len(),
            self.n_pes()
        );
        let total = counts.iter().try_fold(0usize, |sum, &n| sum.checked_add(n));
        let Some(total) = total else {
            panic!("the sum of the counts {counts:?} overflows")
        };
        total
    }
}
