//! Algorithms on one [`Group`], of any size `n`. They know nothing of hosts or types.

pub(super) mod bruck;
pub(super) mod doubling;
pub(super) mod pipeline;
pub(super) mod tree;

/// Where the block of each member starts in a buffer; for `n`, where the last ends.
pub(super) type Edge<'a> = &'a dyn Fn(usize) -> usize;
