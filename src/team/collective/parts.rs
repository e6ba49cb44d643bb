//! How a buffer is divided among a team's members.

use crate::team::{Call, CallKind, Origin};
use std::ops::Range;

/// The members' parts, in bytes. They lie back to back, by rank.
pub(crate) enum Parts {
    /// The length of each.
    Equal(usize),
    /// Where each starts, and where the last ends.
    Varying(Vec<usize>),
}

impl Parts {
    /// Parts of `counts` elements of `size` bytes, which together fit in memory.
    pub fn varying(counts: &[usize], size: usize) -> Self {
        let ends = counts.iter().scan(0, |end, count| {
            *end += count * size;
            Some(*end)
        });
        Self::Varying(std::iter::once(0).chain(ends).collect())
    }

    /// Where a member's part starts; for the number of members, where the last ends.
    #[inline]
    pub fn edge(&self, rank: usize) -> usize {
        match self {
            Self::Equal(len) => rank * len,
            Self::Varying(edges) => edges[rank],
        }
    }

    #[inline]
    pub fn of(&self, rank: usize) -> Range<usize> {
        self.edge(rank)..self.edge(rank + 1)
    }

    pub(super) fn longest(&self) -> usize {
        match self {
            Self::Equal(len) => *len,
            Self::Varying(edges) => (edges.windows(2)).fold(0, |len, e| len.max(e[1] - e[0])),
        }
    }

    /// A call that differs between members if their parts do. `kinds` are those for equal and for
    /// varying parts.
    #[inline]
    pub(super) fn call(&self, kinds: [CallKind; 2], root: usize, origin: Origin) -> Call {
        match self {
            Self::Equal(len) => Call::new(kinds[0], origin).with([*len, root]),
            Self::Varying(edges) => Call::new(kinds[1], origin).with([checksum(edges) >> 1, root]),
        }
    }
}

/// Every bit depends on every word and on their order. The mixing is SplitMix64's.
pub(super) fn checksum(words: &[usize]) -> usize {
    words.iter().fold(0usize, |sum, &word| {
        let mut x = (sum ^ word).wrapping_add(0x9e37_79b9_7f4a_7c15);
        x = (x ^ x >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        x ^ x >> 31
    })
}
