//! The error type, and the way that sizes are written in messages.

use std::fmt;

/// The result of a call that can run out of a resource or meet bad configuration.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What was asked, what was found and what to do about it.
#[derive(Clone, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: Box<str>,
}

/// The broad cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting is malformed, or differs between PEs.
    Config,
    /// The job could not be started, or its launcher could not be reached.
    Launch,
    /// libfabric or a suitable provider is missing, or refused a request.
    Fabric,
    /// The symmetric heap or the library's private memory has no room.
    OutOfMemory,
    /// The members of a team passed arguments that disagree.
    Mismatch,
    /// An argument cannot be honoured.
    InvalidArgument,
    /// A message is longer than the buffer that was given for it.
    Truncated,
    /// The operating system refused a request.
    System,
    /// A member brought an error to [`Team::agree`](crate::Team::agree).
    Failed,
    /// The CUDA driver or a GPU is missing, or refused a request.
    Device,
}

impl ErrorKind {
    /// In the order of their numbers, by which PEs tell each other a kind.
    pub(crate) const ALL: [Self; 10] = [
        Self::Config,
        Self::Launch,
        Self::Fabric,
        Self::OutOfMemory,
        Self::Mismatch,
        Self::InvalidArgument,
        Self::Truncated,
        Self::System,
        Self::Failed,
        Self::Device,
    ];
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let message = message.into().into_boxed_str();
        Self { kind, message }
    }

    /// The broad cause.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

// `main` and `unwrap` print an error with `Debug`, and their reader wants the sentence.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

/// Builds an [`Error`] from a kind's name and a format string.
macro_rules! error {
    ($kind:ident, $($format:tt)*) => {
        $crate::Error::new($crate::ErrorKind::$kind, format!($($format)*))
    };
}
pub(crate) use error;

/// A number of bytes, shown as `512 bytes` or `1.4 GiB`.
#[derive(Clone, Copy)]
pub(crate) struct Bytes(pub usize);

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const UNITS: [&str; 6] = ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
        match self.0.checked_ilog(1024) {
            None | Some(0) => write!(f, "{} bytes", self.0),
            Some(power) => {
                let value = self.0 as f64 / 1024f64.powi(power as i32);
                write!(f, "{value:.1} {}", UNITS[power as usize - 1])
            }
        }
    }
}
