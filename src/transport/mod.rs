//! Untyped put, get, atomics and matched messages: by loads and stores within a host, through
//! libfabric between hosts.
//!
//! Each layer uses only those above it in this list.
//!
//! | layer | holds |
//! | --- | --- |
//! | [`base`] | topology, segments, contexts, completions |
//! | [`shm`] | control messages and cross-memory access within a host |
//! | [`fabric`] | the endpoint interface, with libfabric or a simulator behind it |
//! | [`net`] | the protocol between hosts: commands, frames, order, windows |
//! | [`tagged`] | matching, credit, rendezvous |
//! | [`progress`] | the engine under its one lock, the thread, schedules |
//! | [`wait`] | back-off, the watchdog, finalize notices |
//! | [`rma`] | put, get, atomics, fence, quiet |
//! | `server` | the thread that runs handlers for other PEs; with the feature `serde` or `cuda` |
//! | [`life`] | start and end |

mod base;
mod fabric;
mod life;
mod net;
mod progress;
mod rma;
#[cfg(any(feature = "serde", feature = "cuda"))]
pub(crate) mod server;
mod shm;
mod summary;
pub(crate) mod tagged;
#[cfg(test)]
mod tests;
pub(crate) mod wait;

pub(crate) use base::batch::{Batch, Operands};
pub(crate) use base::completion::Completion;
pub(crate) use base::context::{Contexts, Ctx};
pub(crate) use base::doorbell::Doorbell;
pub(crate) use base::peer::Peer;
pub(crate) use base::segment::Segment;
pub use base::stats::{FabricCounts, fabric_counts};
pub(crate) use base::topology::Topology;
pub(crate) use fabric::ofi::{
    Address, Interfaces, Placement, Provider, describe as describe_providers,
};
pub use life::fabric_name;
pub(crate) use life::start;
#[cfg(fuzzing)]
pub use net::command::fuzz::check_commands;
pub(crate) use progress::schedule;
pub(crate) use progress::transport::{Activity, flush, get};
pub(crate) use rma::nic::supports as supports_atomic;
pub(crate) use rma::ordering::{fence, flush_to, quiet, quiet_network};
pub(crate) use shm::cross_memory::{resume_kernel_copies, stop_kernel_copies};
pub(crate) use summary::summary;
