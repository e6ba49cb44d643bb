//! libfabric.

pub(crate) mod ofi;
