//! Contiguous puts and gets, and puts with a signal.

use std::ffi::c_int;

use bytemuck::Pod;
use symheap::bridge::Op;

use crate::address::{Span, place, quick_place, size_of_many, source_place};
use crate::blocks::Blocks;
use crate::contexts::Ctx;
use crate::device::rma::{self as device, signal_op};
use crate::error::Routine;
use crate::state::device::{is_open, is_suspect};

#[inline]
pub unsafe fn p<T: Pod>(routine: Routine, ctx: Ctx, dest: *mut T, value: T, pe: c_int) {
    #[cold]
    #[inline(never)]
    unsafe fn called<T>(dest: *mut T, value: T, pe: c_int, ctx: Ctx, routine: Routine) {
        // SAFETY: the crate's conditions.
        unsafe { put(routine, ctx, dest, &value, 1, pe) }
    }
    // SAFETY: the crate's conditions; the place is an aligned `T`.
    unsafe {
        match quick_place(ctx, Span::word(dest), pe) {
            Some(place) => place.store(value),
            None => called(dest, value, pe, ctx, routine),
        }
    }
}

#[inline]
pub unsafe fn g<T: Pod>(routine: Routine, ctx: Ctx, source: *const T, pe: c_int) -> T {
    #[cold]
    #[inline(never)]
    unsafe fn called<T: Pod>(source: *const T, pe: c_int, ctx: Ctx, routine: Routine) -> T {
        let mut value = T::zeroed();
        // SAFETY: the crate's conditions.
        unsafe { get(routine, ctx, &mut value, source, 1, pe) };
        value
    }
    // SAFETY: the crate's conditions; the place is an aligned `T`.
    unsafe {
        match quick_place(ctx, Span::word(source), pe) {
            Some(place) => place.load(),
            None => called(source, pe, ctx, routine),
        }
    }
}

/// Defines a typed transfer as a call to one that counts bytes, which all types share.
macro_rules! transfers {
    ($($name:ident => $untyped:ident, $blocking:literal;)*) => {$(
        #[inline]
        pub unsafe fn $name<T>(routine: Routine, ctx: Ctx, dest: *mut T, source: *const T, nelems: usize, pe: c_int) {
            let len = size_of_many::<T>(routine, nelems);
            // SAFETY: the crate's conditions.
            unsafe { $untyped::<$blocking>(dest.cast(), source.cast(), len, pe, ctx, routine) }
        }
    )*};
}

transfers! {
    put => put_bytes, true;
    put_nbi => put_bytes, false;
    get => get_bytes, true;
    get_nbi => get_bytes, false;
}

#[inline(never)]
unsafe fn put_bytes<const BLOCKING: bool>(
    dest: *mut u8,
    source: *const u8,
    len: usize,
    pe: c_int,
    ctx: Ctx,
    routine: Routine,
) {
    // SAFETY: the crate's conditions; the place holds `len` bytes.
    unsafe {
        if len == 0 {
            ctx.route(routine, pe);
            return;
        }
        if is_suspect(source) && on_device(dest, source, len, pe, ctx, routine, true) {
            return;
        }
        let span = Span::bytes(dest, len);
        let place = quick_place(ctx, span, pe).unwrap_or_else(|| place(routine, ctx, span, pe));
        // One word goes as one store, since programs wait on such words.
        match len {
            8 if dest.addr().is_multiple_of(8) => {
                place.store(source.cast::<u64>().read_unaligned())
            }
            4 if dest.addr().is_multiple_of(4) => {
                place.store(source.cast::<u32>().read_unaligned())
            }
            _ if BLOCKING => place.put(source, len),
            _ => place.start_put(source, len),
        }
    }
}

#[inline(never)]
unsafe fn get_bytes<const BLOCKING: bool>(
    dest: *mut u8,
    source: *const u8,
    len: usize,
    pe: c_int,
    ctx: Ctx,
    routine: Routine,
) {
    // SAFETY: the crate's conditions; the place holds `len` bytes.
    unsafe {
        if len == 0 {
            ctx.route(routine, pe);
            return;
        }
        if is_suspect(dest) && on_device(dest, source, len, pe, ctx, routine, false) {
            return;
        }
        let span = Span::bytes(source, len);
        match quick_place(ctx, span, pe).or_else(|| source_place(routine, ctx, span, pe)) {
            Some(place) if BLOCKING => place.get(dest, len),
            Some(place) => place.start_get(dest, len),
            None => dest.copy_from(source, len),
        }
    }
}

/// Does a transfer if it has device memory, and says whether it has.
#[cold]
#[inline(never)]
unsafe fn on_device(
    dest: *mut u8,
    source: *const u8,
    len: usize,
    pe: c_int,
    ctx: Ctx,
    routine: Routine,
    is_put: bool,
) -> bool {
    let ends = [Blocks::one(dest, len), Blocks::one(source, len)];
    // SAFETY: the crate's conditions.
    unsafe { device::transfer(routine, ctx, None, is_put, ends, pe) }
}

macro_rules! signalling {
    ($($name:ident => $put:ident;)*) => {$(
        #[inline(never)]
        #[allow(clippy::too_many_arguments, reason = "the specification's signature")]
        pub unsafe fn $name<T>(
            routine: Routine, ctx: Ctx, dest: *mut T, source: *const T, nelems: usize,
            sig_addr: *mut u64, signal: u64, sig_op: c_int, pe: c_int,
        ) {
            // SAFETY: the crate's conditions. An atomic operation follows the thread's earlier puts.
            unsafe {
                let op = signal_op(routine, sig_op);
                if is_open() && device::word(routine, ctx, sig_addr, pe).is_some() {
                    put(routine, ctx, dest, source, nelems, pe);
                    return update_signal(routine, ctx, sig_addr, signal, pe, op);
                }
                let word = place(routine, ctx, Span::word(sig_addr), pe);
                $put(routine, ctx, dest, source, nelems, pe);
                word.apply(op, signal);
                word.flush();
            }
        }
    )*};
}

signalling! {
    put_signal => put;
    put_signal_nbi => put_nbi;
}

#[inline(always)]
unsafe fn update_signal(
    routine: Routine,
    ctx: Ctx,
    sig_addr: *mut u64,
    signal: u64,
    pe: c_int,
    op: Op,
) {
    let span = Span::word(sig_addr);
    // SAFETY: the crate's conditions; the place is an aligned word.
    unsafe {
        match quick_place(ctx, span, pe) {
            Some(word) => word.apply(op, signal),
            None if is_open() && device::signal(routine, ctx, None, sig_addr, op, signal, pe) => {}
            None => place(routine, ctx, span, pe).apply(op, signal),
        }
    }
}

#[inline]
pub unsafe fn signal_set(routine: Routine, ctx: Ctx, sig_addr: *mut u64, signal: u64, pe: c_int) {
    // SAFETY: the crate's conditions.
    unsafe { update_signal(routine, ctx, sig_addr, signal, pe, Op::Write) }
}

#[inline]
pub unsafe fn signal_add(routine: Routine, ctx: Ctx, sig_addr: *mut u64, signal: u64, pe: c_int) {
    // SAFETY: the crate's conditions.
    unsafe { update_signal(routine, ctx, sig_addr, signal, pe, Op::Sum) }
}
