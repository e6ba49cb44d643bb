//! The untyped core, as the C interfaces need it. It may change in any release.
//!
//! # Safety
//! An `unsafe` function here needs its pointers valid for the lengths that it is given, and its
//! places to lie in symmetric memory that no Rust reference covers. A typed one needs them aligned.

#![allow(
    clippy::missing_safety_doc,
    reason = "the module states the conditions once"
)]

mod collective;
#[cfg(feature = "cuda")]
pub mod device;
mod place;
mod report;
mod request;
mod rofi;
mod start;
mod team;
mod wait;

pub use crate::heap::atomic::{Op, Scalar};
pub use crate::job::exit_notice;
pub use crate::sys::process::{flush_c_streams, on_exit};
pub use crate::sys::signal::{Action, handle_if_default, set_action, set_blocked};
pub use crate::team::Scan;
pub use crate::trace::Caller;
pub use collective::Foreign;
pub use place::{Lock, Peer, Place, Stream};
pub use report::{abort, abort_after, bytes, fatal, name_callers, report, settings};
pub use request::Request;
pub use rofi::{start_preferring, supports};
pub use start::{Core, Segment, end_process, start, take_over_exit, watch_forks};
pub use team::{Object, Team};
pub use wait::{poll, test, wait_for};
