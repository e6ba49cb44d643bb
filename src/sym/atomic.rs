//! Atomic operations on views.

use super::{Place, Remote, RemoteSlice, Scope, check_len};
use crate::heap::atomic::{Op, Scalar, has_wide_atomics};
use crate::op::{self, Atomic, AtomicOp, Integer, Real};
use crate::transport::{Batch, Operands};
use bytemuck::cast;

impl Place {
    /// Only complex numbers can fail this, so for other types it compiles to nothing.
    #[inline(always)]
    #[track_caller]
    pub(super) fn for_atomics<T>(self) -> Self {
        let size = size_of::<T>();
        if align_of::<T>() < size {
            assert!(
                self.offset.0.is_multiple_of(size),
                "an atomic operation on {size} bytes needs them aligned to {size}, but they are at {self}"
            );
            assert!(
                size <= 8 || has_wide_atomics(),
                "this processor has no atomic operations on 16 bytes"
            );
        }
        self
    }
}

macro_rules! named {
    ($bound:ident: $($op:ident $what:literal $fetching:ident $plain:ident;)*) => {
        impl<T: $bound> Remote<'_, T> {$(
            #[doc = concat!($what, ", and returns the value from before.")]
            #[inline(always)]
            #[track_caller]
            pub fn $fetching(self, operand: T) -> T {
                self.fetch_apply(op::$op, operand)
            }

            #[doc = concat!($what, ", without waiting.")]
            #[inline(always)]
            #[track_caller]
            #[allow(clippy::should_implement_trait, reason = "it is named after its fetching form")]
            pub fn $plain(self, operand: T) {
                self.apply(op::$op, operand);
            }
        )*}
    };
}

/// Atomic operations. They are atomic with respect to each other from all PEs and threads, but not
/// to puts. One that reads acquires, and one that writes releases: it takes effect after the same
/// thread's earlier puts to that PE.
///
/// One that returns nothing does not wait, and between hosts shares a message with many others.
///
/// # Panics
/// If a complex number is not aligned to its size, or the job
/// [lacks the operation](crate::World::supports_atomic).
impl<T: Atomic> Remote<'_, T> {
    /// Applies any [operator](crate::op), without waiting.
    #[inline(always)]
    #[track_caller]
    pub fn apply(self, op: impl AtomicOp<T>, operand: T) {
        let (op, compare) = op.parts();
        let Place {
            peer, offset, ctx, ..
        } = self.place.for_atomics::<T>();
        // SAFETY: a view is valid, and its alignment was just checked.
        unsafe { peer.apply(ctx, offset, op, operand, compare) }
    }

    /// Applies any [operator](crate::op), and returns the value from before.
    #[inline(always)]
    #[track_caller]
    pub fn fetch_apply(self, op: impl AtomicOp<T>, operand: T) -> T {
        let (op, compare) = op.parts();
        self.fetch_as::<T>(op, operand, compare)
    }

    /// Applies `op` to the value's bits taken as a `W`, which has the size of `T`.
    #[inline(always)]
    #[track_caller]
    fn fetch_as<W: Scalar>(self, op: Op, operand: T, compare: T) -> T {
        let Place {
            peer, offset, ctx, ..
        } = self.place.for_atomics::<T>();
        let (operand, compare): (W, W) = (cast(operand), cast(compare));
        // SAFETY: as in `apply`, and the casts have shown that the sizes are equal.
        cast(unsafe { peer.fetch(ctx, offset, op, operand, compare) })
    }

    /// Starts to apply any [operator](crate::op). The value from before is in `old` when the scope ends.
    #[inline(always)]
    #[track_caller]
    pub fn fetch_apply_nb<'env>(
        self,
        scope: &Scope<'env>,
        op: impl AtomicOp<T>,
        operand: T,
        old: &'env mut T,
    ) {
        let (op, compare) = op.parts();
        let Place {
            peer, offset, ctx, ..
        } = self.place.for_atomics::<T>();
        // SAFETY: as in `apply`; the scope waits before the borrow ends.
        unsafe { peer.fetch_nb(ctx, offset, op, [operand, compare], old, Some(&scope.done)) }
    }

    /// Reads the value.
    #[inline(always)]
    #[track_caller]
    #[must_use]
    pub fn load(self) -> T {
        self.fetch_apply(op::Read, T::zeroed())
    }

    /// Writes `new` if the value has the same bits as `current`. Returns the value from before, as
    /// `Ok` if it did.
    #[inline(always)]
    #[track_caller]
    pub fn compare_exchange(self, current: T, new: T) -> Result<T, T> {
        let old = match size_of::<T>() {
            1 => self.fetch_as::<u8>(Op::SwapIfEq, new, current),
            2 => self.fetch_as::<u16>(Op::SwapIfEq, new, current),
            4 => self.fetch_as::<u32>(Op::SwapIfEq, new, current),
            8 => self.fetch_as::<u64>(Op::SwapIfEq, new, current),
            _ => self.fetch_as::<T>(Op::SwapIfSameBits, new, current),
        };
        if bytemuck::bytes_of(&old) == bytemuck::bytes_of(&current) {
            Ok(old)
        } else {
            Err(old)
        }
    }

    /// Replaces the value by what `change` makes of it, unless that is `None`, and calls it again
    /// whenever another PE came between. Returns the value from before, as `Ok` if it was replaced.
    #[inline]
    #[track_caller]
    pub fn fetch_update(self, mut change: impl FnMut(T) -> Option<T>) -> Result<T, T> {
        let mut seen = self.load();
        while let Some(new) = change(seen) {
            match self.compare_exchange(seen, new) {
                Ok(old) => return Ok(old),
                Err(now) => seen = now,
            }
        }
        Err(seen)
    }

    /// Subtracts, and returns the value from before.
    #[inline(always)]
    #[track_caller]
    pub fn fetch_sub(self, operand: T) -> T {
        self.fetch_add(operand.negated())
    }

    /// Subtracts, without waiting.
    #[inline(always)]
    #[track_caller]
    #[allow(
        clippy::should_implement_trait,
        reason = "it is named after its fetching form"
    )]
    pub fn sub(self, operand: T) {
        self.add(operand.negated());
    }
}

named! { Atomic:
    Write "Replaces the value" swap store;
    Sum "Adds" fetch_add add;
}
named! { Real:
    Min "Keeps the smaller value" fetch_min min;
    Max "Keeps the larger value" fetch_max max;
}
named! { Integer:
    And "Takes the bitwise and" fetch_and and;
    Or "Takes the bitwise or" fetch_or or;
    Xor "Takes the bitwise exclusive or" fetch_xor xor;
}

impl<T: Integer + std::ops::Not<Output = T>> Remote<'_, T> {
    /// Takes the complement of the bitwise and, and returns the value from before.
    #[inline]
    #[track_caller]
    pub fn fetch_nand(self, operand: T) -> T {
        self.fetch_update(|old| Some(!old.combine(Op::And, operand, operand)))
            .unwrap_or_else(|old| old)
    }
}

/// Atomic operations on a range: each element with its own operand, and atomic on its own.
/// They panic if a buffer's length differs from the range's.
impl<T: Atomic> RemoteSlice<'_, T> {
    /// Applies any [operator](crate::op), without waiting.
    #[inline]
    #[track_caller]
    pub fn apply(self, op: impl AtomicOp<T>, operands: &[T]) {
        self.start(op, operands, None);
    }

    /// Applies any [operator](crate::op), and writes the values from before to `old`.
    #[inline]
    #[track_caller]
    pub fn fetch_apply(self, op: impl AtomicOp<T>, operands: &[T], old: &mut [T]) {
        check_len(self.len(), operands.len());
        check_len(self.len(), old.len());
        super::scope(|scope| self.fetch_apply_nb(scope, op, operands, old));
    }

    /// Starts to apply any [operator](crate::op). The values from before are in `old` when the scope ends.
    #[inline]
    #[track_caller]
    pub fn fetch_apply_nb<'env>(
        self,
        scope: &Scope<'env>,
        op: impl AtomicOp<T>,
        operands: &[T],
        old: &'env mut [T],
    ) {
        self.start(op, operands, Some((scope, old)));
    }

    #[inline]
    #[track_caller]
    fn start<'env>(
        self,
        op: impl AtomicOp<T>,
        operands: &[T],
        fetch: Option<(&Scope<'env>, &'env mut [T])>,
    ) {
        let (old, done) = match fetch {
            Some((scope, old)) => {
                check_len(self.len(), old.len());
                (old.as_mut_ptr(), Some(&scope.done))
            }
            None => (std::ptr::null_mut(), None),
        };
        check_len(self.len(), operands.len());
        let Place {
            peer, offset, ctx, ..
        } = self.place.for_atomics::<T>();
        let (op, compare) = op.parts();
        let batch = Batch {
            op,
            count: self.len(),
            indices: None,
            operands: Operands::Each(operands),
            compare,
        };
        // SAFETY: a view is valid, and its alignment was just checked. `old` has the length, and
        // the scope waits before its borrow ends.
        unsafe { peer.batch(ctx, offset, &batch, old, done) }
    }
}
