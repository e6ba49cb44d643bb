//! Point-to-point synchronisation: waiting for and testing this PE's own variables.

use std::cell::Cell;
use std::ffi::c_int;
use std::fmt::Debug;
use std::sync::atomic::Ordering::Acquire;
use std::sync::atomic::fence;

use symheap::bridge::{self, Op, Scalar};

use crate::address::{Span, size_of_many};
use crate::device::rma::{comparison, own_word};
use crate::error::{Routine, fail};
use crate::state::device::check_local;
use crate::state::library;

/// By the value of `SHMEM_CMP_*`, from 1: its sign, and whether less, equal and greater satisfy it.
const COMPARISONS: [(&str, [bool; 3]); 6] = [
    ("==", [false, true, false]),
    ("!=", [true, false, true]),
    (">", [false, false, true]),
    (">=", [false, true, true]),
    ("<", [true, false, false]),
    ("<=", [true, true, false]),
];
const CMP_NE: c_int = 2;
const NO_INDEX: usize = usize::MAX;

pub trait Integer: Scalar + Ord {}
impl<T: Scalar + Ord> Integer for T {}

/// What variables are compared with: one value, or a pointer to a value for each.
pub trait Operand<T>: Copy + Debug {
    unsafe fn at(self, index: usize) -> T;

    fn check(self, _: Routine) {}
}

impl<T: Integer> Operand<T> for T {
    unsafe fn at(self, _: usize) -> T {
        self
    }
}

impl<T: Integer> Operand<T> for Each<T> {
    unsafe fn at(self, index: usize) -> T {
        // SAFETY: the crate's conditions.
        unsafe { self.0.add(index).read() }
    }

    fn check(self, routine: Routine) {
        check_local(routine, "cmp_values", self.0);
    }
}

/// The `cmp_values` of a vector routine.
#[derive(Clone, Copy, Debug)]
pub struct Each<T>(pub *const T);

/// Checked variables and their condition. Misaligned ones get code of their own.
struct Set<T, V, const ALIGNED: bool> {
    routine: Routine,
    ivars: *const T,
    len: usize,
    /// Null, or non-zero for each variable that is left out.
    status: *const c_int,
    sign: &'static str,
    accepted: [bool; 3],
    operand: V,
}

impl<T: Integer, V: Operand<T>, const ALIGNED: bool> Set<T, V, ALIGNED> {
    /// The pointers must stay valid while the set is used.
    #[inline]
    unsafe fn new(
        routine: Routine,
        ivars: *const T,
        len: usize,
        status: *const c_int,
        cmp: c_int,
        operand: V,
    ) -> Self {
        if len == 0 {
            library::get(routine);
        } else if ALIGNED && len == 1 {
            Span::word(ivars).offset(routine);
        } else {
            Span::bytes(ivars, size_of_many::<T>(routine, len)).offset(routine);
        }
        if len > 0 {
            operand.check(routine);
        }
        let Some(&(sign, accepted)) = COMPARISONS.get((cmp as usize).wrapping_sub(1)) else {
            fail!(routine, "cmp {cmp} is not one of the SHMEM_CMP_* constants");
        };
        Self {
            routine,
            ivars,
            len,
            status,
            sign,
            accepted,
            operand,
        }
    }

    #[inline]
    unsafe fn one(routine: Routine, ivar: *const T, cmp: c_int, operand: V) -> Self {
        // SAFETY: passed on to the caller.
        unsafe { Self::new(routine, ivar, 1, std::ptr::null(), cmp, operand) }
    }

    #[inline]
    fn includes(&self, index: usize) -> bool {
        // SAFETY: `index` is below `len`.
        self.status.is_null() || unsafe { self.status.add(index).read() } == 0
    }

    fn is_empty(&self) -> bool {
        !(0..self.len).any(|index| self.includes(index))
    }

    /// The variable's value, if it satisfies the condition.
    #[inline]
    fn satisfied(&self, index: usize) -> Option<T> {
        // SAFETY: `index` is below `len`, and `new` has checked the variables.
        let (value, operand) = unsafe {
            (
                load::<T, ALIGNED>(self.ivars.add(index)),
                self.operand.at(index),
            )
        };
        self.accepted[(value.cmp(&operand) as isize + 1) as usize].then_some(value)
    }

    fn is_ready(&self, index: usize) -> bool {
        self.includes(index) && self.satisfied(index).is_some()
    }

    /// The first included variable from `start` on that is not ready.
    fn first_pending(&self, start: usize) -> Option<usize> {
        (start..self.len).find(|&index| self.includes(index) && self.satisfied(index).is_none())
    }

    /// Starts at a random variable, so that repeated calls come to every one that is ready.
    fn any(&self) -> Option<usize> {
        thread_local!(static STATE: Cell<u64> = const { Cell::new(0) });
        STATE.set(
            STATE
                .get()
                .wrapping_mul(6364136223846793005)
                .wrapping_add(1442695040888963407),
        );
        let start = ((u128::from(STATE.get()) * self.len as u128) >> 64) as usize;
        (start..self.len)
            .chain(0..start)
            .find(|&index| self.is_ready(index))
    }

    /// Lists the ready variables in `indices`, and returns their number unless it is 0.
    unsafe fn some(&self, indices: *mut usize) -> Option<usize> {
        let mut count = 0;
        for index in (0..self.len).filter(|&index| self.is_ready(index)) {
            check_local(self.routine, "indices", indices);
            // SAFETY: the crate's conditions.
            unsafe { indices.add(count).write(index) };
            count += 1;
        }
        (count > 0).then_some(count)
    }

    #[inline]
    fn wait<R>(&self, attempt: impl FnMut() -> Option<R>) -> R {
        bridge::wait_for(&|| self.describe(), attempt)
    }

    #[cold]
    fn describe(&self) -> String {
        let Self {
            routine,
            ivars,
            len,
            sign,
            ..
        } = self;
        let ivars = *ivars;
        let pending = self.first_pending(0).unwrap_or(0);
        // SAFETY: a set that is waited for has a variable at `pending`.
        let (value, operand) = unsafe {
            (
                load::<T, ALIGNED>(ivars.add(pending)),
                self.operand.at(pending),
            )
        };
        let which = if *len == 1 {
            "the variable".into()
        } else {
            format!("element {pending} of {len}")
        };
        format!("{routine}: {which} at {ivars:p} is {value:?}, and is to be {sign} {operand:?}")
    }
}

/// Reads with acquire ordering, which pairs with the release of the signal or fence that came before.
#[inline]
unsafe fn load<T: Scalar, const ALIGNED: bool>(at: *const T) -> T {
    // SAFETY: the caller has checked that this is a symmetric `T`, and aligned if it says so.
    unsafe {
        if !ALIGNED {
            return load_misaligned(at);
        }
        T::apply(
            at.cast_mut().cast(),
            Op::Read,
            T::zeroed(),
            T::zeroed(),
            true,
        )
    }
}

/// No store to such a variable is atomic, so neither is this.
#[cold]
unsafe fn load_misaligned<T: Scalar>(at: *const T) -> T {
    #[derive(Clone, Copy)]
    #[repr(C, packed)]
    struct Packed<T>(T);
    // SAFETY: the caller has checked that this is a symmetric `T`.
    let Packed(value) = unsafe { at.cast::<Packed<T>>().read_volatile() };
    // Pairs with the release of the signal or fence that came before.
    fence(Acquire);
    value
}

/// Evaluates an expression with the set of one variable.
macro_rules! on_variable {
    ($set:ident = ($routine:ident, $ivar:ident, $cmp:ident, $value:ident) => $body:expr) => {
        if $ivar.is_aligned() {
            // SAFETY: the crate's conditions.
            let $set = unsafe { Set::<_, _, true>::one($routine, $ivar, $cmp, $value) };
            $body
        } else {
            out_of_line(
                $routine,
                $ivar,
                $cmp,
                $value,
                |$routine, $ivar, $cmp, $value| {
                    // SAFETY: the crate's conditions.
                    let $set = unsafe { Set::<_, _, false>::one($routine, $ivar, $cmp, $value) };
                    $body
                },
            )
        }
    };
}

/// Passes the arguments in registers, so that the caller needs no frame for the rare case.
#[cold]
#[inline(never)]
fn out_of_line<T, R>(
    routine: Routine,
    ivar: *mut T,
    cmp: c_int,
    value: T,
    body: impl FnOnce(Routine, *mut T, c_int, T) -> R,
) -> R {
    body(routine, ivar, cmp, value)
}

#[inline(never)]
pub unsafe fn wait_until<T: Integer>(routine: Routine, ivar: *mut T, cmp: c_int, value: T) {
    on_variable!(set = (routine, ivar, cmp, value) => _ = set.wait(|| set.satisfied(0)))
}

pub unsafe fn wait<T: Integer>(routine: Routine, ivar: *mut T, value: T) {
    // SAFETY: the crate's conditions.
    unsafe { wait_until(routine, ivar, CMP_NE, value) }
}

#[inline(never)]
pub unsafe fn test<T: Integer>(routine: Routine, ivar: *mut T, cmp: c_int, value: T) -> c_int {
    on_variable!(set = (routine, ivar, cmp, value) => {
        c_int::from(bridge::test(|| set.satisfied(0)).is_some())
    })
}

pub unsafe fn signal_wait_until(routine: Routine, signal: *mut u64, cmp: c_int, value: u64) -> u64 {
    if let Some(word) = own_word(routine, signal) {
        // SAFETY: the crate's conditions.
        return unsafe { bridge::device::wait(routine, word, comparison(routine, cmp), value) };
    }
    on_variable!(set = (routine, signal, cmp, value) => set.wait(|| set.satisfied(0)))
}

pub unsafe fn signal_fetch(routine: Routine, signal: *const u64) -> u64 {
    if let Some(word) = own_word(routine, signal) {
        // SAFETY: the crate's conditions.
        return unsafe { bridge::device::wait(routine, word, symheap::Cmp::Ge, 0) };
    }
    Span::word(signal).offset(routine);
    bridge::poll();
    // SAFETY: the address has been checked.
    unsafe { load::<_, true>(signal) }
}

/// Defines the routines on arrays, given what each does with its checked set.
macro_rules! on_arrays {
    ($($name:ident($set:ident $(, $indices:ident)?) $(-> $result:ty)? $body:block)*) => {$(
        #[inline(never)]
        pub unsafe fn $name<T: Integer>(
            routine: Routine, ivars: *mut T, nelems: usize, $($indices: *mut usize,)?
            status: *const c_int, cmp: c_int, operand: impl Operand<T>,
        ) $(-> $result)? {
            // SAFETY: the crate's conditions.
            unsafe {
                if ivars.is_aligned() {
                    let $set = Set::<_, _, true>::new(routine, ivars, nelems, status, cmp, operand);
                    $body
                } else {
                    std::hint::cold_path();
                    let $set = Set::<_, _, false>::new(routine, ivars, nelems, status, cmp, operand);
                    $body
                }
            }
        }
    )*};
}

on_arrays! {
    wait_until_all(set) {
        let mut next = 0;
        set.wait(|| set.first_pending(next).inspect(|&pending| next = pending).is_none().then_some(()))
    }
    wait_until_any(set) -> usize {
        if set.is_empty() { NO_INDEX } else { set.wait(|| set.any()) }
    }
    wait_until_some(set, indices) -> usize {
        if set.is_empty() { 0 } else { set.wait(|| set.some(indices)) }
    }
    test_all(set) -> c_int {
        bridge::test(|| set.first_pending(0).is_none().then_some(())).is_some().into()
    }
    test_any(set) -> usize {
        bridge::test(|| set.any()).unwrap_or(NO_INDEX)
    }
    test_some(set, indices) -> usize {
        bridge::test(|| set.some(indices)).unwrap_or(0)
    }
}
