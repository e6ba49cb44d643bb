//! Collectives by plain copies, for a team on one host whose buffers are symmetric.
//!
//! **Cost.** Two rounds, and each byte is copied once, with the work spread over all members.
//!
//! **Invariant.** The first round shows that every member has entered the same call, with buffers
//! of the same length at the same offset of its mapping. Each lends them to the others until the
//! second round, and the members write disjoint ranges that nobody reads meanwhile.
//!
//! Each function runs the opening round. If it returns `false`, the rest is left to messages.

use super::{Buffers, pieces, whole};
use crate::heap::{Offset, Region, Source};
use crate::op::Kernel;
use crate::team::round::Collective;
use crate::transport;

/// In place of an offset: the buffer cannot be lent, or the members' offsets differ.
const NONE: usize = usize::MAX;
/// In place of an offset: this member has no such buffer.
const ANY: usize = usize::MAX - 1;
/// What a reduction works on at a time, so that it stays in the first-level cache.
const CHUNK: usize = 8 << 10;

/// Neighbours reach the bytes through their own mappings, so the pointer counts as exposed.
fn lend(bytes: Source) -> usize {
    let segment = &transport::get().topology.segment;
    bytes.as_ptr().expose_provenance();
    let symmetric = segment.local(Offset(0), segment.layout.symmetric_len());
    symmetric.position_of(bytes).unwrap_or(NONE)
}

impl Collective<'_> {
    /// The opening round. It returns each word on which the members agree.
    fn agree<const N: usize>(&mut self, mut words: [usize; N]) -> [Option<usize>; N] {
        if !self.team.is_on_one_host() {
            self.sync();
            return [None; N];
        }
        self.round(&mut words, |ours, theirs| {
            for (a, &b) in ours.iter_mut().zip(theirs) {
                if *a == ANY {
                    *a = b;
                } else if b != ANY && b != *a {
                    *a = NONE;
                }
            }
        });
        words.map(|word| (word < ANY).then_some(word))
    }

    /// Bytes that a member has lent.
    fn lent(&self, rank: usize, at: usize, len: usize) -> Region<'static> {
        let region = self.team.peer(rank).region(Offset(at), len);
        region.expect("the team is on one host")
    }

    /// The other ranks, starting at different ones on different members.
    fn others(&self) -> impl Iterator<Item = usize> + use<> {
        let me = self.team.my_pe();
        (me + 1..self.team.n_pes()).chain(0..me)
    }

    /// Members read the root's data. Unless it has a copy of its own to make, it writes the last
    /// n-th of each destination.
    pub(super) fn broadcast_directly(&mut self, buffers: &mut Buffers, root: usize) -> bool {
        let is_root = self.team.my_pe() == root;
        let (len, words) = if is_root {
            let busy = buffers.source.is_some() && !buffers.destination.is_empty();
            let input = buffers.input();
            (
                input.len(),
                [lend(input.into()), if busy { NONE } else { ANY }],
            )
        } else {
            let destination = Region::from(&mut *buffers.destination).source();
            (destination.len(), [ANY, lend(destination)])
        };
        let [Some(from), to] = self.agree(words) else {
            return false;
        };
        let pushed = to.map_or(0, |_| len / self.team.n_pes() / 64 * 64);
        let pulled = len - pushed;
        if !is_root {
            Region::from(&mut buffers.destination[..pulled])
                .copy_from(self.lent(root, from, pulled));
        } else if let Some(to) = to {
            let tail = self.lent(root, from + pulled, pushed);
            for rank in self.others() {
                self.lent(rank, to + pulled, pushed).copy_from(tail);
            }
        } else if !buffers.destination.is_empty() {
            buffers.settle();
        }
        self.sync();
        true
    }

    /// Each member reduces an n-th of the elements, and writes the result to all.
    pub(super) fn reduce_directly(&mut self, buffers: &mut Buffers, kernel: &dyn Kernel) -> bool {
        let (input, output) = (
            lend(buffers.input().into()),
            lend(Region::from(&mut *buffers.destination).source()),
        );
        let [Some(from), Some(to)] = self.agree([input, output]) else {
            return false;
        };
        let (me, len) = (self.team.my_pe(), buffers.destination.len());
        let share = (len / kernel.size()).div_ceil(self.team.n_pes());
        let share =
            share.next_multiple_of(whole(64, kernel.size()) / kernel.size()) * kernel.size();
        let (start, end) = (len.min(me * share), len.min((me + 1) * share));
        for chunk in pieces(end - start, whole(CHUNK, kernel.size())) {
            let (at, len) = (start + chunk.start, chunk.len());
            let own = self.lent(me, to + at, len);
            if from != to {
                own.copy_from(self.lent(me, from + at, len));
            }
            // Outwards from this member, which keeps the order of the ranks.
            for rank in (me + 1..self.team.n_pes()).chain((0..me).rev()) {
                let theirs = self.lent(rank, from + at, len);
                // SAFETY: the chunk lies in two members' buffers, and only this member touches it.
                let (own, theirs) = unsafe {
                    (
                        std::slice::from_raw_parts_mut(own.as_ptr(), len),
                        std::slice::from_raw_parts(theirs.as_ptr(), len),
                    )
                };
                if rank > me {
                    kernel.fold(own, theirs);
                } else {
                    kernel.fold_into_later(own, theirs);
                }
            }
            for rank in self.others() {
                self.lent(rank, to + at, len).copy_from(own);
            }
        }
        self.sync();
        true
    }

    /// Each member writes its part, of `len` bytes, to all.
    pub(super) fn allgather_directly(&mut self, buffers: &mut Buffers, len: usize) -> bool {
        let me = self.team.my_pe();
        assert_eq!(buffers.destination.len(), self.team.n_pes() * len);
        if let Some(source) = buffers.source {
            buffers.destination[me * len..][..len].copy_from_slice(source);
        }
        let [Some(to)] = self.agree([lend(Region::from(&mut *buffers.destination).source())])
        else {
            buffers.source = None;
            return false;
        };
        let at = to + me * len;
        let part = (buffers.source).map_or_else(|| self.lent(me, at, len).source(), Source::from);
        for rank in self.others() {
            self.lent(rank, at, len).copy_from(part);
        }
        self.sync();
        true
    }

    /// Each member writes its parts, of `len` bytes, to their owners. `plain` says that this
    /// member's buffers have no strides.
    pub(super) fn all_to_all_directly(
        &mut self,
        buffers: &mut Buffers,
        len: usize,
        plain: bool,
    ) -> bool {
        let (me, destination) = (
            self.team.my_pe(),
            Region::from(&mut *buffers.destination).source(),
        );
        let source = buffers.source.filter(|_| plain);
        assert!(destination.len() >= self.team.n_pes() * len);
        let lent = source.map_or(NONE, |_| lend(destination));
        let ([Some(to)], Some(source)) = (self.agree([lent]), source) else {
            return false;
        };
        for rank in self.others().chain([me]) {
            let part = &source[rank * len..][..len];
            self.lent(rank, to + me * len, len).copy_from(part);
        }
        self.sync();
        true
    }
}
