//! The life of a PE: start-up, the world, and finalisation.

mod address_exchange;
mod atomics;
mod info;
mod preferences;
mod start;

use crate::error::{Result, error};
use crate::job;
use crate::team::{Call, CallKind, Origin, Team};
use crate::transport::{self, Contexts, stats};
use std::ffi::{c_int, c_void};
use std::ops::Deref;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Once, OnceLock};

#[cfg(feature = "bridge")]
pub(crate) use atomics::supports;
pub use info::info;
pub(crate) use preferences::Preferences;
pub(crate) use start::Options;

/// The team of all PEs, from [`init`]. It dereferences to a [`Team`].
///
/// Dropping it ends nothing: handles stay valid until the process exits or calls
/// [`finalize`](Self::finalize).
#[derive(Clone, Debug)]
pub struct World(Team);

impl Deref for World {
    type Target = Team;

    #[inline]
    fn deref(&self) -> &Team {
        &self.0
    }
}

struct Runtime {
    world: Team,
    /// A forked child inherits the exit handler, but is no PE.
    process: u32,
}

static RUNTIME: OnceLock<Result<Runtime>> = OnceLock::new();

/// Joins the job and returns the world. Every PE calls it; a later call returns the same world.
///
/// With `SYMHEAP_NPES=N` and no launcher, it starts the program again as N PEs and never returns in
/// this process. With neither, the job is this process alone.
///
/// # Errors
/// A setting is malformed or differs between PEs, the launcher cannot be reached, the job spans
/// hosts and libfabric has no suitable provider, or the world has been finalised.
pub fn init() -> Result<World> {
    init_with(Options::default())
}

/// The options count only in the first call.
pub(crate) fn init_with(options: Options) -> Result<World> {
    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }
    let started = RUNTIME.get_or_init(|| {
        let world = start::start(options)?;
        // It is registered after libfabric's handlers, so that it runs before them.
        // SAFETY: the handler ignores its argument, and lives as long as the process.
        unsafe { on_exit(at_exit, std::ptr::null_mut()) };
        Ok(Runtime {
            world,
            process: std::process::id(),
        })
    });
    let world = started.as_ref().map_err(Clone::clone)?.world.clone();
    if transport::get().is_closed() {
        return Err(error!(
            InvalidArgument,
            "symheap cannot be started again after it was finalised"
        ));
    }
    Ok(World(world))
}

impl World {
    /// Completes this PE's operations, serves the others until all have finalised, and leaves the
    /// job. A successful exit does the same, so few programs need it. Collective.
    ///
    /// Afterwards collectives, messages, and puts, gets and atomics through a handle panic. So do
    /// those through a view that was made earlier, unless its PE is on this host: that memory stays
    /// mapped, and the view goes on working. Dropping anything is fine.
    #[track_caller]
    pub fn finalize(self) {
        finalize(&self.0, Origin::caller());
    }
}

/// Set once an interface has undertaken to call [`end_process`] itself.
static EXIT_TAKEN_OVER: AtomicBool = AtomicBool::new(false);

/// Turns the exit handler off. The caller must call [`end_process`] during `exit`, before
/// libfabric's destructors run.
#[cfg(feature = "bridge")]
pub(crate) fn take_over_exit() {
    EXIT_TAKEN_OVER.store(true, Relaxed);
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
    // After a failure the launcher, which sees no orderly end, stops the other PEs.
    if status & 0xff == 0 && runtime.process == std::process::id() {
        finalize(&runtime.world, Origin::Routine("the end of the program"));
    }
}

fn finalize(world: &Team, origin: Origin) {
    static FINALIZED: Once = Once::new();
    FINALIZED.call_once(|| {
        let transport = transport::get();
        if crate::sym::lock::any_held() {
            job::fatal("finished while it holds a lock");
        }
        transport::quiet(Contexts::ALL);
        if transport.topology.settings.stats {
            job::report(stats::summary(transport.topology, crate::team::heap_peak()));
        }
        transport.begin_finishing();
        world.empty_round(Call::new(CallKind::Finalize, origin));
        transport.close().unwrap_or_else(|error| job::fatal(error));
        job::leave();
    });
}
