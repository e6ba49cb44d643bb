//! Reductions of 16-bit floats. Each step is computed in `f32` and rounded, as the GPU's kernel does.

use super::sealed::Combine;
use super::{Max, Min, Op, ReduceOp, Sum};
use crate::heap::atomic::Datatype;
use half::{bf16, f16};

/// The types' numbers in an operator's code. They follow those of [`Datatype`].
pub(crate) const F16: u32 = Datatype::ALL.len() as u32;
pub(crate) const BF16: u32 = F16 + 1;

macro_rules! halves {
    ($($op:ident),*) => {$(
        halves!($op: f16, F16);
        halves!($op: bf16, BF16);
    )*};
    ($op:ident: $type:ident, $number:ident) => {
        impl ReduceOp<$type> for $op {}

        impl Combine<$type> for $op {
            const CODE: u32 = $number << 8 | Op::$op as u32;

            #[inline(always)]
            fn combine(&self, earlier: $type, later: $type) -> $type {
                $type::from_f32(self.combine(earlier.to_f32(), later.to_f32()))
            }
        }
    };
}
halves!(Sum, Min, Max);
