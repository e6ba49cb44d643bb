//! Reductions and scans on one host. Each member takes a *share* of the elements, an n-th, and
//! computes those of every member's result, in rank order. If the inputs are short, each computes its
//! own result from all of them instead, which saves a round.

use super::access::{Phase, Pieces, Windows, lend};
use crate::heap::{Region, Source};
use crate::op::Kernel;
use crate::team::Team;
use crate::team::collective::{Buffers, Scan, pieces, whole};
use crate::team::round::Collective;
use std::ops::Range;

/// What is worked on at a time, so that it stays in the first-level cache.
const CHUNK: usize = 8 << 10;

/// Up to this length, all members' inputs together are folded in less time than a round takes.
const SHORT: usize = 4 << 10;

/// What becomes of the members' values.
#[derive(Clone, Copy)]
pub enum Fold {
    ToAll,
    ToRoot(usize),
    Scan(Scan),
}

/// A member's input and its output, for one share. They are the same bytes, or have none in common.
type Ends<'a> = (Source<'a>, Region<'a>);

impl Collective<'_> {
    /// The buffers are equally long, and not empty.
    pub(in crate::team::collective) async fn fold_on_host(
        &mut self,
        buffers: &mut Buffers<'_>,
        fold: Fold,
        kernel: &dyn Kernel,
    ) -> bool {
        let (team, me, (input, output)) = (self.team, self.team.my_pe(), buffers.regions());
        let folder = Folder { team, fold, kernel };
        let directly = |[from, to]: [Option<usize>; 2]| {
            let (from, to, share) = (from?, to?, folder.share(input.len()));
            let lent = |rank, at| team.lent(rank, at + share.start, share.len());
            folder.run(share.len(), |rank| {
                (lent(rank, from).source(), lent(rank, to))
            });
            Some(())
        };
        let is_short = input.len() * team.n_pes() <= SHORT;
        let pieces = Pieces {
            len: input.len(),
            step: whole(team.window(), kernel.size()),
            slots: 1,
            fills: true,
            drains: !is_short,
            declines: false,
        };
        // A window stands for both of its owner's buffers, except in the owner's own share.
        let through_windows = |phase, windows: &Windows| {
            let piece = || windows.piece.clone();
            let (input, output) = (input.slice(piece()), output.slice(piece()));
            let (own, share) = (windows.slot(me, 0), folder.share(input.len()));
            let around = [0..share.start, share.end..input.len()].into_iter();
            match phase {
                Phase::Fill if is_short => own.copy_from(input),
                Phase::Work if is_short => {
                    folder.alone(output, |rank| windows.slot(rank, 0).source())
                }
                Phase::Drain if is_short => {}
                Phase::Fill => around.for_each(|r| own.slice(r.clone()).copy_from(input.slice(r))),
                Phase::Work => folder.run(share.len(), |rank| {
                    let theirs = windows.slot(rank, 0);
                    let (from, to) = match rank == me {
                        true => (input, output),
                        false => (theirs.source(), theirs),
                    };
                    (from.slice(share.clone()), to.slice(share.clone()))
                }),
                Phase::Drain if matches!(fold, Fold::ToRoot(root) if root != me) => {}
                Phase::Drain => {
                    around.for_each(|r| output.slice(r.clone()).copy_from(own.slice(r)))
                }
            }
        };
        let offers = [lend(input), lend(output.source())];
        self.by_copies(offers, directly, pieces, through_windows)
            .await
    }
}

struct Folder<'a> {
    team: &'a Team,
    fold: Fold,
    kernel: &'a dyn Kernel,
}

impl Folder<'_> {
    /// This member's share of `len` bytes. Shares end on cache lines if the elements allow it.
    fn share(&self, len: usize) -> Range<usize> {
        let (me, unit) = (self.team.my_pe(), whole(64, self.kernel.size()));
        let share = len.div_ceil(self.team.n_pes()).next_multiple_of(unit);
        len.min(me * share)..len.min((me + 1) * share)
    }

    /// Computes this member's share, of `len` bytes, from and into every member's `ends`.
    fn run<'a>(&self, len: usize, ends: impl Fn(usize) -> Ends<'a>) {
        for chunk in pieces(len, whole(CHUNK, self.kernel.size())) {
            let ends = |rank| {
                let (input, output) = ends(rank);
                (input.slice(chunk.clone()), output.slice(chunk.clone()))
            };
            match self.fold {
                Fold::ToAll => {
                    let result = self.reduce(self.team.my_pe(), ends);
                    (self.team.others()).for_each(|rank| ends(rank).1.copy_from(result));
                }
                Fold::ToRoot(root) => _ = self.reduce(root, ends),
                Fold::Scan(scan) => self.scan(scan, ends),
            }
        }
    }

    /// Computes all of this member's result, from every member's input.
    fn alone<'a>(&self, output: Region, inputs: impl Fn(usize) -> Source<'a>) {
        let (me, n) = (self.team.my_pe(), self.team.n_pes());
        let count = match self.fold {
            Fold::ToRoot(root) if root != me => return,
            Fold::ToAll | Fold::ToRoot(_) => n,
            Fold::Scan(Scan::Inclusive) => me + 1,
            Fold::Scan(Scan::Exclusive) if me == 0 => return clear(output),
            Fold::Scan(Scan::Exclusive) => me,
        };
        output.copy_from(inputs(0));
        (1..count).for_each(|rank| self.apply(Kernel::fold, output, inputs(rank)));
    }

    /// Reduces into the output of `centre`, outwards from it, which keeps the order of the ranks.
    fn reduce<'a>(&self, centre: usize, ends: impl Fn(usize) -> Ends<'a>) -> Region<'a> {
        let result = settled(ends(centre));
        for rank in centre + 1..self.team.n_pes() {
            self.apply(Kernel::fold, result, ends(rank).0);
        }
        for rank in (0..centre).rev() {
            self.apply(Kernel::fold_into_later, result, ends(rank).0);
        }
        result
    }

    /// An exclusive scan is the inclusive one, moved up by one rank.
    fn scan<'a>(&self, scan: Scan, ends: impl Fn(usize) -> Ends<'a>) {
        let (n, mut before) = (self.team.n_pes(), settled(ends(0)));
        for rank in 1..n - usize::from(scan == Scan::Exclusive) {
            let through = settled(ends(rank));
            self.apply(Kernel::fold_into_later, through, before.source());
            before = through;
        }
        if scan == Scan::Exclusive {
            for rank in (1..n).rev() {
                ends(rank).1.copy_from(ends(rank - 1).1);
            }
            clear(ends(0).1);
        }
    }
}

impl<'a> Folder<'a> {
    /// Calls one of the kernel's methods on the same chunk of two buffers.
    fn apply(&self, method: fn(&(dyn Kernel + 'a), &mut [u8], &[u8]), into: Region, from: Source) {
        // SAFETY: the chunks do not overlap, and no other member touches `into` or writes `from`.
        let (into, from) = unsafe {
            (
                std::slice::from_raw_parts_mut(into.as_ptr(), into.len()),
                std::slice::from_raw_parts(from.as_ptr(), from.len()),
            )
        };
        method(self.kernel, into, from);
    }
}

/// Makes a chunk of member 0's output its exclusive result.
fn clear(output: Region) {
    // SAFETY: only the member that computes a chunk touches it.
    unsafe { output.as_ptr().write_bytes(0, output.len()) };
}

/// The output, with the input brought into it.
fn settled((input, output): Ends<'_>) -> Region<'_> {
    if input.as_ptr() != output.as_ptr() {
        output.copy_from(input);
    }
    output
}
