//! Where a call was made, for messages and for the record of a job.

use std::panic::Location;

#[derive(Clone, Copy)]
pub(crate) enum Origin {
    Source(&'static Location<'static>),
    /// A routine of a C interface, or a step of the library's own.
    Routine(&'static str),
}

impl Origin {
    #[inline(always)]
    #[track_caller]
    pub fn caller() -> Self {
        Self::Source(Location::caller())
    }

    /// Equal only for equal origins, and cheap.
    #[inline(always)]
    pub fn identity(self) -> (usize, usize) {
        match self {
            Self::Source(location) => (std::ptr::from_ref(location).addr(), 0),
            Self::Routine(name) => (name.as_ptr().addr(), name.len()),
        }
    }
}
