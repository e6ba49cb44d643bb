//! The commands in a frame: how they are written, checked and applied.
//!
//! A command is whole 64-bit words. Its first has an offset in the top 48 bits, under which lie
//! three flags, a [`Datatype`], an [`Op`] and the kind.
//!
//! | kind | words after the first | reply |
//! | --- | --- | --- |
//! | atomic | operand, and compare if the operation has one | the old value, if it fetches |
//! | batch | count, compare, 32-bit indices if indexed, one operand or all | the old values, likewise |
//! | put | length, bytes | |
//! | get | length | the bytes |
//! | note | the note; its length in words stands in place of the offset | |
//!
//! Each part is padded to whole words, in a reply too.

#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
#[cfg(test)]
mod tests;

use crate::heap::atomic::{Datatype, Op, Scalar, with_type};
use crate::heap::{Offset, raw};
use crate::transport::{Batch, Operands};
use bytemuck::Pod;
use std::ops::Range;

const FETCHES: u64 = 1 << 13;
const INDEXED: u64 = 1 << 14;
const ONE_OPERAND: u64 = 1 << 15;

#[derive(Clone, Copy)]
pub(crate) enum Command {
    Atomic = 1,
    Batch,
    Put,
    Get,
    Note,
}

impl Command {
    const ALL: [Self; 5] = [Self::Atomic, Self::Batch, Self::Put, Self::Get, Self::Note];

    #[inline(always)]
    pub fn at(self, offset: Offset) -> u64 {
        (offset.0 as u64) << 16 | self as u64
    }

    #[inline(always)]
    fn typed(self, offset: Offset, op: Op, datatype: Datatype, fetches: bool) -> u64 {
        self.at(offset) | (op as u64) << 4 | (datatype as u64) << 9 | (u64::from(fetches) * FETCHES)
    }
}

#[inline(always)]
pub(crate) const fn words_for(bytes: usize) -> usize {
    bytes.div_ceil(8)
}

/// The first word of an atomic command.
#[inline(always)]
pub(crate) fn atomic(at: Offset, op: Op, datatype: Datatype, fetches: bool) -> u64 {
    Command::Atomic.typed(at, op, datatype, fetches)
}

/// A value of at most 16 bytes, padded.
#[inline(always)]
pub(crate) fn pack<T: Pod>(value: T) -> [u64; 2] {
    let mut words = [0; 2];
    bytemuck::bytes_of_mut(&mut words)[..size_of::<T>()]
        .copy_from_slice(bytemuck::bytes_of(&value));
    words
}

/// Appends bytes that may be symmetric memory, padded.
///
/// # Safety
/// `from` is readable for `len` bytes.
#[inline]
pub(crate) unsafe fn push_bytes(words: &mut Vec<u64>, from: *const u8, len: usize) {
    if len == 0 {
        return;
    }
    let count = words_for(len);
    words.reserve(count);
    // SAFETY: the room was just reserved, and the zero and the copy fill all of it.
    unsafe {
        let end = words.as_mut_ptr().add(words.len());
        end.add(count - 1).write(0);
        raw::copy(from, end.cast(), len);
        words.set_len(words.len() + count);
    }
}

fn push_slice<T: Pod>(words: &mut Vec<u64>, values: &[T]) {
    // SAFETY: a slice is readable for its size.
    unsafe { push_bytes(words, values.as_ptr().cast(), size_of_val(values)) }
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

/// What commands may touch.
#[derive(Clone, Copy)]
pub(crate) struct Target {
    /// Aligned to 16 bytes.
    pub base: *mut u8,
    /// The bytes from `base` on that may be changed.
    pub writable: usize,
    /// The bytes from `base` on that may be read.
    pub readable: usize,
    /// The most words that a frame's reply may have.
    pub reply_limit: usize,
}

type Checked<T> = Result<T, &'static str>;

impl Target {
    #[inline(always)]
    fn range(&self, offset: usize, len: usize, align: usize, writes: bool) -> Checked<*mut u8> {
        let limit = if writes { self.writable } else { self.readable };
        if offset > limit || len > limit - offset {
            return Err("a range outside the symmetric memory");
        }
        if !offset.is_multiple_of(align) {
            return Err("a misaligned atomic operation");
        }
        Ok(self.base.wrapping_add(offset))
    }

    /// Makes room for `len` more bytes of reply.
    #[inline(always)]
    fn extend(&self, reply: &mut Vec<u64>, len: usize) -> Checked<*mut u8> {
        let start = reply.len();
        if words_for(len) > self.reply_limit.saturating_sub(start) {
            return Err("a request whose reply is too long");
        }
        reply.resize(start + words_for(len), 0);
        Ok(reply[start..].as_mut_ptr().cast())
    }
}

#[inline(always)]
fn take<'a, T: Pod>(words: &mut &'a [u64], count: usize) -> Checked<&'a [T]> {
    let len = count.saturating_mul(size_of::<T>());
    let taken = words
        .split_off(..words_for(len))
        .ok_or("a truncated command")?;
    Ok(bytemuck::cast_slice(
        &bytemuck::cast_slice::<_, u8>(taken)[..len],
    ))
}

#[inline(always)]
fn take_one<T: Pod>(words: &mut &[u64]) -> Checked<T> {
    Ok(take(words, 1)?[0])
}

/// Applies a frame's commands in order, up to the first that is malformed. Whatever the words
/// are, it touches nothing outside the target.
///
/// # Safety
/// The target's memory is valid, and is reached by the rules of [`raw`].
pub(crate) unsafe fn execute(
    mut words: &[u64],
    target: &Target,
    reply: &mut Vec<u64>,
    mut note: impl FnMut(&[u64]),
) -> Checked<()> {
    /// Most commands are two words, so this is often the first word of one a few misses ahead.
    const AHEAD: usize = 31;
    while let Some(&first) = words.split_off_first() {
        let offset = (first >> 16) as usize;
        let kind = Command::ALL
            .get((first as usize & 15).wrapping_sub(1))
            .ok_or("an unknown command")?;
        match kind {
            Command::Atomic | Command::Batch => {
                if let Some(later) = words.get(AHEAD) {
                    raw::prefetch(target.base.wrapping_add((later >> 16) as usize));
                }
                let op = *Op::ALL
                    .get(first as usize >> 4 & 31)
                    .ok_or("an unknown operation")?;
                let datatype = Datatype::ALL
                    .get(first as usize >> 9 & 15)
                    .ok_or("an unknown type")?;
                // SAFETY: the caller vouches for the target.
                with_type!(datatype, T => unsafe {
                    match kind {
                        Command::Atomic => execute_atomic::<T>(first, op, &mut words, target, reply),
                        _ => execute_batch::<T>(first, op, &mut words, target, reply),
                    }
                })?;
            }
            Command::Put => {
                let len = take_one(&mut words)?;
                let (bytes, to) = (
                    take::<u8>(&mut words, len)?,
                    target.range(offset, len, 1, true)?,
                );
                // SAFETY: both ranges were just checked.
                unsafe { raw::copy(bytes.as_ptr(), to, len) };
            }
            Command::Get => {
                let len = take_one(&mut words)?;
                let (from, to) = (
                    target.range(offset, len, 1, false)?,
                    target.extend(reply, len)?,
                );
                // SAFETY: both ranges were just checked. An aligned word is read in one piece.
                unsafe {
                    match len {
                        8 if offset.is_multiple_of(8) => to.cast::<u64>().write(raw::load(from)),
                        4 if offset.is_multiple_of(4) => to.cast::<u32>().write(raw::load(from)),
                        2 if offset.is_multiple_of(2) => to.cast::<u16>().write(raw::load(from)),
                        _ => raw::copy(from, to, len),
                    }
                }
            }
            Command::Note => note(take(&mut words, offset)?),
        }
    }
    Ok(())
}

#[inline(always)]
unsafe fn execute_atomic<T: Scalar>(
    first: u64,
    op: Op,
    words: &mut &[u64],
    target: &Target,
    reply: &mut Vec<u64>,
) -> Checked<()> {
    let at = target.range(
        (first >> 16) as usize,
        size_of::<T>(),
        size_of::<T>(),
        op != Op::Read,
    )?;
    let operand = take_one(words)?;
    let compare = if op.compares() {
        take_one(words)?
    } else {
        operand
    };
    // SAFETY: the place was just checked, and so is the room for the reply.
    unsafe {
        if first & FETCHES == 0 {
            T::apply(at, op, operand, compare, false);
        } else {
            let old = target.extend(reply, size_of::<T>())?.cast::<T>();
            old.write(T::apply(at, op, operand, compare, true));
        }
    }
    Ok(())
}

#[inline(never)]
unsafe fn execute_batch<T: Scalar>(
    first: u64,
    op: Op,
    words: &mut &[u64],
    target: &Target,
    reply: &mut Vec<u64>,
) -> Checked<()> {
    let (count, compare): (usize, T) = (take_one(words)?, take_one(words)?);
    let indices = if first & INDEXED == 0 {
        None
    } else {
        Some(take::<u32>(words, count)?)
    };
    let operands = match first & ONE_OPERAND {
        0 => Operands::Each(take(words, count)?),
        _ => Operands::Same(take_one(words)?),
    };
    let reach = indices.map_or(count, |indices| {
        indices
            .iter()
            .copied()
            .max()
            .map_or(0, |last| last as usize + 1)
    });
    let len = reach.saturating_mul(size_of::<T>());
    let array = target.range((first >> 16) as usize, len, size_of::<T>(), op != Op::Read)?;
    let results = match first & FETCHES {
        0 => std::ptr::null_mut(),
        _ => target.extend(reply, count * size_of::<T>())?,
    };
    // SAFETY: every element lies in the range that was just checked, and the results have room.
    unsafe {
        Batch {
            op,
            count,
            indices,
            operands,
            compare,
        }
        .apply(array.cast(), results.cast())
    };
    Ok(())
}
