//! Strided and block-strided puts and gets.

#![allow(clippy::too_many_arguments, reason = "the specification's signatures")]

use std::ffi::c_int;

use crate::address::{Span, place, size_of_many, source_place};
use crate::contexts::Ctx;
use crate::error::{Routine, check_local, fail};

/// Equal blocks at a fixed distance, which may be zero or negative. All in bytes.
#[derive(Clone, Copy)]
pub struct Blocks {
    pub first: *mut u8,
    pub stride: isize,
    pub len: usize,
    pub count: usize,
}

impl Blocks {
    /// `stride` and `len` count elements.
    pub fn new<T>(
        routine: Routine,
        first: *const T,
        stride: isize,
        len: usize,
        count: usize,
    ) -> Self {
        let bytes = size_of_many::<T>(routine, len);
        let step = stride.checked_mul(size_of::<T>() as isize).filter(|step| {
            let reach = step.unsigned_abs().checked_mul(count.saturating_sub(1));
            reach
                .and_then(|reach| reach.checked_add(bytes))
                .is_some_and(|all| all <= isize::MAX as usize)
        });
        let Some(step) = step else {
            fail!(
                routine,
                "{count} blocks of {len} elements at a stride of {stride} are more than memory can hold"
            );
        };
        Self {
            first: first.cast_mut().cast(),
            stride: step,
            len: bytes,
            count,
        }
    }

    pub fn is_empty(self) -> bool {
        self.len == 0 || self.count == 0
    }

    pub fn block(self, index: usize) -> *mut u8 {
        self.first.wrapping_offset(self.stride * index as isize)
    }

    /// All from the lowest block to the highest, and where in that the first block starts.
    /// There must be a block.
    pub fn span(self) -> (Span, usize) {
        let reach = self.stride.unsigned_abs() * (self.count - 1);
        let lead = if self.stride < 0 { reach } else { 0 };
        (
            Span::bytes(self.first.wrapping_sub(lead), reach + self.len),
            lead,
        )
    }
}

#[inline]
pub unsafe fn iput<T>(
    routine: Routine,
    ctx: Ctx,
    dest: *mut T,
    source: *const T,
    dst: isize,
    sst: isize,
    nelems: usize,
    pe: c_int,
) {
    // SAFETY: the crate's conditions.
    unsafe { ibput(routine, ctx, dest, source, dst, sst, 1, nelems, pe) }
}

#[inline]
pub unsafe fn iget<T>(
    routine: Routine,
    ctx: Ctx,
    dest: *mut T,
    source: *const T,
    dst: isize,
    sst: isize,
    nelems: usize,
    pe: c_int,
) {
    // SAFETY: the crate's conditions.
    unsafe { ibget(routine, ctx, dest, source, dst, sst, 1, nelems, pe) }
}

#[inline(never)]
pub unsafe fn ibput<T>(
    routine: Routine,
    ctx: Ctx,
    dest: *mut T,
    source: *const T,
    dst: isize,
    sst: isize,
    bsize: usize,
    nblocks: usize,
    pe: c_int,
) {
    let to = Blocks::new(routine, dest, dst, bsize, nblocks);
    let from = Blocks::new(routine, source, sst, bsize, nblocks);
    // SAFETY: the crate's conditions.
    unsafe { put_blocks(routine, ctx, to, from, pe) }
}

#[inline(never)]
pub unsafe fn ibget<T>(
    routine: Routine,
    ctx: Ctx,
    dest: *mut T,
    source: *const T,
    dst: isize,
    sst: isize,
    bsize: usize,
    nblocks: usize,
    pe: c_int,
) {
    let to = Blocks::new(routine, dest, dst, bsize, nblocks);
    let from = Blocks::new(routine, source, sst, bsize, nblocks);
    // SAFETY: the crate's conditions.
    unsafe { get_blocks(routine, ctx, to, from, pe) }
}

#[inline(never)]
unsafe fn put_blocks(routine: Routine, ctx: Ctx, to: Blocks, from: Blocks, pe: c_int) {
    // SAFETY: the crate's conditions; every block lies in the span.
    unsafe {
        if to.is_empty() {
            ctx.route(routine, pe);
            return;
        }
        check_local(routine, "source", from.first);
        let (span, lead) = to.span();
        let first = place(routine, ctx, span, pe).advanced(lead as isize);
        first.put_blocks(to.stride, from.first, from.stride, to.len, to.count);
    }
}

#[inline(never)]
unsafe fn get_blocks(routine: Routine, ctx: Ctx, to: Blocks, from: Blocks, pe: c_int) {
    // SAFETY: the crate's conditions; every block lies in the span.
    unsafe {
        if to.is_empty() {
            ctx.route(routine, pe);
            return;
        }
        check_local(routine, "dest", to.first);
        let (span, lead) = from.span();
        match source_place(routine, ctx, span, pe) {
            Some(place) => place.advanced(lead as isize).get_blocks(
                from.stride,
                to.first,
                to.stride,
                to.len,
                to.count,
            ),
            None => {
                (0..to.count).for_each(|index| to.block(index).copy_from(from.block(index), to.len))
            }
        }
    }
}
