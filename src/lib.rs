//! Typed symmetric memory for programs that run as many processes.

mod boot;
mod config;
mod error;
mod launch;
pub mod testing;

pub use error::{Error, ErrorKind, Result};

/// What the `symheap` command needs of the library. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use crate::launch::{Launch, MAX_PES, parse_pes};
}
