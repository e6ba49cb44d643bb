//! Why a job failed or ended early.

use crate::sys::fd;

pub(super) struct Ending {
    pub status: u8,
    pub cause: String,
}

impl Ending {
    pub(super) fn new(status: u8, cause: String) -> Self {
        Self { status, cause }
    }

    /// Prints the cause, and returns the status.
    pub(super) fn report(self) -> u8 {
        let _ = fd::write_all(
            fd::stderr(),
            format!("symheap: {}\n", self.cause).as_bytes(),
        );
        self.status
    }
}
