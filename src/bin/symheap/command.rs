//! What the subcommands share: their result, and the way that they print.

use std::io::{self, Write};
use std::process::ExitCode;

/// What is wrong with a subcommand's arguments, settings or results.
pub type Failure = Box<dyn std::error::Error>;

/// A subcommand's exit status.
pub type Outcome = Result<ExitCode, Failure>;

/// Whether printed text found a reader. One that stops early, as `head` does, is no error.
pub fn was_read(printed: io::Result<()>) -> Result<bool, Failure> {
    match printed {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(format!("cannot write to standard output: {error}").into()),
    }
}

/// Prints a text that was asked for.
pub fn show(text: &str) -> Outcome {
    was_read(writeln!(io::stdout(), "{text}")).map(|_| ExitCode::SUCCESS)
}

pub fn show_version() -> Outcome {
    show(concat!("symheap ", env!("CARGO_PKG_VERSION")))
}
