//! Copies between arrays that are cut differently.
//!
//! **Cost.** A member reads its cells straight from the parts of same-host members, in one pass. With
//! each other member in turn it swaps packed pieces, through two buffers of bounded size.

use super::handle::SymArray;
use super::patch::{self, Patch};
use super::strided::{Cells, Pairing, Window};
use crate::job;
use crate::team::{CallKind, Collective};
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use std::array::from_fn;
use std::slice;

/// The bytes in each buffer. Both stay in the cache.
const PIECE: usize = 512 << 10;

impl<T: Pod, const N: usize> SymArray<T, N> {
    /// Copies every cell of `source`, however that is cut. Collective. Different shapes end the job.
    ///
    /// # Panics
    /// If `source` belongs to another team.
    #[track_caller]
    pub fn copy_from(&mut self, source: &Self) {
        self.copy_from_permuted(source, from_fn(|axis| axis));
    }

    /// Does [`copy_from`](Self::copy_from) so that axis `i` of this array is axis `axes[i]` of `source`,
    /// as in `ndarray`'s `permuted_axes`. So `[1, 0]` transposes a matrix.
    ///
    /// # Panics
    /// Also if `axes` does not name each axis once.
    #[track_caller]
    pub fn copy_from_permuted(&mut self, source: &Self, axes: [usize; N]) {
        let team = source.team();
        assert!(
            team == self.team(),
            "an array of {} cannot copy from one of {team}",
            self.team()
        );
        assert!(
            (0..N).all(|axis| axes.contains(&axis)),
            "{axes:?} does not name each of {N} axes once"
        );
        let call = (self.call(CallKind::Redistribute))
            .with([self.offset(), source.offset()])
            .detail(patch::position_of([N; N], axes) as u32);
        team.collective(call, |collective| {
            collective.sync();
            let (to, from) = (self.shape(), patch::permuted(&source.shape(), axes));
            if to != from {
                job::fatal(format_args!(
                    "{call} has a destination of shape {to:?}, but a source of shape {from:?}"
                ));
            }
            let mut copy = Redistribution {
                to: self,
                from: source,
                axes,
            };
            copy.between_hosts(collective);
            copy.within_host();
            if team.has_shared_host() {
                collective.sync();
            }
        });
    }
}

/// Its patches are in the destination's axes.
struct Redistribution<'a, T, const N: usize> {
    to: &'a mut SymArray<T, N>,
    from: &'a SymArray<T, N>,
    axes: [usize; N],
}

impl<T: Pod, const N: usize> Redistribution<'_, T, N> {
    /// The cells that go from one member to another.
    fn cells(&self, sender: usize, receiver: usize) -> Patch<N> {
        let held = patch::permuted(&self.from.layout.owned_by(sender), self.axes);
        patch::overlap(&held, &self.to.layout.owned_by(receiver))
    }

    /// Where a member's part of the source has these cells.
    fn source(&self, pe: usize, cells: &Patch<N>) -> Window<N> {
        let mut own_axes = cells.clone();
        (0..N).for_each(|axis| own_axes[self.axes[axis]] = cells[axis].clone());
        self.from.layout.window(pe, &own_axes).permuted(self.axes)
    }

    fn store(&mut self, cells: &Patch<N>, window: Window<N>, values: &[T]) {
        let target = self.to.layout.window(self.from.team().my_pe(), cells);
        Pairing::new(window, target).copy(Cells::Apart(values, self.to.part.cells_mut()));
    }

    fn within_host(&mut self) {
        let (from, team) = (self.from, self.from.team());
        for pe in (team.my_pe()..team.n_pes()).chain(0..team.my_pe()) {
            let cells = self.cells(pe, team.my_pe());
            let first = team.peer(pe).address(from.part.memory.object.offset());
            if let Some(first) = first.filter(|_| patch::count(patch::shape_of(&cells)) > 0) {
                let len = patch::count(from.layout.padded(pe));
                // SAFETY: that is the member's part. The rounds around this show that it has the
                // array borrowed, so nobody writes to it.
                let theirs = unsafe { slice::from_raw_parts(first.as_ptr().cast(), len) };
                self.store(&cells, self.source(pe, &cells), theirs);
            }
        }
    }

    fn between_hosts(&mut self, collective: &Collective) {
        let team = self.from.team();
        let (me, n, limit) = (team.my_pe(), team.n_pes(), PIECE / size_of::<T>().max(1));
        let (mut out, mut into) = (Vec::new(), Vec::new());
        let dense = |piece: &Option<Patch<N>>| {
            Window::whole(piece.as_ref().map_or([0; N], patch::shape_of))
        };
        for shift in 1..n {
            let (to, from) = ((me + shift) % n, (me + n - shift) % n);
            let pieces = |partner: usize, cells: Patch<N>| {
                patch::pieces(cells, limit).take_while(move |_| !team.shares_host(partner))
            };
            let (mut sent, mut received) = (
                pieces(to, self.cells(me, to)),
                pieces(from, self.cells(from, me)),
            );
            while let (sent, received) = (sent.next(), received.next())
                && (sent.is_some() || received.is_some())
            {
                out.resize(dense(&sent).len(), T::zeroed());
                into.resize(dense(&received).len(), T::zeroed());
                if let Some(cells) = &sent {
                    let pack = Pairing::new(self.source(me, cells), dense(&sent));
                    pack.copy(Cells::Apart(self.from.part.cells(), &mut out));
                }
                collective.swap_with(to, cast_slice(&out), from, cast_slice_mut(&mut into));
                if let Some(cells) = &received {
                    self.store(cells, dense(&received), &into);
                }
            }
        }
    }
}
