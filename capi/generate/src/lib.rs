//! Generates the C interface: its exported Rust functions and its headers.
//!
//! `types` holds OpenSHMEM's type tables and `families` one line for each family of routines.
//! Both outputs come from those two, so a header cannot disagree with the library.

mod exports;
mod families;
mod headers;
mod routine;
mod types;

pub use exports::exports;
pub use headers::write_headers;
