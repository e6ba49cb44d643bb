//! Typed symmetric memory for programs that run as many processes.

mod error;

pub use error::{Error, ErrorKind, Result};
