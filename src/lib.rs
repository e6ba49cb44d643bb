//! Typed symmetric memory for programs that run as many processes (PEs): safe put, get, atomics and
//! collectives, by loads and stores within a host and through libfabric between hosts.
//!
//! ```
//! use symheap::prelude::*;
//!
//! fn main() -> symheap::Result<()> {
//!     let world = symheap::init()?;
//!     let (me, n) = (world.my_pe(), world.n_pes());
//!
//!     let hits: SymBox<u64> = world.alloc(0)?; // collective
//!     let mut row: SymSlice<f64> = world.alloc_slice(1024)?; // collective, zeroed
//!
//!     row.on((me + 1) % n).slice(0..4).put(&[1.0, 2.0, 3.0, 4.0]);
//!     let ticket = hits.on(0).fetch_add(1);
//!     world.barrier();
//!     let first = row.on(0).at(0).get();
//!
//!     row.exclusive_phase(|xs| xs.iter_mut().for_each(|x| *x *= 2.0)); // collective
//!
//!     let half = world.split(me % 2, me)?; // colour, key
//!     let scratch = half.alloc_slice::<u32>(1 << 20)?; // only this half takes part, or pays
//!     scratch.on(half.my_pe()).at(7).put(1);
//!     println!("PE {me} drew ticket {ticket}; its half has {}", half.reduce(first, Sum));
//!     Ok(())
//! }
//! ```
//!
//! Run it as four PEs with `SYMHEAP_NPES=4 cargo run`, or under `symheap run`, `mpiexec` or `srun`.
//!
//! - [`init`] returns the [`World`], which is a [`Team`]. Teams allocate and run collectives.
//! - [`SymBox`] and [`SymSlice`] are handles to symmetric objects.
//! - [`Remote`] and [`RemoteSlice`] are views of one PE's copy, with put, get, atomics and waits.
//! - [`scope`] holds non-blocking operations, and a [phase](Team::phase) gives plain slices.
//! - [`message`] has two-sided send and receive, and [`nonblocking`] collectives that run in a scope.
//! - [`Global`] runs batches of scattered operations, and a [`Mailbox`] sends items to their owners.
//! - A [`Slab`] holds values that one PE allocates alone, and [`GlobalPtr`]s link them.
//! - A [`Halo`] brings each PE the entries of a distributed vector that it needs, step after step.
//! - A [`span`] names a stretch of time on the job's timeline.
//! - [`testing`] runs multi-PE tests under `cargo test`.
//!
//! | feature | adds |
//! | --- | --- |
//! | `ndarray` | the `array` module: distributed arrays with ghost cells and checkpoints |
//! | `serde` | the `value` module: Rust values of any length, remote calls and a distributed map |
//! | `rayon` | `World::thread_pool` and `SymSlice::par_exclusive_phase` |
//! | `cuda` | the `cuda` module: symmetric memory on GPUs |
//! | `mpi` | the `mpi` module, for programs that also use rsmpi; it needs an MPI library |
//!
//! Each crate whose types appear here is re-exported, in the version that fits.

#[cfg(not(all(target_os = "linux", target_env = "gnu", target_pointer_width = "64")))]
compile_error!("symheap needs 64-bit Linux with glibc");

#[cfg(feature = "ndarray")]
pub mod array;
mod boot;
#[cfg(feature = "bridge")]
#[doc(hidden)]
pub mod bridge;
mod config;
#[cfg(feature = "cuda")]
pub mod cuda;
mod element;
mod error;
mod halo;
mod heap;
mod irregular;
mod job;
mod launch;
mod lock;
pub mod message;
#[cfg(feature = "mpi")]
pub mod mpi;
pub mod nonblocking;
pub mod op;
mod origin;
mod record;
mod runtime;
mod sym;
mod sync;
mod sys;
mod team;
pub mod testing;
mod threads;
mod trace;
mod transport;
#[cfg(feature = "serde")]
pub mod value;

pub use element::Element;
pub use error::{Error, ErrorKind, Result};
pub use halo::Halo;
pub use irregular::{Distribution, Global, Mailbox, Outbox};
#[cfg(feature = "ndarray")]
pub use ndarray;
#[cfg(feature = "rayon")]
pub use rayon;
pub use runtime::{World, init};
#[cfg(feature = "serde")]
pub use serde;
pub use sym::{
    Access, Cmp, Comparands, Context, Exclusive, GlobalPtr, Loan, ReadOnly, ReadWrite, Remote,
    RemoteBlocks, RemoteSlice, Scope, Shared, SharedView, Signal, Slab, SymBox, SymLock,
    SymLockGuard, SymSlice, scope,
};
pub use team::{Arrival, HeapStats, Team};
pub use trace::{Span, span};
pub use {bytemuck, num_complex};
#[cfg(feature = "cuda")]
pub use {cudarc, half};

/// What most programs need: `use symheap::prelude::*`.
pub mod prelude {
    pub use crate::op::{And, Max, Min, Or, Product, Sum, Xor};
    pub use crate::{Cmp, Distribution, Signal, SymBox, SymSlice, Team, World};
}

/// What the `symheap` command and the project's tests need of the library. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use crate::config::seeds::seeds;
    pub use crate::launch::{Launch, MAX_PES, parse_pes};
    pub use crate::runtime::info;
    pub use crate::trace::json_string;
    #[cfg(fuzzing)]
    pub use crate::transport::check_commands;
    pub use crate::transport::{FabricCounts, fabric_counts, fabric_name};

    /// Has collectives choose their algorithms as if this many hosts shared each core. All PEs call it
    /// between the same two collectives, with none open.
    pub fn assume_hosts_per_core(hosts: usize) {
        let assumed = &crate::transport::get().topology.hosts_per_core;
        assumed.store(hosts.max(1), std::sync::atomic::Ordering::Relaxed);
    }

    /// Whether the environment says how many PEs there are, or is to be asked.
    pub fn is_launched() -> bool {
        crate::launch::environment::variables()
            .any(|name| std::env::var_os(name).is_some_and(|value| !value.is_empty()))
    }
}
