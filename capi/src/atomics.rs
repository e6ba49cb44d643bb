//! Atomic memory operations.

use std::ffi::c_int;

use symheap::bridge::{Op, Place, Scalar};

use crate::address::{Span, place, quick_place, source_place};
use crate::contexts::Ctx;
use crate::error::Routine;
use crate::state::device::check_local;

/// Runs `operation` on the word at `dest` on `pe`.
#[inline(always)]
unsafe fn on_word<T, R>(
    routine: Routine,
    ctx: Ctx,
    dest: *const T,
    pe: c_int,
    operation: impl FnOnce(Place) -> R,
) -> R {
    #[cold]
    #[inline(never)]
    unsafe fn called<T, R>(
        dest: *const T,
        operation: impl FnOnce(Place) -> R,
        pe: c_int,
        ctx: Ctx,
        routine: Routine,
    ) -> R {
        // SAFETY: the crate's conditions.
        operation(unsafe { place(routine, ctx, Span::word(dest), pe) })
    }
    // SAFETY: the crate's conditions.
    unsafe {
        match quick_place(ctx, Span::word(dest), pe) {
            Some(place) => operation(place),
            None => called(dest, operation, pe, ctx, routine),
        }
    }
}

/// Defines the blocking and the non-blocking form that return the value from before.
macro_rules! fetching {
    ($($fetch:ident, $fetch_nbi:ident($($parameter:ident),*) => $op:ident($operand:expr, $compare:expr);)*) => {$(
        #[inline]
        pub unsafe fn $fetch<T: Scalar + From<u8>>(routine: Routine, ctx: Ctx, dest: *mut T, $($parameter: T,)* pe: c_int) -> T {
            // SAFETY: the crate's conditions; the place is an aligned `T`.
            unsafe { on_word(routine, ctx, dest, pe, move |word| word.fetch(Op::$op, [$operand, $compare])) }
        }

        #[inline]
        pub unsafe fn $fetch_nbi<T: Scalar + From<u8>>(routine: Routine, ctx: Ctx, old: *mut T, dest: *mut T, $($parameter: T,)* pe: c_int) {
            check_local(routine, "fetch", old);
            // SAFETY: the crate's conditions; the place is an aligned `T`.
            unsafe { on_word(routine, ctx, dest, pe, move |word| word.start_fetch(Op::$op, [$operand, $compare], old)) }
        }
    )*};
}

/// Defines the forms that return nothing.
macro_rules! updates {
    ($($name:ident($($parameter:ident)?) => $op:ident($operand:expr);)*) => {$(
        #[inline]
        pub unsafe fn $name<T: Scalar + From<u8>>(routine: Routine, ctx: Ctx, dest: *mut T, $($parameter: T,)? pe: c_int) {
            // SAFETY: the crate's conditions; the place is an aligned `T`.
            unsafe { on_word(routine, ctx, dest, pe, move |word| word.apply(Op::$op, $operand)) }
        }
    )*};
}

fetching! {
    swap, swap_nbi(value) => Write(value, value);
    compare_swap, compare_swap_nbi(cond, value) => SwapIfEq(value, cond);
    fetch_inc, fetch_inc_nbi() => Sum(T::from(1), T::from(1));
    fetch_add, fetch_add_nbi(value) => Sum(value, value);
    fetch_and, fetch_and_nbi(value) => And(value, value);
    fetch_or, fetch_or_nbi(value) => Or(value, value);
    fetch_xor, fetch_xor_nbi(value) => Xor(value, value);
}

updates! {
    set(value) => Write(value);
    inc() => Sum(T::from(1));
    add(value) => Sum(value);
    and(value) => And(value);
    or(value) => Or(value);
    xor(value) => Xor(value);
}

#[inline]
pub unsafe fn fetch<T: Scalar>(routine: Routine, ctx: Ctx, source: *const T, pe: c_int) -> T {
    #[cold]
    #[inline(never)]
    unsafe fn called<T: Scalar>(source: *const T, pe: c_int, ctx: Ctx, routine: Routine) -> T {
        // SAFETY: the crate's conditions; the place is an aligned `T`.
        unsafe {
            match source_place(routine, ctx, Span::word(source), pe) {
                Some(word) => word.fetch(Op::Read, [T::zeroed(); 2]),
                None => source.read_unaligned(),
            }
        }
    }
    // SAFETY: the crate's conditions; the place is an aligned `T`.
    unsafe {
        match quick_place(ctx, Span::word(source), pe) {
            Some(word) => word.fetch(Op::Read, [T::zeroed(); 2]),
            None => called(source, pe, ctx, routine),
        }
    }
}

#[inline(never)]
pub unsafe fn fetch_nbi<T: Scalar>(
    routine: Routine,
    ctx: Ctx,
    old: *mut T,
    source: *const T,
    pe: c_int,
) {
    check_local(routine, "fetch", old);
    // SAFETY: the crate's conditions; the place is an aligned `T`.
    unsafe {
        match source_place(routine, ctx, Span::word(source), pe) {
            Some(word) => word.start_fetch(Op::Read, [T::zeroed(); 2], old),
            None => old.write(source.read_unaligned()),
        }
    }
}
