//! Strided and block-strided puts and gets.

#![allow(clippy::too_many_arguments, reason = "the specification's signatures")]

use std::ffi::c_int;

use crate::address::{place, source_place};
use crate::blocks::Blocks;
use crate::contexts::Ctx;
use crate::device::rma::transfer;
use crate::error::Routine;
use crate::state::device::is_suspect;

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
        if is_suspect(from.first) && transfer(routine, ctx, None, true, [to, from], pe) {
            return;
        }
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
        if is_suspect(to.first) && transfer(routine, ctx, None, false, [to, from], pe) {
            return;
        }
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
