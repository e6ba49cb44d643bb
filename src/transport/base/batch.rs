//! One atomic operation on many elements of an array, and the loop that applies it by CPU.

use crate::heap::atomic::{Op, Scalar};
use crate::heap::raw;
use bytemuck::Pod;
use std::ptr;

/// One operation on many elements of a PE's array.
#[derive(Clone, Copy)]
pub(crate) struct Batch<'a, T> {
    pub op: Op,
    pub count: usize,
    /// Which elements; without it, the first `count`.
    pub indices: Option<&'a [u32]>,
    pub operands: Operands<'a, T>,
    pub compare: T,
}

#[derive(Clone, Copy)]
pub(crate) enum Operands<'a, T> {
    Same(T),
    Each(&'a [T]),
}

impl<'a, T: Pod> Operands<'a, T> {
    #[inline(always)]
    pub fn at(&self, position: usize) -> &T {
        match self {
            Self::Same(operand) => operand,
            Self::Each(operands) => &operands[position],
        }
    }

    /// The same bits as a type of the same size, for which a slice of them is aligned.
    #[inline(always)]
    pub fn cast<W: Pod>(self) -> Operands<'a, W> {
        match self {
            Self::Same(operand) => Operands::Same(bytemuck::cast(operand)),
            Self::Each(operands) => Operands::Each(bytemuck::cast_slice(operands)),
        }
    }
}

impl<T: Scalar> Batch<'_, T> {
    #[inline(always)]
    pub fn index(&self, position: usize) -> usize {
        self.indices
            .map_or(position, |indices| indices[position] as usize)
    }

    /// Applies the batch by CPU instructions, writing old values to `results` unless it is null.
    ///
    /// # Safety
    /// Every element of the batch is valid for [`Scalar::apply`], and `results` for `count` values.
    #[inline]
    pub unsafe fn apply(&self, array: *mut T, results: *mut T) {
        // The commonest operations have loops of their own, as a short loop keeps more misses in flight.
        // SAFETY: the caller's conditions.
        unsafe {
            match (self.op, self.indices, results.is_null()) {
                (Op::Read, Some(_), false) => self.apply_as(Op::Read, array, results),
                (Op::Sum, Some(_), true) => self.apply_as(Op::Sum, array, ptr::null_mut()),
                (op, ..) => self.apply_as(op, array, results),
            }
        }
    }

    /// `op` is the batch's own. The conditions are those of [`apply`](Self::apply).
    #[inline(always)]
    unsafe fn apply_as(self, op: Op, array: *mut T, results: *mut T) {
        /// Far enough ahead to hide a miss to memory.
        const AHEAD: usize = 64;
        let prefetch = |&index: &u32| raw::prefetch(array.wrapping_add(index as usize).cast());
        let indices = self.indices.unwrap_or_default();
        indices.iter().take(AHEAD).for_each(prefetch);
        for position in 0..self.count {
            if let Some(later) = indices.get(position + AHEAD) {
                prefetch(later);
            }
            let operand = *self.operands.at(position);
            // SAFETY: the caller vouches for the element and for the place of its result.
            unsafe {
                let at = array.add(self.index(position)).cast();
                let old = T::apply(at, op, operand, self.compare, !results.is_null());
                if !results.is_null() {
                    results.add(position).write(old);
                }
            }
        }
    }
}
