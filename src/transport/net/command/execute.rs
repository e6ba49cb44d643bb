//! Checks another PE's commands, and applies them with CPU instructions.

use super::encode::{Command, FETCHES, INDEXED, ONE_OPERAND, words_for};
use crate::heap::atomic::{Datatype, Op, Scalar, with_type};
use crate::heap::{Offset, Region, raw};
use crate::transport::base::batch::{Batch, Operands};
use crate::transport::base::fences;
use bytemuck::Pod;

/// What commands may touch.
#[derive(Clone, Copy)]
pub(crate) struct Target<'a> {
    /// The bytes that may be read.
    pub memory: Region<'a>,
    /// How many of them, from the start, may be changed.
    pub writable: usize,
    /// The most words that a frame's reply may have.
    pub reply_limit: usize,
}

type Checked<T> = Result<T, &'static str>;

impl<'a> Target<'a> {
    #[inline(always)]
    fn range(&self, offset: usize, len: usize, align: usize, writes: bool) -> Checked<Region<'a>> {
        let range = self.memory.get(offset, len);
        let range = range.filter(|_| !writes || offset + len <= self.writable);
        let range = range.ok_or("a range outside the symmetric memory")?;
        if !range.as_ptr().addr().is_multiple_of(align) {
            return Err("a misaligned atomic operation");
        }
        Ok(range)
    }

    /// Makes room for `len` more bytes of reply.
    #[inline(always)]
    fn extend<'r>(&self, reply: &'r mut Vec<u64>, len: usize) -> Checked<Region<'r>> {
        let start = reply.len();
        if words_for(len) > self.reply_limit.saturating_sub(start) {
            return Err("a request whose reply is too long");
        }
        reply.resize(start + words_for(len), 0);
        Ok(Region::from(&mut reply[start..]).slice(0..len))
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
pub(crate) fn execute(
    mut words: &[u64],
    target: &Target,
    reply: &mut Vec<u64>,
    mut control: impl FnMut(&[u64]),
) -> Checked<()> {
    /// Most commands are two words, so this is often the first word of one a few misses ahead.
    const AHEAD: usize = 31;
    // Streams of these are the commonest, and skip the choice of a type and an operation.
    const STORE: u16 = Command::Store.typed(Offset(0), Op::Write, Datatype::U64, false) as u16;
    const ADD: u16 = Command::Atomic.typed(Offset(0), Op::Sum, Datatype::U64, false) as u16;
    const SIGNED_ADD: u16 = Command::Atomic.typed(Offset(0), Op::Sum, Datatype::I64, false) as u16;
    while let Some(&first) = words.split_off_first() {
        if let Some(later) = words.get(AHEAD) {
            raw::prefetch(target.memory.as_ptr().wrapping_add((later >> 16) as usize));
        }
        match first as u16 {
            STORE => execute_atomic::<u64>(first, Op::Write, &mut words, target, reply)?,
            ADD | SIGNED_ADD => execute_atomic::<u64>(first, Op::Sum, &mut words, target, reply)?,
            _ => words = execute_any(first, words, target, reply, &mut control)?,
        }
    }
    Ok(())
}

/// Applies the command that starts with `first`, and returns the words behind it.
#[inline(never)]
fn execute_any<'w>(
    first: u64,
    mut words: &'w [u64],
    target: &Target,
    reply: &mut Vec<u64>,
    mut control: impl FnMut(&[u64]),
) -> Checked<&'w [u64]> {
    let offset = (first >> 16) as usize;
    let kind = Command::of(first).ok_or("an unknown command")?;
    match kind {
        Command::Atomic | Command::Store | Command::Batch => {
            let op = *Op::ALL
                .get(first as usize >> 4 & 31)
                .ok_or("an unknown operation")?;
            let datatype = Datatype::ALL
                .get(first as usize >> 9 & 15)
                .ok_or("an unknown type")?;
            with_type!(datatype, T => match kind {
                Command::Atomic | Command::Store => execute_atomic::<T>(first, op, &mut words, target, reply),
                _ => execute_batch::<T>(first, op, &mut words, target, reply),
            })?;
        }
        Command::Put => {
            let len = take_one(&mut words)?;
            let bytes = take::<u8>(&mut words, len)?;
            let to = target.range(offset, len, 1, true)?;
            // The sender may have put a fence before this command, or before this frame.
            fences::between_writes();
            to.copy_whole_from(bytes.into());
        }
        Command::Get => {
            let len = take_one(&mut words)?;
            let from = target.range(offset, len, 1, false)?;
            target.extend(reply, len)?.copy_whole_from(from.source());
            // The sender may be waiting for this value, and then read what came before it.
            fences::after_observing();
        }
        Command::Fence => {}
        Command::Control => control(take(&mut words, offset)?),
    }
    Ok(words)
}

#[inline(always)]
fn execute_atomic<T: Scalar>(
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
    let operand: T = take_one(words)?;
    let compare = if op.compares() {
        take_one(words)?
    } else {
        operand
    };
    if first & FETCHES == 0 {
        at.apply(0, op, [operand, compare], false);
    } else {
        let old = target.extend(reply, size_of::<T>())?;
        old.store(0, at.apply(0, op, [operand, compare], true));
    }
    Ok(())
}

#[inline(never)]
fn execute_batch<T: Scalar>(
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
        _ => target.extend(reply, count * size_of::<T>())?.as_ptr(),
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
        .apply(array.as_ptr().cast(), results.cast())
    };
    Ok(())
}
