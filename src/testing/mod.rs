//! Tests that run on several PEs, under plain `cargo test` or nextest.
//!
//! A [`Job`] starts the test binary again, once for each PE, and has it run only the current test.
//! In those processes the test runs from its start up to that job, whose body then runs as a PE.
//! So code before a job runs in every PE too and must take the same path each time; earlier jobs of
//! the test are not run again, but return the outcomes that they had.

mod body;
mod history;
mod job;
mod outcome;
mod process;

pub use job::Job;
pub use outcome::{Layout, Outcome};
