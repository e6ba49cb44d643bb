//! Put, get, atomics, fence and quiet. This layer picks the path for a peer.
//!
//! Each operation has a fast path, which is inlined: it loads the PE's base address and accesses
//! memory. If that address is null it calls the slow path, which counts the operation, refuses it
//! after finalisation, or hands it to the network.
//!
//! # Safety
//! Every operation needs its range to lie in the PE's mapping, with no Rust reference to it that
//! the operation would violate, and a typed one needs it aligned. One that takes a `Completion`
//! returns early, and uses the caller's memory until that is done or the context is quiet. Until
//! then the completion is neither moved nor forgotten.

mod atomic;
#[cfg(feature = "cuda")]
mod device;
pub(super) mod nic;
pub(super) mod ordering;
mod put_get;
mod slow_path;
mod submit;
