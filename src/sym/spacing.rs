//! How the blocks of a strided transfer lie, in the symmetric object and in the buffer.

use super::check_len;

/// All but `count` are in elements.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Spacing {
    pub count: usize,
    pub block: usize,
    pub stride: usize,
    /// If one is given, the buffer may be longer than the blocks need.
    pub local_stride: Option<usize>,
}

#[inline]
#[track_caller]
fn check(block: usize, stride: usize) {
    assert!(
        0 < block && block <= stride,
        "blocks of {block} elements cannot have a stride of {stride}"
    );
}

impl Spacing {
    /// As many whole blocks as fit into `len` elements.
    #[inline]
    #[track_caller]
    pub fn new(len: usize, block: usize, stride: usize) -> Self {
        check(block, stride);
        Self {
            count: len.checked_sub(block).map_or(0, |rest| rest / stride + 1),
            block,
            stride,
            local_stride: None,
        }
    }

    #[inline]
    #[track_caller]
    pub fn with_local_stride(self, stride: usize) -> Self {
        check(self.block, stride);
        let local_stride = Some(stride);
        Self {
            local_stride,
            ..self
        }
    }

    /// The number of elements in all blocks.
    #[inline]
    pub fn len(self) -> usize {
        self.count * self.block
    }

    /// The stride in the buffer.
    #[inline]
    pub fn in_buffer(self) -> usize {
        self.local_stride.unwrap_or(self.block)
    }

    /// Panics unless a buffer of `len` elements matches the blocks.
    #[inline]
    #[track_caller]
    pub fn check_buffer(self, len: usize) {
        let needed = self.count.checked_sub(1).map_or(0, |last| {
            last.saturating_mul(self.in_buffer())
                .saturating_add(self.block)
        });
        check_len(needed, self.local_stride.map_or(len, |_| len.min(needed)));
    }
}
