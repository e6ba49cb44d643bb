//! A view of all members' copies of a slice as one array.

use super::Distribution;
use super::batch::{self, Action, AllowedOn, Apply, Array, Get, Put};
use crate::op::{Atomic, AtomicOp};
use crate::{Access, ReadOnly, ReadWrite, Remote, RemoteSlice, SharedView, SymSlice, scope};
use bytemuck::Pod;
use std::borrow::Borrow;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;

/// Blocks of fewer bytes than this move faster as a batch than as a transfer each.
const SHORT_BLOCK: usize = 64;

/// All members' copies of a [`SymSlice`] as one array, laid out by a [`Distribution`].
///
/// Its *batches* take any number of scattered indices, from an iterator or a slice, in bounded
/// memory. Within a host they prefetch, and between hosts they share messages. Nothing here is
/// collective, and completion is as for single operations: what is read is there on return, and
/// what is written is complete after a [`quiet`](crate::Team::quiet) or a barrier. A batch's
/// operations on one element take effect in the order given.
///
/// ```
/// use symheap::prelude::*;
/// # let world = symheap::init()?;
/// let bins = Distribution::cyclic(&world, 100);
/// let counts = world.alloc_slice::<u64>(bins.max_local_len())?;
/// let counts = counts.global(bins);
///
/// counts.apply(Sum, [7, 42, 7].map(|bin| (bin, 1)));
/// world.barrier();
///
/// let mut seen = [0; 2];
/// counts.gather([42, 7], &mut seen);
/// assert_eq!(seen, [1, 2].map(|count| count * world.n_pes() as u64));
/// # Ok::<(), symheap::Error>(())
/// ```
///
/// # Panics
/// A batch panics at an index that is out of range, with its position and value, and if it has
/// more or fewer items than places for results. Some of the earlier items may have taken effect.
#[must_use = "a view does nothing by itself"]
pub struct Global<'a, T, A: Access = ReadWrite> {
    slice: &'a SymSlice<T>,
    /// It has the team's size, and fits the slice.
    distribution: Distribution,
    access: PhantomData<fn() -> A>,
}

impl<T, A: Access> Clone for Global<'_, T, A> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, A: Access> Copy for Global<'_, T, A> {}

impl<T: Pod, A: Access> fmt::Debug for Global<'_, T, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Global({:?}, {:?})", self.slice, self.distribution)
    }
}

impl<T: Pod> SymSlice<T> {
    /// All members' copies as one array. Not collective.
    ///
    /// # Panics
    /// If `distribution` is for a team of another size, or the slice is shorter than its
    /// [`max_local_len`](Distribution::max_local_len).
    #[track_caller]
    pub fn global(&self, distribution: Distribution) -> Global<'_, T> {
        Global::new(self, distribution)
    }
}

impl<'a, T: Pod> SharedView<'a, T> {
    /// All members' copies as one array, for reading.
    ///
    /// # Panics
    /// As for [`SymSlice::global`].
    #[track_caller]
    pub fn global(&self, distribution: Distribution) -> Global<'a, T, ReadOnly> {
        Global::new(self.0, distribution)
    }
}

impl<'a, T: Pod, A: Access> Global<'a, T, A> {
    #[track_caller]
    fn new(slice: &'a SymSlice<T>, distribution: Distribution) -> Self {
        let (n_pes, needed) = (slice.team().n_pes(), distribution.max_local_len());
        assert!(
            distribution.n_pes() == n_pes,
            "{distribution:?} cannot lay out a slice of a team of {n_pes} PEs; make it from the slice's team"
        );
        assert!(
            needed <= slice.len(),
            "{distribution:?} needs {needed} elements on a member, but the slice has {}; allocate max_local_len() of them",
            slice.len()
        );
        Self {
            slice,
            distribution,
            access: PhantomData,
        }
    }

    /// Its length and layout.
    #[inline]
    pub fn distribution(&self) -> Distribution {
        self.distribution
    }

    /// One element.
    ///
    /// # Panics
    /// If `index` is out of range.
    #[inline(always)]
    #[track_caller]
    pub fn at(&self, index: usize) -> Remote<'a, T, A> {
        let (pe, offset) = self.distribution.locate(index);
        self.slice.on(pe).with_access().at(offset)
    }

    /// Reads the elements from `start` on, whichever members have them.
    ///
    /// # Panics
    /// If the range runs past the end.
    #[track_caller]
    pub fn get(&self, start: usize, mut into: &mut [T]) {
        let range = self.range(start, into.len());
        if self.has_short_blocks() {
            return self.gather(range, into);
        }
        scope(|scope| {
            for run in self.runs(range) {
                let part = into.split_off_mut(..run.len());
                run.get_nb(scope, part.expect("the runs add up to the range"));
            }
        });
    }

    /// Reads the element at each index into the same position of `into`.
    #[inline]
    #[track_caller]
    pub fn gather(&self, indices: impl IntoIterator<Item: Borrow<usize>>, into: &mut [T]) {
        let items = indices.into_iter().map(|index| (*index.borrow(), ()));
        self.batch(Get, items, into);
    }

    #[inline(always)]
    #[track_caller]
    fn batch<X: Action<T> + AllowedOn<A>>(
        &self,
        action: X,
        items: impl Iterator<Item = (usize, X::Operand)>,
        results: &mut [T],
    ) {
        if X::IS_ATOMIC {
            self.slice.local().check_atomics();
        }
        let array = Array {
            object: &self.slice.object,
            distribution: self.distribution,
        };
        // SAFETY: the distribution fits the slice, the bound shows that this view allows the
        // action, and the elements were just found fit for it.
        unsafe { batch::run(array, action, items, results) }
    }

    fn has_short_blocks(&self) -> bool {
        self.distribution.block_len() * size_of::<T>() < SHORT_BLOCK
    }

    #[track_caller]
    fn range(&self, start: usize, count: usize) -> Range<usize> {
        let (end, len) = (start as u128 + count as u128, self.distribution.len());
        assert!(
            end <= len as u128,
            "range {start}..{end} is out of range for a global length of {len}"
        );
        start..start + count
    }

    /// The parts of `range` that lie in one block each.
    fn runs(&self, mut range: Range<usize>) -> impl Iterator<Item = RemoteSlice<'a, T, A>> {
        std::iter::from_fn(move || {
            let first = range.clone().next()?;
            let (pe, offset) = self.distribution.locate(first);
            let len = self.distribution.rest_of_block(first).min(range.len());
            range.start += len;
            Some(self.slice.on(pe).with_access().slice(offset..offset + len))
        })
    }
}

#[inline(always)]
fn owned<T: Copy>(
    items: impl IntoIterator<Item = (impl Borrow<usize>, impl Borrow<T>)>,
) -> impl Iterator<Item = (usize, T)> {
    items
        .into_iter()
        .map(|(index, value)| (*index.borrow(), *value.borrow()))
}

impl<T: Pod> Global<'_, T> {
    /// Writes `values` from `start` on, and returns when they may be changed again.
    ///
    /// # Panics
    /// If the range runs past the end; nothing is written then.
    #[track_caller]
    pub fn put(&self, start: usize, mut values: &[T]) {
        let range = self.range(start, values.len());
        if self.has_short_blocks() {
            return self.scatter(range.zip(values));
        }
        scope(|scope| {
            for run in self.runs(range) {
                let part = values.split_off(..run.len());
                run.put_nb(scope, part.expect("the runs add up to the range"));
            }
        });
    }

    /// Writes each value at its index, without waiting for it to arrive. For two slices, give
    /// `indices.iter().zip(values)`.
    #[inline]
    #[track_caller]
    pub fn scatter(&self, items: impl IntoIterator<Item = (impl Borrow<usize>, impl Borrow<T>)>) {
        self.batch(Put, owned::<T>(items), &mut []);
    }
}

impl<T: Atomic> Global<'_, T> {
    /// Applies an [operator](crate::op) atomically at each index, with that index's operand,
    /// without waiting.
    #[inline]
    #[track_caller]
    pub fn apply(
        &self,
        op: impl AtomicOp<T>,
        items: impl IntoIterator<Item = (impl Borrow<usize>, impl Borrow<T>)>,
    ) {
        self.batch(Apply::<_, false>(op), owned::<T>(items), &mut []);
    }

    /// Like [`apply`](Self::apply), and writes each value from before to the item's position in `old`.
    #[inline]
    #[track_caller]
    pub fn fetch_apply(
        &self,
        op: impl AtomicOp<T>,
        items: impl IntoIterator<Item = (impl Borrow<usize>, impl Borrow<T>)>,
        old: &mut [T],
    ) {
        self.batch(Apply::<_, true>(op), owned::<T>(items), old);
    }
}
