//! A view of evenly spaced elements or blocks on one PE.

use super::spacing::Spacing;
use super::{Access, ReadWrite, RemoteSlice, Scope, scope};
use bytemuck::Pod;

/// Evenly spaced blocks of a symmetric slice on one PE, such as a column or a tile of a matrix.
///
/// The buffer of a transfer holds the blocks one after another, or spaced as
/// [`local_stride`](Self::local_stride) says.
///
/// ```
/// # let world = symheap::init()?;
/// let matrix = world.alloc_slice::<f64>(4 * 3)?;                 // 4 rows of 3
/// matrix.on(0).slice(1..).strided(3).put(&[1.0, 2.0, 3.0, 4.0]); // column 1
/// assert_eq!(matrix.on(0).slice(6..).blocks(2, 3).to_vec(), [0.0, 3.0, 0.0, 4.0]);
/// # Ok::<(), symheap::Error>(())
/// ```
#[derive(Debug)]
#[must_use = "a view does nothing by itself"]
pub struct RemoteBlocks<'a, T, A: Access = ReadWrite> {
    pub(crate) span: RemoteSlice<'a, T, A>,
    pub(crate) spacing: Spacing,
}

impl<T, A: Access> Clone for RemoteBlocks<'_, T, A> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, A: Access> Copy for RemoteBlocks<'_, T, A> {}

impl<'a, T: Pod, A: Access> RemoteSlice<'a, T, A> {
    /// The first element and every `stride`th after it.
    ///
    /// # Panics
    /// If `stride` is 0.
    #[inline]
    #[track_caller]
    pub fn strided(self, stride: usize) -> RemoteBlocks<'a, T, A> {
        self.blocks(1, stride)
    }

    /// As many whole blocks of `block` elements as fit, each starting `stride` after the last.
    ///
    /// # Panics
    /// If `block` is 0 or greater than `stride`.
    #[inline]
    #[track_caller]
    pub fn blocks(self, block: usize, stride: usize) -> RemoteBlocks<'a, T, A> {
        RemoteBlocks {
            span: self,
            spacing: Spacing::new(self.len(), block, stride),
        }
    }
}

impl<'a, T: Pod, A: Access> RemoteBlocks<'a, T, A> {
    /// The number of elements in all blocks.
    pub fn len(self) -> usize {
        self.spacing.len()
    }

    /// Whether no block fits.
    pub fn is_empty(self) -> bool {
        self.spacing.count == 0
    }

    /// Spaces the blocks in the buffer of a transfer too. The buffer must then reach to the end of
    /// the last block, and may be longer.
    ///
    /// # Panics
    /// If `stride` is less than the length of a block.
    #[track_caller]
    pub fn local_stride(self, stride: usize) -> Self {
        let spacing = self.spacing.with_local_stride(stride);
        Self { spacing, ..self }
    }

    /// The blocks, once a buffer of this length is known to match them.
    #[inline]
    #[track_caller]
    fn each(self, buffer: usize) -> impl Iterator<Item = RemoteSlice<'a, T, A>> {
        self.spacing.check_buffer(buffer);
        let Spacing {
            count,
            block,
            stride,
            ..
        } = self.spacing;
        (0..count).map(move |index| self.span.slice(index * stride..).slice(..block))
    }

    /// Reads the blocks into `into`.
    ///
    /// # Panics
    /// If its length does not match, as in every transfer.
    #[inline]
    #[track_caller]
    pub fn get(self, into: &mut [T]) {
        let _ = self.each(into.len());
        scope(|scope| self.get_nb(scope, into));
    }

    /// Starts to read the blocks into `into`, where they are when the scope ends.
    #[inline]
    #[track_caller]
    pub fn get_nb<'env>(self, scope: &Scope<'env>, into: &'env mut [T]) {
        let pairs = self
            .each(into.len())
            .zip(into.chunks_mut(self.spacing.in_buffer()));
        if self.spacing.block == 1 {
            pairs.for_each(|(block, local)| block.at(0).get_nb(scope, &mut local[0]));
        } else {
            pairs.for_each(|(block, local)| block.get_nb(scope, &mut local[..self.spacing.block]));
        }
    }

    /// Reads the blocks into a new vector, one after another.
    #[track_caller]
    #[must_use]
    pub fn to_vec(self) -> Vec<T> {
        let mut values = bytemuck::zeroed_vec(self.len());
        self.local_stride(self.spacing.block).get(&mut values);
        values
    }
}

impl<T: Pod> RemoteBlocks<'_, T> {
    /// Writes `values`, and returns when they may be changed again; they may not have arrived.
    ///
    /// # Panics
    /// If its length does not match, as in every transfer.
    #[inline]
    #[track_caller]
    pub fn put(self, values: &[T]) {
        let _ = self.each(values.len());
        scope(|scope| self.put_nb(scope, values));
    }

    /// Starts to write `values`, which stay borrowed until the scope ends.
    #[inline]
    #[track_caller]
    pub fn put_nb<'env>(self, scope: &Scope<'env>, values: &'env [T]) {
        let pairs = self
            .each(values.len())
            .zip(values.chunks(self.spacing.in_buffer()));
        if self.spacing.block == 1 {
            pairs.for_each(|(block, local)| block.at(0).put(local[0]));
        } else {
            pairs.for_each(|(block, local)| block.put_nb(scope, &local[..self.spacing.block]));
        }
    }
}
