//! A view of consecutive elements on one PE.

use super::access::Marker;
use super::{Access, Context, Place, ReadWrite, Remote, Scope, check_len};
use bytemuck::Pod;
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, Range, RangeBounds};

/// Consecutive elements of a symmetric object on one PE, which may be this one.
///
/// What [`Remote`] says about completion and races holds here too, but a bulk transfer may tear
/// any element that another PE is writing.
#[must_use = "a view does nothing by itself"]
pub struct RemoteSlice<'a, T, A: Access = ReadWrite> {
    pub(super) place: Place,
    len: usize,
    marker: Marker<'a, T, A>,
}

impl<T, A: Access> Clone for RemoteSlice<'_, T, A> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, A: Access> Copy for RemoteSlice<'_, T, A> {}

impl<T, A: Access> fmt::Debug for RemoteSlice<'_, T, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the [{}; {}] at {}",
            std::any::type_name::<T>(),
            self.len,
            self.place
        )
    }
}

#[cold]
#[inline(never)]
#[track_caller]
fn bad_index(index: usize, len: usize) -> ! {
    panic!("index {index} is out of range for a symmetric slice of length {len}")
}

#[cold]
#[inline(never)]
#[track_caller]
fn bad_range(start: u128, end: u128, len: usize) -> ! {
    panic!("range {start}..{end} is out of range for a symmetric slice of length {len}")
}

#[inline(always)]
#[track_caller]
pub(crate) fn check_index(index: usize, len: usize) {
    if index >= len {
        bad_index(index, len);
    }
}

#[inline(always)]
#[track_caller]
pub(crate) fn check_range(range: impl RangeBounds<usize>, len: usize) -> Range<usize> {
    let start = match range.start_bound() {
        Bound::Included(&first) => first as u128,
        Bound::Excluded(&before) => before as u128 + 1,
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(&last) => last as u128 + 1,
        Bound::Excluded(&end) => end as u128,
        Bound::Unbounded => len as u128,
    };
    if start > end || end > len as u128 {
        bad_range(start, end, len);
    }
    start as usize..end as usize
}

impl<'a, T: Pod, A: Access> RemoteSlice<'a, T, A> {
    #[inline(always)]
    pub(super) fn new(place: Place, len: usize) -> Self {
        Self {
            place,
            len,
            marker: PhantomData,
        }
    }

    /// The same elements, for a view whose own access has been established.
    #[inline(always)]
    pub(crate) fn with_access<B: Access>(self) -> RemoteSlice<'a, T, B> {
        RemoteSlice::new(self.place, self.len)
    }

    /// Where the first element lies, and the context of the view's operations.
    #[cfg(feature = "cuda")]
    pub(crate) fn first(
        self,
    ) -> (
        &'static crate::transport::Peer,
        crate::transport::Ctx,
        crate::heap::Offset,
    ) {
        (self.place.peer, self.place.ctx, self.place.offset)
    }

    /// Panics if the elements cannot take atomic operations.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn check_atomics(self) {
        self.place.for_atomics::<T>();
    }

    /// The number of elements.
    #[inline(always)]
    pub fn len(self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    /// One element.
    ///
    /// # Panics
    /// If `index` is out of range.
    #[inline(always)]
    #[track_caller]
    pub fn at(self, index: usize) -> Remote<'a, T, A> {
        check_index(index, self.len);
        Remote::new(self.place.plus(index * size_of::<T>()))
    }

    /// A range of elements.
    ///
    /// # Panics
    /// If it is out of range, or ends before it starts.
    #[inline(always)]
    #[track_caller]
    pub fn slice(self, range: impl RangeBounds<usize>) -> Self {
        let Range { start, end } = check_range(range, self.len);
        Self::new(self.place.plus(start * size_of::<T>()), end - start)
    }

    /// The same view, with its operations on `context`.
    #[inline(always)]
    pub fn via(self, context: &Context) -> Self {
        Self::new(
            Place {
                ctx: context.0,
                ..self.place
            },
            self.len,
        )
    }

    /// Reads the elements into `into`.
    ///
    /// # Panics
    /// If the lengths differ, as in every transfer.
    #[inline(always)]
    #[track_caller]
    pub fn get(self, into: &mut [T]) {
        check_len(self.len, into.len());
        let Place {
            peer, offset, ctx, ..
        } = self.place;
        // SAFETY: a view is valid, and any bytes make a `T`.
        unsafe { peer.get(ctx, offset, into.into()) }
    }

    /// Starts to read the elements into `into`, where they are when the scope ends.
    #[inline(always)]
    #[track_caller]
    pub fn get_nb<'env>(self, scope: &Scope<'env>, into: &'env mut [T]) {
        check_len(self.len, into.len());
        let Place {
            peer, offset, ctx, ..
        } = self.place;
        // SAFETY: as in `get`; the scope waits before the borrow ends.
        unsafe { peer.get_nb(ctx, offset, into.into(), Some(&scope.done)) }
    }

    /// Reads the elements into a new vector.
    #[track_caller]
    #[must_use]
    pub fn to_vec(self) -> Vec<T> {
        let mut values = bytemuck::zeroed_vec(self.len);
        self.get(&mut values);
        values
    }
}

impl<T: Pod> RemoteSlice<'_, T> {
    /// Writes `values`, and returns when they may be changed again; they may not have arrived.
    ///
    /// # Panics
    /// If the lengths differ, as in every transfer.
    #[inline(always)]
    #[track_caller]
    pub fn put(self, values: &[T]) {
        check_len(self.len, values.len());
        let Place {
            peer, offset, ctx, ..
        } = self.place;
        // SAFETY: a view is valid, and a `T` has no padding.
        unsafe { peer.put(ctx, offset, values.into()) }
    }

    /// Starts to write `values`, which stay borrowed until the scope ends.
    #[inline(always)]
    #[track_caller]
    pub fn put_nb<'env>(self, scope: &Scope<'env>, values: &'env [T]) {
        check_len(self.len, values.len());
        let Place {
            peer, offset, ctx, ..
        } = self.place;
        // SAFETY: as in `put`; the scope waits before the borrow ends.
        unsafe { peer.put_nb(ctx, offset, values.into(), Some(&scope.done)) }
    }
}

impl<'a, T: Pod, A: Access, const N: usize> Remote<'a, [T; N], A> {
    /// The array's elements.
    #[inline(always)]
    pub fn as_slice(self) -> RemoteSlice<'a, T, A> {
        RemoteSlice::new(self.place, N)
    }
}

impl<T: Pod, A: Access> Remote<'_, T, A> {
    /// Starts to read the value into `into`, where it is when the scope ends.
    #[inline]
    #[track_caller]
    pub fn get_nb<'env>(self, scope: &Scope<'env>, into: &'env mut T) {
        if self.place.peer.is_same_host() {
            *into = self.get();
        } else {
            RemoteSlice::<T, A>::new(self.place, 1).get_nb(scope, std::slice::from_mut(into));
        }
    }
}
