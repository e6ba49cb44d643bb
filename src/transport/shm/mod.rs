//! The ways to a PE of the same host, beside loads and stores: control messages through its inbox,
//! and copies from and to its private memory.

pub(crate) mod cross_memory;
pub(crate) mod inbox;
pub(crate) mod port;
