//! What every layer of the transport shares.

pub(crate) mod stats;
