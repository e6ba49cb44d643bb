//! The life of a PE: start-up, the world, and finalisation.

mod address_exchange;
mod atomics;
mod info;
mod life;
mod neighbours;
mod observation;
mod placement;
mod preferences;
mod sizing;
mod start;
mod world;

pub use info::info;
#[cfg(feature = "cuda")]
pub(crate) use life::watch_exit_again;
pub use world::{World, init};
#[cfg(feature = "bridge")]
pub(crate) use {
    atomics::supports,
    life::{end_process, finalize_barrier, resume, suspend, take_over_exit},
    preferences::Preferences,
};
#[cfg(any(feature = "bridge", feature = "mpi"))]
pub(crate) use {start::Options, world::init_with};
