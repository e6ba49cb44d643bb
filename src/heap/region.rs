//! Bytes that another process or a NIC may touch, with their bounds.
//!
//! A region is to such memory what a slice is to private memory. Every access is checked against
//! its length and follows the rules of [`raw`], so a race yields stale or torn bytes and no more.

use super::atomic::{Op, Scalar};
use super::raw;
use bytemuck::Pod;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, AtomicU64};

/// Bytes that can be read, and written unless it is a [`Source`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Region<'a, const WRITABLE: bool = true> {
    start: *mut u8,
    len: usize,
    lifetime: PhantomData<&'a [u8]>,
}

/// Bytes that can only be read.
pub(crate) type Source<'a> = Region<'a, false>;

// SAFETY: the rules of `raw` allow any thread to access a region at any time.
unsafe impl<const W: bool> Send for Region<'_, W> {}
// SAFETY: as above.
unsafe impl<const W: bool> Sync for Region<'_, W> {}

impl<'a, const W: bool> Region<'a, W> {
    pub const EMPTY: Self = Self::new(std::ptr::dangling_mut::<u128>().cast(), 0);

    #[inline(always)]
    const fn new(start: *mut u8, len: usize) -> Self {
        Self {
            start,
            len,
            lifetime: PhantomData,
        }
    }

    /// # Safety
    /// The bytes stay readable, and writable if `W`, for as long as the region or a copy of it is
    /// used. No Rust reference forbids the accesses that are made through it.
    #[inline(always)]
    pub unsafe fn from_raw(start: *const u8, len: usize) -> Self {
        Self::new(start.cast_mut(), len)
    }

    /// The same bytes, for an operation that outlasts the call that starts it.
    ///
    /// # Safety
    /// The memory stays valid for as long as the result or a copy of it is used.
    #[inline(always)]
    pub unsafe fn assume_static(self) -> Region<'static, W> {
        Region::new(self.start, self.len)
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    #[inline(always)]
    pub fn as_ptr(self) -> *mut u8 {
        self.start
    }

    #[inline(always)]
    pub fn source(self) -> Source<'a> {
        Region::new(self.start, self.len)
    }

    /// The `len` bytes from `start` on, if they lie inside.
    #[inline(always)]
    pub fn get(self, start: usize, len: usize) -> Option<Self> {
        (start <= self.len && len <= self.len - start)
            .then(|| Self::new(self.start.wrapping_add(start), len))
    }

    /// # Panics
    /// If the range does not lie inside.
    #[inline(always)]
    #[track_caller]
    pub fn slice(self, range: Range<usize>) -> Self {
        self.get(range.start, range.end.wrapping_sub(range.start))
            .expect("the range lies inside the region")
    }

    /// Takes the first `len` bytes off this region, and returns them.
    #[inline(always)]
    #[track_caller]
    pub fn split_off_front(&mut self, len: usize) -> Self {
        let front = self.slice(0..len);
        *self = Self::new(self.start.wrapping_add(len), self.len - len);
        front
    }

    /// Where `part` starts in this region, if all of it lies inside.
    #[inline(always)]
    pub fn position_of<const V: bool>(self, part: Region<V>) -> Option<usize> {
        let start = part.start.addr().wrapping_sub(self.start.addr());
        (start < self.len && part.len <= self.len - start).then_some(start)
    }

    /// The address of a `T` at `offset`, which must lie inside and be aligned to `align`.
    #[inline(always)]
    #[track_caller]
    fn place<T>(self, offset: usize, align: usize) -> *mut u8 {
        let place = self.slice(offset..offset.wrapping_add(size_of::<T>()));
        assert!(place.start.addr().is_multiple_of(align));
        place.start
    }

    #[cfg(test)]
    #[track_caller]
    pub fn load<T: Pod>(self, offset: usize) -> T {
        // SAFETY: `place` checks bounds and alignment.
        unsafe { raw::load(self.place::<T>(offset, align_of::<T>())) }
    }

    /// Appends the bytes to `words`, padded with zeros to a whole word.
    #[inline]
    pub fn append_to(self, words: &mut Vec<u64>) {
        if self.is_empty() {
            return;
        }
        let count = self.len.div_ceil(8);
        words.reserve(count);
        // SAFETY: the room was just reserved, and the zero and the copy fill all of it.
        unsafe {
            let end = words.as_mut_ptr().add(words.len());
            end.add(count - 1).write(0);
            raw::copy(self.start, end.cast(), self.len);
            words.set_len(words.len() + count);
        }
    }
}

/// `to.copy_from_slice(from)` for data that may be long, which [`raw::copy`] moves faster.
#[inline(always)]
#[track_caller]
pub(crate) fn copy_slice(to: &mut [u8], from: &[u8]) {
    Region::from(to).copy_from(from);
}

impl<'a> Region<'a> {
    /// Copies `from`, which may overlap this region.
    ///
    /// # Panics
    /// If the lengths differ.
    #[inline(always)]
    #[track_caller]
    pub fn copy_from<'b>(self, from: impl Into<Source<'b>>) {
        let from = from.into();
        assert!(from.len == self.len);
        // SAFETY: both regions are valid for that length.
        unsafe { raw::copy(from.start, self.start, self.len) }
    }

    /// Like [`copy_from`](Self::copy_from), but one aligned word takes one load and one store.
    #[inline(always)]
    #[track_caller]
    pub fn copy_whole_from(self, from: Source) {
        assert!(from.len == self.len);
        // SAFETY: both regions are valid for that length.
        unsafe { raw::copy_whole(from.start, self.start, self.len) }
    }

    #[inline(always)]
    #[track_caller]
    pub fn store<T: Pod>(self, offset: usize, value: T) {
        // SAFETY: `place` checks bounds and alignment.
        unsafe { raw::store(self.place::<T>(offset, align_of::<T>()), value) }
    }

    /// Applies an atomic operation, as [`Scalar::apply`] does, to the value at `offset`.
    #[inline(always)]
    #[track_caller]
    pub fn apply<T: Scalar>(self, offset: usize, op: Op, arguments: [T; 2], fetch: bool) -> T {
        let (place, [operand, compare]) = (self.place::<T>(offset, size_of::<T>()), arguments);
        // SAFETY: `place` checks bounds and alignment.
        unsafe { T::apply(place, op, operand, compare, fetch) }
    }

    /// The region as the library's own shared words, which every process reaches by atomics only.
    ///
    /// # Panics
    /// If it is not aligned for them.
    #[inline(always)]
    #[track_caller]
    pub fn words(self) -> &'a [AtomicU64] {
        assert!(self.start.cast::<u64>().is_aligned());
        // SAFETY: the words lie inside, and atomics permit writes by others behind a reference.
        unsafe { std::slice::from_raw_parts(self.start.cast(), self.len / 8) }
    }

    /// The first four bytes, as a word that processes can sleep on.
    pub fn futex_word(self) -> &'a AtomicU32 {
        // SAFETY: `place` checks bounds and alignment.
        unsafe { AtomicU32::from_ptr(self.place::<u32>(0, 4).cast()) }
    }
}

impl<'a> From<Region<'a>> for Source<'a> {
    #[inline(always)]
    fn from(region: Region<'a>) -> Self {
        region.source()
    }
}

impl<'a, T: Pod> From<&'a [T]> for Source<'a> {
    #[inline(always)]
    fn from(values: &'a [T]) -> Self {
        Self::new(values.as_ptr().cast_mut().cast(), size_of_val(values))
    }
}

impl<'a, T: Pod> From<&'a mut [T]> for Region<'a> {
    #[inline(always)]
    fn from(values: &'a mut [T]) -> Self {
        Self::new(values.as_mut_ptr().cast(), size_of_val(values))
    }
}

impl<'a> From<&'a [AtomicU64]> for Region<'a> {
    #[inline(always)]
    fn from(words: &'a [AtomicU64]) -> Self {
        Self::new(words.as_ptr().cast_mut().cast(), size_of_val(words))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_that_leaves_the_region_is_refused_even_if_it_wraps() {
        let mut words = [0u64; 4];
        let region = Region::from(&mut words[..]);
        assert_eq!(region.get(24, 8).map(Region::len), Some(8));
        assert_eq!(region.get(32, 0).map(Region::len), Some(0));
        for (start, len) in [(25, 8), (33, 0), (8, usize::MAX), (usize::MAX, 2)] {
            assert!(region.get(start, len).is_none(), "{start} {len}");
        }
        let (mut rest, middle) = (region, region.slice(8..24));
        assert_eq!(rest.split_off_front(16).position_of(middle), None);
        assert_eq!(region.position_of(rest), Some(16));
    }

    #[test]
    #[should_panic = "is_multiple_of"]
    fn a_misaligned_atomic_is_refused() {
        Region::from(&mut [0u64; 2][..]).apply(4, Op::Sum, [1u64; 2], false);
    }
}
