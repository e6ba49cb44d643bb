//! The memory that a collective works on: the caller's, and its own.

use crate::heap::{Block, Region, Source, copy_slice};
use crate::transport;
use bytemuck::Pod;
use std::ops::{Deref, DerefMut, Range};

/// A member's input and output, of any alignment.
pub(crate) struct Buffers<'a> {
    /// `None` if the input lies in `destination`.
    pub source: Option<&'a [u8]>,
    pub destination: &'a mut [u8],
}

impl<'a> Buffers<'a> {
    #[inline(always)]
    pub fn apart<T: Pod>(source: &'a [T], destination: &'a mut [T]) -> Self {
        Self {
            source: Some(bytemuck::cast_slice(source)),
            destination: bytemuck::cast_slice_mut(destination),
        }
    }

    #[inline(always)]
    pub fn in_place<T: Pod>(values: &'a mut [T]) -> Self {
        Self {
            source: None,
            destination: bytemuck::cast_slice_mut(values),
        }
    }

    /// The input, where it is as long as the output.
    #[inline]
    pub(super) fn input(&self) -> &[u8] {
        self.source.unwrap_or(self.destination)
    }

    /// The input and the output.
    #[inline]
    pub(super) fn regions(&mut self) -> (Source<'_>, Region<'_>) {
        let output = Region::from(&mut *self.destination);
        (self.source.map_or(output.source(), Source::from), output)
    }

    /// The same range of both.
    pub(super) fn part(&mut self, range: Range<usize>) -> Buffers<'_> {
        Buffers {
            source: self.source.map(|source| &source[range.clone()]),
            destination: &mut self.destination[range],
        }
    }

    /// Brings the input into the destination, which is as long.
    #[inline]
    pub(super) fn settle(&mut self) {
        if let Some(source) = self.source.take() {
            copy_slice(self.destination, source);
        }
    }
}

/// Working memory with arbitrary contents.
pub(super) enum Scratch {
    /// In the pool, where a neighbour's message needs only one copy.
    Pooled(Block),
    Private(Vec<u8>),
}

impl Scratch {
    pub fn new(len: usize) -> Self {
        /// Messages up to this length are copied with their envelope anyway.
        const PRIVATE: usize = 8 << 10;
        match (len > PRIVATE).then(|| transport::get().topology.segment.pool.take(len)) {
            Some(Ok(block)) => Self::Pooled(block),
            _ => Self::Private(vec![0; len]),
        }
    }
}

fn pooled(block: &Block) -> *mut [u8] {
    std::ptr::slice_from_raw_parts_mut(block.region().as_ptr(), block.region().len())
}

impl Deref for Scratch {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match *self {
            // SAFETY: the block is this value's alone, and mapped memory is initialised.
            Self::Pooled(ref block) => unsafe { &*pooled(block) },
            Self::Private(ref bytes) => bytes,
        }
    }
}

impl DerefMut for Scratch {
    fn deref_mut(&mut self) -> &mut [u8] {
        match *self {
            // SAFETY: as in `deref`.
            Self::Pooled(ref block) => unsafe { &mut *pooled(block) },
            Self::Private(ref mut bytes) => bytes,
        }
    }
}
