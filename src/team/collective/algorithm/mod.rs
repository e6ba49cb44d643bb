//! Algorithms on one [group](crate::team::group), of any size `n`. They know nothing of hosts or types.

pub(in crate::team) mod bruck;
pub(super) mod doubling;
pub(super) mod pairwise;
pub(super) mod pipeline;
pub(super) mod tree;

/// Where the block of each member starts in a buffer; for `n`, where the last ends.
pub(in crate::team) type Edge<'a> = &'a dyn Fn(usize) -> usize;

/// Whether a member's own value is part of its result.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scan {
    /// It is.
    Inclusive,
    /// It is not, and member 0 gets zeros.
    Exclusive,
}
