//! Private registered memory: network buffers, staging, and teams' synchronisation words.

use super::layout::Offset;
use super::ranges::{End, FreeRanges};
use super::region::Region;
use crate::error::{Bytes, Result, error};
use crate::lock::Lock;
use std::ops::Range;

/// Two cache lines, since processors fetch lines in pairs.
const ALIGN: usize = 128;

pub(crate) struct Pool {
    /// The whole mapping, in which `range` lies.
    memory: Region<'static>,
    range: Range<usize>,
    free: Lock<FreeRanges>,
}

/// A part of the pool, which returns to it when dropped. It starts with any contents.
pub(crate) struct Block {
    pool: &'static Pool,
    offset: Offset,
    region: Region<'static>,
}

impl Pool {
    pub fn new(memory: Region<'static>, range: Range<usize>) -> Self {
        let free = Lock::new(FreeRanges::new(range.clone()));
        Self {
            memory,
            range,
            free,
        }
    }

    pub fn take(&'static self, len: usize) -> Result<Block> {
        let (mut free, padded) = (self.free.lock(), padded(len));
        let start = free.claim_recent(padded, ALIGN).or_else(|| {
            let start = free.find(padded, ALIGN, End::Low, &self.range)?;
            free.claim(start..start + padded).then_some(start)
        });
        let Some(start) = start else {
            return Err(error!(
                OutOfMemory,
                "cannot take {} of the library's private memory: {} of {} are in use; \
                 drop some teams",
                Bytes(len),
                Bytes(self.range.len() - free.total()),
                Bytes(self.range.len())
            ));
        };
        Ok(Block {
            pool: self,
            offset: Offset(start),
            region: self.memory.slice(start..start + len),
        })
    }
}

impl Block {
    /// Where it lies in this PE's mapping.
    pub fn offset(&self) -> Offset {
        self.offset
    }

    /// Its bytes. They stay mapped for good, but are another block's once this one is dropped.
    pub fn region(&self) -> Region<'static> {
        self.region
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let range = self.offset.0..self.offset.0 + padded(self.region.len());
        self.pool.free.lock().release_for_reuse(range);
    }
}

fn padded(len: usize) -> usize {
    len.max(1).next_multiple_of(ALIGN)
}
