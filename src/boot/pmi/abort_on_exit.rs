//! Turns a failing exit into an abort. Slurm's PMI-1 server lets the other tasks wait for ever for
//! one that merely exits.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::connection::Connection;
use crate::sys::process;

/// The server, and the process that joined it: a forked child inherits the handler, but is no PE.
static SERVER: OnceLock<(Connection, u32)> = OnceLock::new();
static ARMED: AtomicBool = AtomicBool::new(true);

pub(super) fn install(server: Connection) {
    if SERVER.set((server, std::process::id())).is_ok() {
        process::on_exit(at_exit);
    }
}

/// Says whether other PEs may wait for this one, as they may at first.
pub(super) fn set_armed(armed: bool) {
    ARMED.store(armed, Relaxed);
}

extern "C" fn at_exit(status: c_int, _: *mut c_void) {
    if status & 0xff != 0
        && ARMED.load(Relaxed)
        && let Some((server, owner)) = SERVER.get()
        && *owner == std::process::id()
    {
        process::flush_c_streams();
        server.abort(status, true);
    }
}
