//! The buffers of an all-to-all, and the copies between their parts and dense memory.

use super::{Buffers, Parts, within};
use crate::heap::{Region, Source};
use std::ops::Range;

/// Where the parts lie in one of the buffers.
pub(crate) struct Spread<'a> {
    /// As if the stride were 1.
    pub parts: &'a Parts,
    /// The bytes in an element.
    pub size: usize,
    /// The distance from one element to the next, in elements; at least 1.
    pub stride: usize,
}

impl<'a> Spread<'a> {
    pub fn of<T>(parts: &'a Parts, stride: usize) -> Self {
        Self {
            parts,
            size: size_of::<T>(),
            stride,
        }
    }

    /// Where a member's part has `piece`, as if the stride were 1.
    pub(super) fn dense(&self, rank: usize, piece: &Range<usize>) -> Range<usize> {
        within(self.parts.of(rank), piece)
    }

    /// The runs of bytes in `dense`: where each lies in the buffer, and where once it is packed.
    fn runs(&self, dense: Range<usize>) -> impl Iterator<Item = [Range<usize>; 2]> {
        let run = match self.stride {
            1 => dense.len(),
            _ => self.size,
        };
        (0..dense.len()).step_by(run.max(1)).map(move |packed| {
            let spread = (dense.start + packed) * self.stride;
            [spread..spread + run, packed..packed + run]
        })
    }
}

/// One member's side of an all-to-all. A *piece* is the same range of whole elements in every part;
/// a short part has less of it, or nothing.
pub(super) struct Exchange<'a> {
    pub input: Source<'a>,
    pub output: Region<'a>,
    pub from: &'a Spread<'a>,
    pub to: &'a Spread<'a>,
    pub is_in_place: bool,
}

impl<'a> Exchange<'a> {
    pub fn new(buffers: &'a mut Buffers, from: &'a Spread, to: &'a Spread) -> Self {
        let is_in_place = buffers.source.is_none();
        let (input, output) = buffers.regions();
        Self {
            input,
            output,
            from,
            to,
            is_in_place,
        }
    }

    /// Whether parts can go straight from the input to another member's output.
    pub fn is_plain(&self) -> bool {
        !self.is_in_place && self.from.stride == 1 && self.to.stride == 1
    }

    /// Copies a piece of the part for `rank` to the start of `slot`.
    pub fn pack(&self, rank: usize, piece: &Range<usize>, slot: Region) {
        for [spread, packed] in self.from.runs(self.from.dense(rank, piece)) {
            slot.slice(packed).copy_from(self.input.slice(spread));
        }
    }

    /// All `n` parts of the input, of `len` bytes each. They are packed in `room` if they have a stride.
    pub fn packed<'b>(&'b self, n: usize, len: usize, room: &'b mut [u8]) -> Source<'b> {
        if self.from.stride == 1 {
            return self.input.slice(0..n * len);
        }
        (0..n).for_each(|rank| self.pack(rank, &(0..len), (&mut room[rank * len..]).into()));
        Source::from(&*room)
    }

    /// Copies a piece of the part from `rank` from the start of `slot`.
    pub fn unpack(&self, rank: usize, piece: &Range<usize>, slot: Source) {
        for [spread, packed] in self.to.runs(self.to.dense(rank, piece)) {
            self.output.slice(spread).copy_from(slot.slice(packed));
        }
    }

    /// Moves a piece of this member's part for itself. It uses `slot` if the input has a stride.
    pub fn keep(&self, me: usize, piece: &Range<usize>, slot: Region) {
        if self.from.stride > 1 {
            self.pack(me, piece, slot);
            self.unpack(me, piece, slot.into());
        } else if !self.is_in_place {
            self.unpack(me, piece, self.input.slice(self.from.dense(me, piece)));
        }
    }
}
