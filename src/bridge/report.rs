//! Messages, and ending the job.

use std::fmt::Display;

use crate::error::Bytes;
use crate::{job, transport};

/// Each setting's variable and its value in this job.
pub fn settings() -> Vec<(&'static str, String)> {
    let topology = transport::get().topology;
    let mut settings = topology.settings.clone();
    settings.heap_size = Some(topology.segment.layout.heap.len());
    settings.describe()
}

/// A size as messages show it.
pub fn bytes(size: usize) -> impl Display {
    Bytes(size)
}

/// Prints a message under this PE's name.
pub fn report(message: impl Display) {
    job::report(message);
}

/// Prints a message under this PE's name, and ends the job.
pub fn fatal(message: impl Display) -> ! {
    job::fatal(message)
}

/// Ends the job with `status` after `limit`, whatever this process is doing by then.
pub fn abort_after(limit: std::time::Duration, status: i32) {
    job::abort_after(limit, status);
}

/// Flushes this PE's output, and ends the job with `status`.
pub fn abort(status: i32) -> ! {
    job::abort(status)
}

/// Has `find(name, routine)` name the C routine and the caller of each event, if the job is recorded.
/// It says whether it is.
pub fn name_callers(find: crate::trace::FindCaller) -> bool {
    _ = crate::trace::FIND_CALLER.set(find);
    crate::trace::is_on()
}
