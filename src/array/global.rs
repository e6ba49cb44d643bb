//! Global phases, in which every member reaches every cell by put, get and atomics.

use super::handle::{SymArray, axes};
use super::patch::{self, Patch};
use super::strided::{Pairing, Window};
use crate::job::NoUnwind;
use crate::op::AtomicOp;
use crate::team::CallKind;
use crate::{Remote, RemoteSlice, scope};
use bytemuck::Pod;
use ndarray::{Array, ArrayView, ArrayViewMut, Dim, Dimension};
use std::array::from_fn;
use std::mem::take;
use std::ops::Range;

/// A whole array, inside a [global phase](SymArray::global_phase).
///
/// Its operations are ordered as those of a [`RemoteSlice`] are, and all are complete when the phase ends.
///
/// # Panics
/// Each call panics if its patch is out of range, or its values have another shape.
#[derive(Clone, Copy, Debug)]
pub struct GlobalView<'a, T: Pod, const N: usize>(&'a SymArray<T, N>);

impl<T: Pod, const N: usize> SymArray<T, N> {
    /// Runs `body` while every member may read and write any cell. Collective: it starts and ends
    /// with a barrier. A panic inside it ends the job.
    ///
    /// ```
    /// # use symheap::{array::Grid, ndarray::array, prelude::*};
    /// # let world = symheap::init()?;
    /// let mut u = world.alloc_array::<u64, 2>(&Grid::new([4, 4]))?;
    /// u.global_phase(|all| all.apply(Sum, [1..2, 0..2], array![[1, 2]].view()));
    /// let cell = u.global_phase(|all| all.at([1, 1]).get());
    /// assert_eq!(cell, 2 * world.n_pes() as u64);
    /// # Ok::<(), symheap::Error>(())
    /// ```
    #[track_caller]
    pub fn global_phase<R>(&mut self, body: impl FnOnce(GlobalView<'_, T, N>) -> R) -> R {
        self.open(body)
    }

    /// A global phase, which must only read unless the caller has borrowed the array exclusively.
    #[track_caller]
    pub(super) fn open<R>(&self, body: impl FnOnce(GlobalView<'_, T, N>) -> R) -> R {
        let leave = self.call(CallKind::LeaveGlobalPhase);
        self.team()
            .barrier_as(self.call(CallKind::EnterGlobalPhase));
        NoUnwind("a global phase").run(|| {
            let span = self.team().phase_span("global phase", leave.origin);
            let result = body(GlobalView(self));
            drop(span);
            self.team().barrier_as(leave);
            result
        })
    }
}

impl<'a, T: Pod, const N: usize> GlobalView<'a, T, N> {
    /// The shape of the whole array.
    pub fn shape(self) -> [usize; N] {
        self.0.shape()
    }

    /// The indices of this member's cells.
    pub fn owned(self) -> [Range<usize>; N] {
        self.0.owned()
    }

    /// One cell.
    #[track_caller]
    pub fn at(self, index: [usize; N]) -> Remote<'a, T> {
        let pe = self.0.owner(index);
        let window = self.0.layout.window(pe, &index.map(|at| at..at + 1));
        self.0.part.memory.on(pe).at(window.first)
    }

    /// Reads a patch into a slice in row-major order.
    pub(super) fn read(self, patch: &Patch<N>, values: &mut [T]) {
        let mut runs = Vec::new();
        self.for_each_run(patch, |pe, cells, first| {
            match self.0.team().shares_host(pe) {
                true => cells.get(&mut values[first..][..cells.len()]),
                false => runs.push((first, cells)),
            }
        });
        runs.sort_unstable_by_key(|&(first, _)| first);
        scope(|scope| {
            let (mut rest, mut done) = (values, 0);
            for (first, cells) in runs {
                let into;
                (into, rest) = take(&mut rest)[first - done..].split_at_mut(cells.len());
                done = first + cells.len();
                cells.get_nb(scope, into);
            }
        });
    }

    /// Writes a patch from a slice in row-major order.
    pub(super) fn write(self, patch: &Patch<N>, values: &[T]) {
        scope(|scope| {
            self.for_each_run(patch, |_, cells, first| {
                cells.put_nb(scope, &values[first..][..cells.len()])
            });
        });
    }

    /// Gives `visit` each run of consecutive cells, between its owner and its position in the patch.
    fn for_each_run(
        self,
        patch: &Patch<N>,
        mut visit: impl FnMut(usize, RemoteSlice<'a, T>, usize),
    ) {
        let (layout, dense) = (&self.0.layout, Window::whole(patch::shape_of(patch)));
        for (pe, cells) in layout.owners(patch) {
            let (memory, theirs) = (self.0.part.memory.on(pe), layout.window(pe, &cells));
            let ours = dense.part(
                from_fn(|axis| cells[axis].start - patch[axis].start),
                theirs.shape,
            );
            Pairing::new(theirs, ours)
                .for_each_run(|[at, first], len| visit(pe, memory.slice(at..at + len), first));
        }
    }

    #[track_caller]
    fn check(self, patch: &Patch<N>, values: &[usize]) {
        let shape = self.shape();
        assert!(
            (0..N)
                .all(|axis| patch[axis].start <= patch[axis].end && patch[axis].end <= shape[axis]),
            "the patch {patch:?} is out of range for an array of shape {shape:?}"
        );
        let needed = patch::shape_of(patch);
        assert!(
            needed == values,
            "the values have the shape {values:?}, but the patch {patch:?} has {needed:?}"
        );
    }
}

impl<T: Pod, const N: usize> GlobalView<'_, T, N>
where
    Dim<[usize; N]>: Dimension,
{
    /// Reads a patch into a new array.
    #[track_caller]
    #[must_use]
    pub fn get(self, patch: [Range<usize>; N]) -> Array<T, Dim<[usize; N]>> {
        let shape = patch::shape_of(&patch);
        self.check(&patch, &shape);
        let mut values = bytemuck::zeroed_vec(patch::count(shape));
        self.read(&patch, &mut values);
        Array::from_shape_vec(axes(shape), values).expect("there is a value for each cell")
    }

    /// Reads a patch into `values`.
    #[track_caller]
    pub fn get_into(
        self,
        patch: [Range<usize>; N],
        mut values: ArrayViewMut<'_, T, Dim<[usize; N]>>,
    ) {
        self.check(&patch, values.shape());
        match values.as_slice_mut() {
            Some(values) => self.read(&patch, values),
            None => values.assign(&self.get(patch)),
        }
    }

    /// Writes `values` to a patch.
    #[track_caller]
    pub fn put(self, patch: [Range<usize>; N], values: ArrayView<'_, T, Dim<[usize; N]>>) {
        self.check(&patch, values.shape());
        let values = values.as_standard_layout();
        self.write(&patch, values.as_slice().expect("the layout is standard"));
    }

    /// Applies `op` to each cell of a patch, atomically for that cell, with its value as the operand.
    #[track_caller]
    pub fn apply(
        self,
        op: impl AtomicOp<T>,
        patch: [Range<usize>; N],
        values: ArrayView<'_, T, Dim<[usize; N]>>,
    ) where
        T: crate::op::Atomic,
    {
        self.check(&patch, values.shape());
        let values = values.as_standard_layout();
        let values = values.as_slice().expect("the layout is standard");
        self.for_each_run(&patch, |_, cells, first| {
            cells.apply(op, &values[first..][..cells.len()])
        });
    }
}
