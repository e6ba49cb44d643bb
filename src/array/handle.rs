//! The array's handle: its allocation, its layout, and views of this member's part.
//!
//! **Invariant.** Another PE touches a member's cells only while that member is inside the matching
//! collective call, and writes to them only if that call has borrowed the handle exclusively.

use super::ghost_plan::GhostPlan;
use super::grid::Grid;
use super::layout::Layout;
use super::patch;
use super::strided::Window;
use crate::halo::{Exchange, element_fact};
use crate::team::{Call, CallKind, Origin, Team};
use crate::{Element, Result, SymSlice};
use bytemuck::Pod;
use ndarray::{ArrayView, ArrayViewMut, Dim, Dimension, ShapeBuilder, StrideShape};
use std::ops::Range;
use std::{fmt, slice};

/// `ndarray`'s name for `N` dimensions.
pub(super) type Axes<const N: usize> = Dim<[usize; N]>;

/// An [array](super) of `N` dimensions, of which each member of a team owns one block.
///
/// Dropping it is local and never blocks.
pub struct SymArray<T, const N: usize> {
    pub(super) part: Part<T, N>,
    pub(super) layout: Layout<N>,
    pub(super) plan: GhostPlan<T, N>,
    pub(super) exchange: Exchange<T>,
    /// Whether the ghost cells beyond open and constant edges hold their values.
    pub(super) has_edges: bool,
}

/// This member's cells, inside its ghost cells.
pub(super) struct Part<T, const N: usize> {
    /// As long as the largest member's, but touched only as far as this one's goes.
    pub memory: SymSlice<T>,
    pub padded: Window<N>,
    pub owned: Window<N>,
}

impl<T: Pod, const N: usize> Part<T, N> {
    #[inline]
    pub fn cells(&self) -> &[T] {
        // SAFETY: the object is that long, and by the invariant nobody writes while it is borrowed.
        // A global phase, in which others do, does not call this.
        unsafe { slice::from_raw_parts(self.memory.as_ptr().cast(), self.padded.len()) }
    }

    #[inline]
    pub fn cells_mut(&mut self) -> &mut [T] {
        // SAFETY: as above, and no call that lets others read is under way.
        unsafe { slice::from_raw_parts_mut(self.memory.as_ptr().cast(), self.padded.len()) }
    }
}

impl<T: Pod, const N: usize> Part<T, N>
where
    Axes<N>: Dimension,
{
    /// `window` is `padded` or `owned`.
    #[inline]
    pub fn view(&self, window: Window<N>) -> ArrayView<'_, T, Axes<N>> {
        let (first, shape) = geometry(window);
        // SAFETY: the window is the padded part or a box in it, and so has no cell twice.
        unsafe { ArrayView::from_shape_ptr(shape, self.cells().as_ptr().add(first)) }
    }

    #[inline]
    pub fn view_mut(&mut self, window: Window<N>) -> ArrayViewMut<'_, T, Axes<N>> {
        let (first, shape) = geometry(window);
        // SAFETY: as above.
        unsafe { ArrayViewMut::from_shape_ptr(shape, self.cells_mut().as_mut_ptr().add(first)) }
    }
}

#[inline]
pub(super) fn axes<const N: usize>(lens: [usize; N]) -> Axes<N>
where
    Axes<N>: Dimension,
{
    let mut axes = Axes::<N>::zeros(N);
    (0..N).for_each(|axis| axes[axis] = lens[axis]);
    axes
}

#[inline]
fn geometry<const N: usize>(window: Window<N>) -> (usize, StrideShape<Axes<N>>)
where
    Axes<N>: Dimension,
{
    let shape = axes(window.shape);
    match window.len() {
        0 => (0, shape.into()),
        _ => (
            window.first,
            shape.strides(axes(window.steps.map(isize::unsigned_abs))),
        ),
    }
}

impl Team {
    /// Allocates a zeroed [array](crate::array). Collective.
    ///
    /// The largest part counts against every member's heap, but each touches only its own.
    ///
    /// # Errors
    /// If the members' grids or element types differ, the grid contradicts itself or the team's size,
    /// or the heap is full. Every member gets the same error.
    #[track_caller]
    pub fn alloc_array<T: Element, const N: usize>(&self, grid: &Grid<N>) -> Result<SymArray<T, N>>
    where
        Dim<[usize; N]>: Dimension,
    {
        const { assert!(N > 0, "an array has at least one dimension") };
        let facts = [&[element_fact::<T>()][..], &grid.facts()].concat();
        self.check_same(Call::new(CallKind::AllocateArray, Origin::caller()), &facts)?;
        let (me, layout) = (self.my_pe(), Layout::new(grid, self.n_pes())?);
        let padded = Window::whole(layout.padded(me));
        let part = Part {
            memory: self.alloc_uneven(padded.len())?,
            padded,
            owned: layout.window(me, &layout.owned_by(me)),
        };
        let (plan, links) = self.agree_as(GhostPlan::new(grid, &layout, me), Origin::caller())?;
        let exchange = Exchange::new(self, links.into_iter())?;
        Ok(SymArray {
            part,
            layout,
            plan,
            exchange,
            has_edges: false,
        })
    }
}

impl<T: Pod, const N: usize> SymArray<T, N> {
    /// The team that allocated it.
    pub fn team(&self) -> &Team {
        self.part.memory.team()
    }

    /// The shape of the whole array.
    pub fn shape(&self) -> [usize; N] {
        self.layout.shape
    }

    /// The number of members along each axis.
    pub fn pes(&self) -> [usize; N] {
        self.layout.pes
    }

    /// The indices of this member's cells.
    pub fn owned(&self) -> [Range<usize>; N] {
        self.layout.owned_by(self.team().my_pe())
    }

    /// The indices of the cells of member `pe`.
    ///
    /// # Panics
    /// If the team has no such member.
    #[track_caller]
    pub fn owned_by(&self, pe: usize) -> [Range<usize>; N] {
        self.team().peer(pe);
        self.layout.owned_by(pe)
    }

    /// The member that has the cell at `index`.
    ///
    /// # Panics
    /// If that is out of range.
    #[track_caller]
    pub fn owner(&self, index: [usize; N]) -> usize {
        let shape = self.shape();
        assert!(
            (0..N).all(|axis| index[axis] < shape[axis]),
            "the index {index:?} is out of range for an array of shape {shape:?}"
        );
        self.layout.owner(index)
    }

    /// The indices in the whole array of this member's cells, in the order in which a view iterates.
    pub fn owned_indices(&self) -> impl Iterator<Item = [usize; N]> + use<T, N> {
        patch::indices(&self.owned())
    }

    /// What names the array in a collective call.
    pub(super) fn offset(&self) -> usize {
        self.part.memory.object.offset().0
    }

    /// A call on this array, from the caller's line.
    #[track_caller]
    pub(super) fn call(&self, kind: CallKind) -> Call {
        Call::new(kind, Origin::caller()).with([self.offset(), 0])
    }
}

impl<T: Pod, const N: usize> SymArray<T, N>
where
    Dim<[usize; N]>: Dimension,
{
    /// This member's cells, indexed from 0.
    #[inline]
    pub fn view(&self) -> ArrayView<'_, T, Dim<[usize; N]>> {
        self.part.view(self.part.owned)
    }

    /// This member's cells, for writing.
    #[inline]
    pub fn view_mut(&mut self) -> ArrayViewMut<'_, T, Dim<[usize; N]>> {
        self.part.view_mut(self.part.owned)
    }

    /// Sets each of this member's cells to `value` of its index in the whole array.
    pub fn fill_with(&mut self, mut value: impl FnMut([usize; N]) -> T) {
        let indices = self.owned_indices();
        (self.view_mut().into_iter().zip(indices)).for_each(|(cell, index)| *cell = value(index));
    }
}

impl<T: Pod, const N: usize> fmt::Debug for SymArray<T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (owned, shape) = (self.owned(), self.shape());
        write!(f, "SymArray({owned:?} of {shape:?} in {})", self.team())
    }
}
