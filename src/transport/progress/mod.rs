//! The progress engine: its lock, the thread that drives it, and what it advances in the background.

pub(super) mod engine;
mod fast_path;
pub(super) mod linger;
mod lookout;
mod messages;
pub(crate) mod schedule;
pub(super) mod settling;
pub(super) mod thread;
pub(super) mod transport;
