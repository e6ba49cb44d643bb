//! What every layer of the transport shares.

pub(crate) mod segment;
pub(crate) mod stats;
