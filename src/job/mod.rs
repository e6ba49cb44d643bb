//! This process's place in its job, and the one way to end the job early.

pub mod exit_notice;
mod failure;
mod member;
mod watch;

use std::sync::atomic::Ordering::Relaxed;

use crate::Result;
use crate::boot::Launcher;
use crate::sys;
use member::{Member, with_launcher};

#[cfg(feature = "bridge")]
pub(crate) use failure::abort_after;
pub(crate) use failure::{
    BEFORE_ABORT, NoUnwind, abort, fatal, report, report_if_out_of_descriptors,
};
pub(crate) use member::Pe;
pub(crate) use watch::reports_asked;

/// Records the launcher, and returns this PE.
///
/// It also takes `SIGUSR1` for [`reports_asked`], and raises the soft limit on open files.
pub(crate) fn join(launcher: Box<dyn Launcher>) -> Pe {
    watch::listen_for_report_signal();
    sys::fd::fill_standard_streams();
    failure::prepare();
    // Any other PE may connect to this one, on two rails and in both directions at once. The hard
    // limit may be lower and still suffice, since connections are made on first use.
    let open = sys::open_files::count(std::process::id()).unwrap_or(0);
    let _ = sys::open_files::allow(open + 4 * launcher.size() as u64 + 128);
    Member::set(launcher)
}

/// Every PE's bytes, by way of the launcher. It is also a barrier.
///
/// Like any wait, it reports itself on `SIGUSR1` and ends the job after `SYMHEAP_TIMEOUT`.
pub(crate) fn allgather(mine: &[u8]) -> Result<Vec<Vec<u8>>> {
    let mut watch = watch::ExchangeWatch::new();
    let all = with_launcher(|launcher| launcher.allgather(mine, &mut watch));
    match all {
        Err(error) if watch.gave_up => fatal(error),
        _ => all,
    }
}

/// Tells the launcher that this PE has finished, however it ends, unless it calls [`resume`].
///
/// All PEs have passed a barrier after which none depends on another. [`leave`] may follow at once.
#[cfg_attr(not(feature = "bridge"), expect(dead_code))]
pub(crate) fn suspend() {
    if !Member::get().is_suspended.swap(true, Relaxed) {
        with_launcher(|launcher| launcher.suspend());
    }
}

/// Takes back [`suspend`]. It waits for no other PE, and ends the job if the launcher is lost.
pub(crate) fn resume() {
    if Member::get().is_suspended.swap(false, Relaxed) {
        with_launcher(|launcher| launcher.resume()).unwrap_or_else(|error| fatal(error));
    }
}

/// Tells the launcher that this PE ends in good order.
pub(crate) fn leave() {
    with_launcher(|launcher| launcher.finish());
}
