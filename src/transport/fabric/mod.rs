//! The interface to a network, and what stands behind it: libfabric, or a simulator in tests.

pub(crate) mod endpoint;
pub(crate) mod ofi;
#[cfg(test)]
pub(crate) mod simulator;
