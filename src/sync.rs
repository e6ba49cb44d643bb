//! The atomics of the shared-memory protocols. Their `loom` models supply a module of this name.

pub(crate) use std::sync::atomic::{AtomicU64, AtomicUsize, fence};
