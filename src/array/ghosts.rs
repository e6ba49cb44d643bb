//! Refreshing ghost cells, and accumulating them back. Each is one [exchange](crate::halo).

use super::handle::{Axes, SymArray};
use super::strided::{Cells, Pairing};
use crate::halo::{Direction, meanwhile};
use crate::job::NoUnwind;
use crate::op::ReduceOp;
use crate::team::CallKind;
use bytemuck::Pod;
use ndarray::{ArrayView, ArrayViewMut, Dim, Dimension};

mod sealed {
    pub trait Sealed {
        /// A view of each array's own cells. It is not declared beside the method that returns it,
        /// which would demand `Self: 'a` of every `'a`.
        type Borrowed<'a>;

        /// Sends the cells that other members show.
        #[track_caller]
        fn start(&mut self);
    }
}
use sealed::Sealed;

/// Arrays whose ghost cells are [refreshed together](with_ghosts): a `&mut SymArray`, a tuple of up to
/// six, or an array of any number. These nest. It is sealed.
pub trait Arrays: Sealed {
    /// A view of each, in the same arrangement.
    type Views;

    #[doc(hidden)]
    fn owned(&self) -> Self::Borrowed<'_>;

    #[doc(hidden)]
    fn finish(self) -> Self::Views;
}

/// Does [`SymArray::with_ghosts`] on several arrays, with one wait. Collective.
///
/// ```
/// # use symheap::array::{Grid, with_ghosts};
/// # let world = symheap::init()?;
/// let grid = Grid::new([8, 8]).ghosts(1);
/// let mut speed = world.alloc_array::<f64, 2>(&grid)?;
/// let mut is_wall = world.alloc_array::<u8, 2>(&grid)?;
/// let (speed, is_wall) = with_ghosts((&mut speed, &mut is_wall));
/// assert_eq!(speed.dim(), is_wall.dim());
/// # Ok::<(), symheap::Error>(())
/// ```
#[inline]
#[track_caller]
pub fn with_ghosts<A: Arrays>(arrays: A) -> A::Views {
    with_ghosts_while(arrays, |_| ())
}

/// Does [`SymArray::with_ghosts_while`] on several arrays. Collective. `work` gets a view of each
/// array's own cells, in the same arrangement.
#[inline]
#[track_caller]
pub fn with_ghosts_while<A: Arrays>(
    mut arrays: A,
    work: impl for<'a> FnOnce(A::Borrowed<'a>),
) -> A::Views {
    arrays.start();
    meanwhile(|| work(arrays.owned()));
    arrays.finish()
}

impl<T: Pod, const N: usize> Sealed for &mut SymArray<T, N> {
    type Borrowed<'a> = ArrayView<'a, T, Dim<[usize; N]>>;

    fn start(&mut self) {
        let call = self.exchange.call(CallKind::RefreshGhosts);
        let (routes, cells) = (&self.plan.routes, self.part.cells());
        self.exchange.start(call, Direction::Out, |link, message| {
            (routes[link].lent.iter()).for_each(|lent| lent.copy(Cells::Apart(cells, message)));
        });
    }
}

impl<'array, T: Pod, const N: usize> Arrays for &'array mut SymArray<T, N>
where
    Axes<N>: Dimension,
{
    type Views = ArrayView<'array, T, Dim<[usize; N]>>;

    #[inline]
    fn owned(&self) -> Self::Borrowed<'_> {
        self.view()
    }

    fn finish(self) -> Self::Views {
        let (plan, cells) = (&self.plan, self.part.cells_mut());
        if !std::mem::replace(&mut self.has_edges, true) {
            plan.fill_edges(cells);
        }
        plan.copy_own(cells);
        self.exchange.finish(|link, message| {
            (plan.routes[link].shown.iter())
                .for_each(|shown| shown.copy(Cells::Apart(message, cells)));
        });
        self.part.view(self.part.padded)
    }
}

impl<A: Arrays, const COUNT: usize> Sealed for [A; COUNT] {
    type Borrowed<'a> = [A::Borrowed<'a>; COUNT];

    fn start(&mut self) {
        for arrays in self {
            arrays.start();
        }
    }
}

impl<A: Arrays, const COUNT: usize> Arrays for [A; COUNT] {
    type Views = [A::Views; COUNT];

    fn owned(&self) -> Self::Borrowed<'_> {
        self.each_ref().map(A::owned)
    }

    fn finish(self) -> Self::Views {
        self.map(A::finish)
    }
}

macro_rules! tuples {
    ($(($($arrays:ident $index:tt),*))*) => {$(
        impl<$($arrays: Arrays),*> Sealed for ($($arrays,)*) {
            type Borrowed<'a> = ($($arrays::Borrowed<'a>,)*);

            fn start(&mut self) {
                $(self.$index.start();)*
            }
        }

        impl<$($arrays: Arrays),*> Arrays for ($($arrays,)*) {
            type Views = ($($arrays::Views,)*);

            fn owned(&self) -> Self::Borrowed<'_> {
                ($(self.$index.owned(),)*)
            }

            fn finish(self) -> Self::Views {
                ($(self.$index.finish(),)*)
            }
        }
    )*};
}

crate::sym::for_tuples!(tuples);

/// Ghost cells. These calls are collective, but wait only for the members whose cells this one shows
/// or that show its cells, and allocate nothing. A panic in one of their closures ends the job.
impl<T: Pod, const N: usize> SymArray<T, N>
where
    Dim<[usize; N]>: Dimension,
{
    /// Refreshes the ghost cells, and returns this member's cells inside them. So with ghosts of
    /// width 1, the first owned cell has the index 1 on every axis.
    #[inline]
    #[track_caller]
    pub fn with_ghosts(&mut self) -> ArrayView<'_, T, Dim<[usize; N]>> {
        with_ghosts(self)
    }

    /// Does [`with_ghosts`](Self::with_ghosts), and runs `work` on the owned cells while the others
    /// travel.
    #[inline]
    #[track_caller]
    pub fn with_ghosts_while(
        &mut self,
        work: impl FnOnce(ArrayView<'_, T, Dim<[usize; N]>>),
    ) -> ArrayView<'_, T, Dim<[usize; N]>> {
        with_ghosts_while(self, |owned| work(owned))
    }

    /// Lets `contribute` write to this member's cells and its ghost cells, which start as `identity`.
    /// It then combines each ghost cell into the cell that it shows, in an order that is the same in
    /// every run. What lies beyond an open or constant edge is dropped.
    ///
    /// ```
    /// # use symheap::{array::Grid, prelude::*};
    /// # let world = symheap::init()?;
    /// let mut charge = world.alloc_array::<f64, 1>(&Grid::new([64]).ghosts(1).periodic([true]))?;
    /// charge.accumulate_ghosts(Sum, 0.0, |mut padded| padded[0] += 0.5);
    /// assert_eq!(charge.view().last(), Some(&0.5));
    /// # Ok::<(), symheap::Error>(())
    /// ```
    #[track_caller]
    pub fn accumulate_ghosts<O: ReduceOp<T>, R>(
        &mut self,
        op: O,
        identity: T,
        contribute: impl FnOnce(ArrayViewMut<'_, T, Dim<[usize; N]>>) -> R,
    ) -> R {
        let call = self
            .exchange
            .call(CallKind::AccumulateGhosts)
            .detail(O::CODE);
        NoUnwind("accumulate_ghosts").run(|| {
            self.has_edges = false;
            self.plan.fill_ghosts(self.part.cells_mut(), identity);
            let result = contribute(self.part.view_mut(self.part.padded));
            let (plan, cells) = (&self.plan, self.part.cells_mut());
            let fold = |cell, more| op.combine(cell, more);
            self.exchange.start(call, Direction::Back, |link, message| {
                back(&plan.routes[link].shown)
                    .for_each(|shown| shown.copy(Cells::Apart(cells, message)));
            });
            meanwhile(|| back(&plan.own).for_each(|own| own.fold(Cells::Within(cells), fold)));
            self.exchange.finish(|link, message| {
                back(&plan.routes[link].lent)
                    .for_each(|lent| lent.fold(Cells::Apart(message, cells), fold));
            });
            result
        })
    }
}

fn back<const N: usize>(pairings: &[Pairing<N>]) -> impl Iterator<Item = Pairing<N>> {
    pairings.iter().map(Pairing::back)
}
