//! The memory that a strided routine names.

use crate::address::{Span, size_of_many};
use crate::error::{Routine, fail};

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

    /// `len` bytes.
    pub fn one<T>(first: *const T, len: usize) -> Self {
        let first = first.cast_mut().cast();
        Self {
            first,
            stride: 0,
            len,
            count: 1,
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
