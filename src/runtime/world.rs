//! The world: the team of all PEs.

use super::life;
use super::start::Options;
use crate::error::Result;
use crate::team::{Origin, Team};
use std::ops::Deref;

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
    life::start(options).map(World)
}

impl World {
    /// Completes this PE's operations, serves the others until all have finalised, and leaves the
    /// job. A successful exit does the same, so few programs need it. Collective.
    ///
    /// Afterwards collectives, messages, and puts, gets and atomics through a handle panic. So do
    /// those through a view that was made earlier, except the put and get of one element on this
    /// host: that memory stays mapped, and they go on working. Dropping anything is fine.
    #[track_caller]
    pub fn finalize(self) {
        life::finalize(&self.0, Origin::caller());
    }
}
