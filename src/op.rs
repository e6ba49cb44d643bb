//! Operators, for reductions and for atomic operations. A pair of operator and type that makes no
//! sense does not compile.
//!
//! | operator | integers | floats | complex |
//! | --- | --- | --- | --- |
//! | [`Sum`], [`Product`] | yes, wrapping | yes | yes |
//! | [`Min`], [`Max`] | yes | yes; a NaN loses | |
//! | reductions only: [`Min`], [`Max`] of a [`Located`] value | yes | yes; a NaN loses | |
//! | [`And`], [`Or`], [`Xor`] | yes | | |
//! | atomics only: [`LogicalAnd`], [`LogicalOr`], [`LogicalXor`], [`Read`], [`Write`], [`SwapIfEq`], [`SwapIfNe`] | yes | yes | yes |
//! | atomics only: [`SwapIfLt`], [`SwapIfLe`], [`SwapIfGt`], [`SwapIfGe`] | yes | yes | |
//! | atomics only: [`SwapMasked`] | yes | | |
//!
//! An operator that reduces a type also reduces arrays of it, such as `[f64; 2]`, element by element.
//!
//! The traits here are sealed. They serve as bounds, and their hidden items may change in any release.

#[cfg(feature = "cuda")]
pub(crate) mod half;
mod kernel;
mod located;

pub(crate) use kernel::{Kernel, kernel};
pub use located::Located;

use crate::heap::atomic::{Op, Scalar};
use num_complex::Complex;

/// A type with atomic operations: the integers up to 64 bits, `f32`, `f64` and their complex forms.
pub trait Atomic: Scalar {}
/// An [`Atomic`] type that has an order: an integer or a float.
pub trait Real: Atomic + PartialOrd {}
/// An [`Atomic`] integer.
pub trait Integer: Real {}

macro_rules! implement {
    ($trait:ident: $($type:ty),*) => { $(impl $trait for $type {})* };
}
implement!(Integer: i8, u8, i16, u16, i32, u32, i64, u64, isize, usize);
implement!(Real: i8, u8, i16, u16, i32, u32, i64, u64, isize, usize, f32, f64);
implement!(Atomic: i8, u8, i16, u16, i32, u32, i64, u64, isize, usize, f32, f64, Complex<f32>, Complex<f64>);

pub(crate) mod sealed {
    use super::Op;

    pub trait Atomically<T>: Copy {
        /// The operation, and its second argument: anything, if it has none.
        #[doc(hidden)]
        fn parts(self) -> (Op, T);
    }

    pub trait Combine<T> {
        /// 24 bits that members compare.
        #[doc(hidden)]
        const CODE: u32;
        /// Whether the values may be combined in any order.
        #[doc(hidden)]
        const COMMUTES: bool = true;
        #[doc(hidden)]
        fn combine(&self, earlier: T, later: T) -> T;
    }
}
use sealed::{Atomically, Combine};

/// An operator that can be applied atomically to a `T`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an atomic operation on `{T}`",
    note = "the table in `symheap::op` says which operators a type has; `fetch_update` applies any closure"
)]
pub trait AtomicOp<T>: Atomically<T> {}

/// An operator that can reduce values of type `T`: one of this module's, or a closure
/// `Fn(T, T) -> T` that is associative. A closure need not be commutative: its first argument comes
/// from lower ranks than its second.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot reduce values of type `{T}`",
    note = "the operators in `symheap::op` reduce numbers and arrays of them; `Min` and `Max` need an order, and `And`, `Or` and `Xor` integers",
    note = "for any other type, pass a closure such as `|a: {T}, b: {T}| ...`; for conditions, use `Team::any` or `Team::all`"
)]
pub trait ReduceOp<T>: Combine<T> {}

/// The low byte of every closure's code.
pub(crate) const CLOSURE: u32 = 0xff;

impl<T, F: Fn(T, T) -> T> ReduceOp<T> for F {}

impl<T, F: Fn(T, T) -> T> Combine<T> for F {
    const CODE: u32 = (size_of::<T>() as u32) << 8 | CLOSURE;
    const COMMUTES: bool = false;

    #[inline(always)]
    fn combine(&self, earlier: T, later: T) -> T {
        self(earlier, later)
    }
}

macro_rules! plain {
    ($($(#[$doc:meta])* $name:ident: $bound:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name;

        #[diagnostic::do_not_recommend]
        impl<T: $bound> AtomicOp<T> for $name {}

        impl<T: $bound> Atomically<T> for $name {
            #[inline(always)]
            fn parts(self) -> (Op, T) {
                (Op::$name, T::zeroed())
            }
        }
    )*};
}

macro_rules! reducing {
    ($($(#[$doc:meta])* $name:ident: $bound:ident;)*) => {$(
        plain! { $(#[$doc])* $name: $bound; }

        #[diagnostic::do_not_recommend]
        impl<T: $bound> ReduceOp<T> for $name {}

        #[diagnostic::do_not_recommend]
        impl<T: Copy, const N: usize> ReduceOp<[T; N]> for $name where $name: ReduceOp<T> {}

        impl<T: Copy, const N: usize> Combine<[T; N]> for $name where $name: Combine<T> {
            const CODE: u32 = <$name as Combine<T>>::CODE;

            #[inline(always)]
            fn combine(&self, earlier: [T; N], later: [T; N]) -> [T; N] {
                std::array::from_fn(|index| Combine::<T>::combine(self, earlier[index], later[index]))
            }
        }

        impl<T: $bound> Combine<T> for $name {
            const CODE: u32 = (T::TYPE as u32) << 8 | Op::$name as u32;

            #[inline(always)]
            fn combine(&self, earlier: T, later: T) -> T {
                earlier.combine(Op::$name, later, later)
            }
        }
    )*};
}

macro_rules! comparing {
    ($($(#[$doc:meta])* $name:ident: $bound:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name<T>(pub T);

        #[diagnostic::do_not_recommend]
        impl<T: $bound> AtomicOp<T> for $name<T> {}

        impl<T: $bound> Atomically<T> for $name<T> {
            #[inline(always)]
            fn parts(self) -> (Op, T) {
                (Op::$name, self.0)
            }
        }
    )*};
}

reducing! {
    /// Addition.
    Sum: Atomic;
    /// Multiplication.
    Product: Atomic;
    /// The smaller value.
    Min: Real;
    /// The larger value.
    Max: Real;
    /// Bitwise and.
    And: Integer;
    /// Bitwise or.
    Or: Integer;
    /// Bitwise exclusive or.
    Xor: Integer;
}

plain! {
    /// 1 if neither value is 0, and otherwise 0.
    LogicalAnd: Atomic;
    /// 1 if either value is not 0, and otherwise 0.
    LogicalOr: Atomic;
    /// 1 if exactly one value is not 0, and otherwise 0.
    LogicalXor: Atomic;
    /// Leaves the value, and ignores the operand.
    Read: Atomic;
    /// Replaces the value by the operand.
    Write: Atomic;
}

comparing! {
    /// Writes the operand if the value is equal to this one.
    SwapIfEq: Atomic;
    /// Writes the operand if the value is not equal to this one.
    SwapIfNe: Atomic;
    /// Writes the operand if the value is less than this one.
    SwapIfLt: Real;
    /// Writes the operand if the value is at most this one.
    SwapIfLe: Real;
    /// Writes the operand if the value is greater than this one.
    SwapIfGt: Real;
    /// Writes the operand if the value is at least this one.
    SwapIfGe: Real;
    /// Writes those bits of the operand that are set in this mask.
    SwapMasked: Integer;
}
