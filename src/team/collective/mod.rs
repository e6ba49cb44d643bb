//! The collectives. Each starts with a [round](super::round), which also carries the data if it fits.
//!
//! Longer data moves by [plain copies](host) if the team is on one host, and otherwise by the message
//! [algorithms](algorithm), on two [levels].
//!
//! Each collective is one schedule: an `async` method of [`Collective`] that works on bytes. A public
//! call checks its arguments, and a form named `…_bytes` runs the schedule to its end. The
//! non-blocking calls [start](super::Team::start) the same one.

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
mod reducer;
mod rooted;
mod scan;
mod spread;
mod transpose;

pub use algorithm::Scan;
pub(crate) use buffers::Buffers;
pub(crate) use parts::Parts;
#[cfg(any(feature = "bridge", feature = "serde"))]
pub(crate) use spread::Spread;

use super::round::{Collective, Flow, LINE};
use super::slots::{PAYLOAD, RADIX};
use super::{Call, CallKind};
use crate::heap::{Region, Source};
use crate::op::Kernel;
use buffers::Scratch;
use bytemuck::{cast_slice, cast_slice_mut};
use std::ops::Range;

/// The most bytes that a round carries.
const SMALL: usize = 8 * PAYLOAD;
/// Up to this length, giving every member all the data costs less than any more messages would.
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
    /// A round that carries `len` bytes, of which this member gives those from `start` on.
    #[inline]
    async fn share(&mut self, len: usize, start: usize, own: Source<'_>) -> &[u8] {
        match len <= 8 * LINE {
            true => self.payload(8 * LINE).fill(0),
            false => self.payload(len).fill(0),
        }
        Region::from(&mut self.payload(len)[start..][..own.len()]).copy_from(own);
        let merge = |ours: &mut [u64], theirs: &[u64]| {
            ours.iter_mut().zip(theirs).for_each(|(a, b)| *a |= b);
        };
        self.carry(len, merge).await;
        self.payload(len)
    }

    /// Every member's `own` bytes, by rank. The team [can share](super::Team::can_share) them.
    #[inline]
    async fn share_rows(&mut self, own: Source<'_>) -> Rows<'_> {
        let (n, me, len) = (self.team.n_pes(), self.team.my_pe(), own.len());
        if fits_round(n * len) {
            return Rows::InRound(self.share(n * len, me * len, own).await);
        }
        let (mut rows, team) = (Scratch::new(n * len), self.members().all());
        Region::from(&mut rows[me * len..][..len]).copy_from(own);
        let edge = |rank| rank * len;
        let gather = algorithm::doubling::allgather(team, &mut rows, &edge);
        self.beside_round(Flow::FromAll, gather).await;
        Rows::Beside(rows)
    }

    /// A round that reduces.
    #[inline]
    async fn fold(&mut self, own: &[u8], kernel: &dyn Kernel) -> &[u8] {
        let len = own.len();
        self.payload(len).copy_from_slice(own);
        let fold = |ours: &mut [u64], theirs: &[u64]| {
            kernel.fold(&mut cast_slice_mut(ours)[..len], &cast_slice(theirs)[..len]);
        };
        self.carry(len, fold).await;
        self.payload(len)
    }
}

/// What [`Collective::share_rows`] has brought.
enum Rows<'a> {
    InRound(&'a [u8]),
    Beside(Scratch),
}

impl Rows<'_> {
    fn bytes(&self) -> &[u8] {
        match self {
            Self::InRound(bytes) => bytes,
            Self::Beside(bytes) => bytes,
        }
    }
}

/// Whether this many bytes travel in a round.
#[inline(always)]
fn fits_round(len: usize) -> bool {
    len <= SMALL
}

#[inline]
#[track_caller]
pub(crate) fn check_len(buffer: &str, found: usize, needed: usize) {
    assert!(
        found == needed,
        "the {buffer} has {found} elements, but the collective needs {needed}"
    );
}

impl super::Team {
    /// Whether it pays to give every member `len` bytes of every other's, although it needs only some.
    #[inline(always)]
    fn can_share(&self, len: usize) -> bool {
        let (n, hosts) = (self.n_pes(), self.0.hosts.leaders.len());
        let total = len.saturating_mul(n);
        fits_round(total) || (total <= WIDE && hosts == n && n > 2)
    }

    /// Whether the others need nothing more of this member once it has begun the call.
    pub(super) fn is_one_post(&self, call: &Call) -> bool {
        let (n, len) = (self.n_pes(), call.arguments[0] as usize);
        let copies = match call.kind {
            CallKind::Arrive | CallKind::StartBarrier => return self.is_on_one_host(),
            CallKind::Broadcast | CallKind::Reduce => 1,
            CallKind::AllToAll => n * n,
            _ => n,
        };
        self.is_on_one_host() && n <= RADIX && fits_round(len.saturating_mul(copies))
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
