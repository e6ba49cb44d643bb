//! The start and the end of a PE's life, as the program sees them.

use super::observation;
use super::start::{self, Options};
use crate::error::{Result, error};
use crate::lock::Lock;
use crate::sym::{held, lock};
use crate::team::{Call, CallKind, Origin, Team};
use crate::transport::wait::finalize;
use crate::transport::{self, Contexts};
use crate::{job, sys, trace};
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

struct Runtime {
    world: Team,
    /// A forked child inherits the exit handler, but is no PE.
    process: u32,
}

static RUNTIME: OnceLock<Result<Runtime>> = OnceLock::new();
/// Set once an interface has undertaken to call [`end_process`] itself.
static EXIT_TAKEN_OVER: AtomicBool = AtomicBool::new(false);

/// Returns the world. Only the first call starts anything, and only its options count.
pub(super) fn start(options: Options) -> Result<Team> {
    let started = RUNTIME.get_or_init(|| {
        let world = start::start(options)?;
        // It is registered after libfabric's handlers, so that it runs before them.
        sys::process::on_exit(at_exit);
        let process = std::process::id();
        Ok(Runtime { world, process })
    });
    let world = started.as_ref().map_err(Clone::clone)?.world.clone();
    if transport::get().is_closed() {
        return Err(error!(
            InvalidArgument,
            "symheap cannot be started again after it was finalised"
        ));
    }
    resume();
    Ok(world)
}

/// Turns the exit handler off. The caller must call [`end_process`] during `exit`, before
/// libfabric's destructors run.
#[cfg(feature = "bridge")]
pub(crate) fn take_over_exit() {
    EXIT_TAKEN_OVER.store(true, Relaxed);
}

/// Has the PE finalise before the exit handlers of a library that was loaded after it started.
#[cfg(feature = "cuda")]
pub(crate) fn watch_exit_again() {
    sys::process::on_exit(at_exit);
}

extern "C" fn at_exit(status: c_int, _: *mut c_void) {
    if !EXIT_TAKEN_OVER.load(Relaxed) {
        end_process(status);
    }
}

/// Does what this PE owes the job when its process exits with `status`.
pub(crate) fn end_process(status: c_int) {
    let Some(Ok(runtime)) = RUNTIME.get() else {
        return;
    };
    if runtime.process != std::process::id() {
        return;
    }
    let transport = transport::get();
    transport.note_exit();
    if status & 0xff == 0 || transport.is_suspended() {
        finalize(&runtime.world, Origin::Routine("the end of the program"));
    } else {
        // The launcher, which sees no orderly end, stops the other PEs.
        transport.abandon();
    }
    trace::flush(true);
}

/// Completes this PE's operations, and waits until every PE has entered the same finalisation.
/// Unless it `is_last`, other threads may work on.
pub(crate) fn finalize_barrier(world: &Team, call: Call, is_last: bool) {
    // A PE that has the finalize notice must see all that this one has put.
    transport::quiet(Contexts::ALL);
    if is_last {
        transport::stop_kernel_copies();
    }
    finalize::during(is_last.then(held::tokens), || {
        world.empty_round(call);
        is_last.then(|| observation::report(world));
    });
    trace::flush(false);
}

/// Follows the barrier of C's last finalisation. The PE has then finished, unless it [resumes](resume).
#[cfg(feature = "bridge")]
pub(crate) fn suspend() {
    transport::get()
        .suspend()
        .unwrap_or_else(|error| job::fatal(error));
    job::suspend();
}

/// Takes a suspension back, if there is one.
pub(crate) fn resume() {
    if transport::get().is_suspended() {
        job::resume();
        transport::get().resume();
        transport::resume_kernel_copies();
    }
}

/// The first call ends this PE's part in the job. A later one returns once that has.
pub(super) fn finalize(world: &Team, origin: Origin) {
    static FINALIZING: Lock<()> = Lock::new(());
    let call = Call::new(CallKind::Finalize, origin);
    // The thread that has the lock may be waiting for this one's handler.
    crate::team::refuse_if(&call, false);
    let (transport, _alone) = (transport::get(), FINALIZING.lock());
    if transport.is_closed() {
        return;
    }
    if lock::any_held() {
        job::fatal("finished while it holds a lock");
    }
    if transport.topology.settings.stats {
        transport::quiet(Contexts::ALL);
        job::report(transport::summary(
            transport.topology,
            crate::team::heap_peak(),
        ));
    }
    if !transport.is_suspended() {
        finalize_barrier(world, call, true);
    }
    transport.close().unwrap_or_else(|error| job::fatal(error));
    job::leave();
}
