//! The lock, the thread, and schedules that advance in the background.

pub(crate) mod engine;
mod fast_path;
pub(crate) mod schedule;
pub(crate) mod thread;
