//! Atomic operations by CPU instructions, for every pair of operation and type.
//!
//! A same-host PE and the handler of a remote PE's command both come here, which is why their
//! operations are atomic with respect to each other. Reads acquire and writes release, so that a
//! flag written after some data is seen after it.

use bytemuck::{Pod, bytes_of, cast};
use num_complex::Complex;
use portable_atomic::AtomicU128;
use std::fmt::Debug;
use std::ops::Neg;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::*;

macro_rules! coded {
    ($(#[$doc:meta])* $name:ident: $($variant:ident)*) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[allow(missing_docs, reason = "the names say it")]
        pub enum $name { $($variant),* }

        impl $name {
            pub(crate) const ALL: &[Self] = &[$(Self::$variant),*];
        }
    };
}

coded! {
    /// What to do to a value. A conditional swap tests `value OP compare`.
    Op: Read Write Sum Product Min Max And Or Xor LogicalAnd LogicalOr LogicalXor
        SwapIfEq SwapIfNe SwapIfLt SwapIfLe SwapIfGt SwapIfGe SwapMasked SwapIfSameBits
}

coded! {
    /// The type of a value; `C32` is a complex number of two `f32`.
    Datatype: I8 U8 I16 U16 I32 U32 I64 U64 F32 F64 C32 C64
}

impl Op {
    /// Whether the operation takes a second argument.
    #[inline(always)]
    pub(crate) fn compares(self) -> bool {
        self as u8 >= Self::SwapIfEq as u8
    }
}

/// Evaluates an expression with the type alias `$t` standing for a [`Datatype`]'s Rust type.
macro_rules! with_type {
    ($datatype:expr, $t:ident => $body:expr) => {
        $crate::heap::atomic::with_type!(@arms $datatype, $t, $body,
            I8 i8, U8 u8, I16 i16, U16 u16, I32 i32, U32 u32, I64 i64, U64 u64, F32 f32, F64 f64,
            C32 num_complex::Complex<f32>, C64 num_complex::Complex<f64>)
    };
    (@arms $datatype:expr, $t:ident, $body:expr, $($variant:ident $type:ty),*) => {
        match $datatype {
            $($crate::heap::atomic::Datatype::$variant => {
                type $t = $type;
                $body
            })*
        }
    };
}
pub(crate) use with_type;

/// A type that has atomic operations.
pub trait Scalar: Pod + PartialEq + Debug + Send + Sync {
    /// Its name on the wire.
    #[doc(hidden)]
    const TYPE: Datatype;

    /// The value that `op` leaves. An operation that the type lacks leaves `self`.
    #[doc(hidden)]
    fn combine(self, op: Op, operand: Self, compare: Self) -> Self;

    /// What to add in order to subtract `self`.
    #[doc(hidden)]
    fn negated(self) -> Self;

    /// Applies `op` and returns the value from before, or anything if `fetch` is false.
    ///
    /// # Safety
    /// `at` is writable, and aligned to the size of the type.
    #[doc(hidden)]
    unsafe fn apply(at: *mut u8, op: Op, operand: Self, compare: Self, fetch: bool) -> Self;
}

/// The arms that every type has, around those of one kind of type.
macro_rules! scalar {
    ($type:ty, $name:expr, $cell:ty, $zero:expr, $one:expr, $negate:expr,
     |$old:ident, $new:ident, $other:ident| { $($arms:tt)* }
     |$place:ident| { $($instructions:tt)* }) => {
        impl Scalar for $type {
            const TYPE: Datatype = $name;

            #[inline(always)]
            fn negated(self) -> Self {
                $negate(self)
            }

            #[inline(always)]
            fn combine(self, op: Op, $new: Self, $other: Self) -> Self {
                let $old = self;
                let truth = |holds| if holds { $one } else { $zero };
                match op {
                    Op::Write => $new,
                    Op::LogicalAnd => truth($old != $zero && $new != $zero),
                    Op::LogicalOr => truth($old != $zero || $new != $zero),
                    Op::LogicalXor => truth(($old != $zero) != ($new != $zero)),
                    Op::SwapIfEq if $old == $other => $new,
                    Op::SwapIfNe if $old != $other => $new,
                    Op::SwapIfSameBits if bytes_of(&$old) == bytes_of(&$other) => $new,
                    $($arms)*
                    _ => $old,
                }
            }

            #[inline(always)]
            unsafe fn apply(at: *mut u8, op: Op, $new: Self, $other: Self, fetch: bool) -> Self {
                // SAFETY: the caller vouches for the address.
                let $place = unsafe { <$cell>::from_ptr(at.cast()) };
                cast(match op {
                    Op::Read => $place.load(Acquire),
                    Op::Write if fetch => $place.swap(cast($new), AcqRel),
                    Op::Write => {
                        $place.store(cast($new), Release);
                        cast($new)
                    }
                    $($instructions)*
                    _ => {
                        let step = |bits| Some(cast(cast::<_, Self>(bits).combine(op, $new, $other)));
                        $place.fetch_update(AcqRel, Acquire, step).unwrap_or_else(|bits| bits)
                    }
                })
            }
        }
    };
}

macro_rules! integers {
    ($($type:ty, $name:ident, $cell:ty;)*) => {$(
        scalar!($type, Datatype::$name, $cell, 0, 1, <$type>::wrapping_neg,
            |old, new, other| {
                Op::Sum => old.wrapping_add(new),
                Op::Product => old.wrapping_mul(new),
                Op::Min => old.min(new),
                Op::Max => old.max(new),
                Op::And => old & new,
                Op::Or => old | new,
                Op::Xor => old ^ new,
                Op::SwapIfLt if old < other => new,
                Op::SwapIfLe if old <= other => new,
                Op::SwapIfGt if old > other => new,
                Op::SwapIfGe if old >= other => new,
                Op::SwapMasked => (new & other) | (old & !other),
            }
            |place| {
                Op::Sum => place.fetch_add(new, AcqRel),
                Op::Min => place.fetch_min(new, AcqRel),
                Op::Max => place.fetch_max(new, AcqRel),
                Op::And => place.fetch_and(new, AcqRel),
                Op::Or => place.fetch_or(new, AcqRel),
                Op::Xor => place.fetch_xor(new, AcqRel),
                Op::SwapIfEq => place.compare_exchange(other, new, AcqRel, Acquire).unwrap_or_else(|old| old),
            });
    )*};
}

macro_rules! floats {
    ($($type:ty, $name:ident, $cell:ty, $complex_name:ident, $complex_cell:ty;)*) => {$(
        scalar!($type, Datatype::$name, $cell, 0.0, 1.0, Neg::neg,
            |old, new, other| {
                Op::Sum => old + new,
                Op::Product => old * new,
                // Spelt out because `min` may return either of two zeros, and members must agree.
                Op::Min if new < old || old.is_nan() => new,
                Op::Max if new > old || old.is_nan() => new,
                Op::SwapIfLt if old < other => new,
                Op::SwapIfLe if old <= other => new,
                Op::SwapIfGt if old > other => new,
                Op::SwapIfGe if old >= other => new,
            }
            |place| {});
        scalar!(Complex<$type>, Datatype::$complex_name, $complex_cell,
            Complex::new(0.0, 0.0), Complex::new(1.0, 0.0), Neg::neg,
            |old, new, other| {
                Op::Sum => old + new,
                Op::Product => old * new,
            }
            |place| {});
    )*};
}

integers! {
    i8, I8, AtomicI8; u8, U8, AtomicU8; i16, I16, AtomicI16; u16, U16, AtomicU16;
    i32, I32, AtomicI32; u32, U32, AtomicU32; i64, I64, AtomicI64; u64, U64, AtomicU64;
    isize, I64, AtomicIsize; usize, U64, AtomicUsize;
}

floats! {
    f32, F32, AtomicU32, C32, AtomicU64;
    f64, F64, AtomicU64, C64, AtomicU128;
}

/// Whether the processor has 16-byte atomics. The fallback's lock would not cover other processes.
pub(crate) fn has_wide_atomics() -> bool {
    AtomicU128::is_lock_free()
}
