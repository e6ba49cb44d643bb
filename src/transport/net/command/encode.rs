//! Writes commands.

use crate::heap::atomic::{Datatype, Op, Scalar};
use crate::heap::{Offset, Region, Source};
use crate::transport::base::batch::{Batch, Operands};
use bytemuck::Pod;
use std::ops::{Deref, Range};

pub(super) const FETCHES: u64 = 1 << 13;
pub(super) const INDEXED: u64 = 1 << 14;
pub(super) const ONE_OPERAND: u64 = 1 << 15;

#[derive(Clone, Copy)]
pub(crate) enum Command {
    Atomic = 1,
    Batch,
    Put,
    Get,
    Control,
    /// A put of one value, laid out like an atomic write.
    Store,
    /// It matters only to a frame that leaves as RMA, as the CPU applies commands in order.
    Fence,
}

impl Command {
    /// The kind that a command's first word names.
    #[inline(always)]
    pub(super) fn of(first: u64) -> Option<Self> {
        use Command::*;
        let all = [Atomic, Batch, Put, Get, Control, Store, Fence];
        all.get((first as usize & 15).wrapping_sub(1)).copied()
    }

    #[inline(always)]
    pub const fn at(self, offset: Offset) -> u64 {
        (offset.0 as u64) << 16 | self as u64
    }

    #[inline(always)]
    pub(super) const fn typed(
        self,
        offset: Offset,
        op: Op,
        datatype: Datatype,
        fetches: bool,
    ) -> u64 {
        self.at(offset) | (op as u64) << 4 | (datatype as u64) << 9 | (fetches as u64 * FETCHES)
    }
}

#[inline(always)]
pub(crate) const fn words_for(bytes: usize) -> usize {
    bytes.div_ceil(8)
}

/// The words of a put that come before its bytes.
#[inline(always)]
pub(crate) fn put(at: Offset, len: usize) -> [u64; 2] {
    [Command::Put.at(at), len as u64]
}

/// A command that is short enough for a submission ring, in at most `N` words.
pub(crate) struct Short<const N: usize> {
    words: [u64; N],
    len: usize,
}

impl<const N: usize> Deref for Short<N> {
    type Target = [u64];

    #[inline(always)]
    fn deref(&self) -> &[u64] {
        &self.words[..self.len]
    }
}

impl Short<2> {
    /// Puts a value of 1, 2, 4 or 8 bytes in one piece.
    #[inline(always)]
    pub fn store<T: Pod>(at: Offset, value: T) -> Self {
        let datatype = match size_of::<T>() {
            1 => Datatype::U8,
            2 => Datatype::U16,
            4 => Datatype::U32,
            _ => Datatype::U64,
        };
        let words = [
            Command::Store.typed(at, Op::Write, datatype, false),
            pack(value)[0],
        ];
        Self { words, len: 2 }
    }

    #[inline(always)]
    pub fn get(at: Offset, len: usize) -> Self {
        let words = [Command::Get.at(at), len as u64];
        Self { words, len: 2 }
    }
}

impl Short<5> {
    #[inline(always)]
    pub fn atomic<T: Scalar>(
        at: Offset,
        op: Op,
        [operand, compare]: [T; 2],
        fetches: bool,
    ) -> Self {
        let each = words_for(size_of::<T>());
        let mut words = [Command::Atomic.typed(at, op, T::TYPE, fetches), 0, 0, 0, 0];
        words[1..3].copy_from_slice(&pack(operand));
        words[1 + each..3 + each].copy_from_slice(&pack(compare));
        let len = 1 + each * (1 + usize::from(op.compares()));
        Self { words, len }
    }
}

impl Short<34> {
    /// Puts up to this length are short, and so take no lock.
    pub const LONGEST_PUT: usize = 256;

    #[inline(always)]
    pub fn put(at: Offset, bytes: Source) -> Self {
        let mut words = [0; _];
        let (head, body) = words.split_at_mut(2);
        head.copy_from_slice(&put(at, bytes.len()));
        Region::from(body).slice(0..bytes.len()).copy_from(bytes);
        let len = 2 + words_for(bytes.len());
        Self { words, len }
    }
}

/// A value of at most 16 bytes, padded.
#[inline(always)]
fn pack<T: Pod>(value: T) -> [u64; 2] {
    let mut words = [0; 2];
    bytemuck::bytes_of_mut(&mut words)[..size_of::<T>()]
        .copy_from_slice(bytemuck::bytes_of(&value));
    words
}

pub(super) fn push_slice<T: Pod>(words: &mut Vec<u64>, values: &[T]) {
    Source::from(values).append_to(words);
}

/// The words that `count` elements of a batch take.
pub(crate) fn batch_len<T>(batch: &Batch<T>, count: usize) -> usize {
    let operands = if matches!(batch.operands, Operands::Same(_)) {
        1
    } else {
        count
    };
    let indices = batch.indices.map_or(0, |_| words_for(4 * count));
    2 + words_for(size_of::<T>()) + indices + words_for(operands * size_of::<T>())
}

pub(crate) fn push_batch<T: Scalar>(
    words: &mut Vec<u64>,
    array: Offset,
    batch: &Batch<T>,
    part: Range<usize>,
    fetches: bool,
) {
    let (at, indexed) = match batch.indices {
        Some(_) => (array, INDEXED),
        None => (array + part.start * size_of::<T>(), 0),
    };
    let (operands, flag) = match &batch.operands {
        Operands::Same(operand) => (std::slice::from_ref(operand), ONE_OPERAND),
        Operands::Each(operands) => (&operands[part.clone()], 0),
    };
    words.extend([
        Command::Batch.typed(at, batch.op, T::TYPE, fetches) | indexed | flag,
        part.len() as u64,
    ]);
    push_slice(words, &[batch.compare]);
    push_slice(words, batch.indices.map_or(&[], |indices| &indices[part]));
    push_slice(words, operands);
}
