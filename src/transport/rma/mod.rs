//! Put, get, atomics, fence and quiet.

pub(crate) mod nic;
pub(crate) mod ordering;
pub(crate) mod peer;
pub(crate) mod remote;
