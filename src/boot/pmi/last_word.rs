//! Turns a failing exit into an abort. Slurm's PMI-1 server lets the other tasks wait for ever for
//! one that merely exits.

use std::ffi::{c_int, c_void};
use std::sync::{Mutex, PoisonError};

use super::connection::Connection;

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

/// The server, and the process that joined it: a forked child inherits the handler, but is no PE.
static ARMED: Mutex<Option<(Connection, u32)>> = Mutex::new(None);

fn replace(with: Option<(Connection, u32)>) -> Option<(Connection, u32)> {
    std::mem::replace(
        &mut ARMED.lock().unwrap_or_else(PoisonError::into_inner),
        with,
    )
}

pub(super) fn arm(server: Connection) {
    replace(Some((server, std::process::id())));
    // SAFETY: the handler ignores its argument, and lives as long as the process.
    unsafe { on_exit(at_exit, std::ptr::null_mut()) };
}

/// Called when nobody waits for this PE any more.
pub(super) fn disarm() {
    replace(None);
}

extern "C" fn at_exit(status: c_int, _: *mut c_void) {
    if status & 0xff != 0
        && let Some((mut server, process)) = replace(None)
        && process == std::process::id()
    {
        // SAFETY: a null stream stands for all open streams.
        unsafe { libc::fflush(std::ptr::null_mut()) };
        server.abort(status, true);
    }
}
