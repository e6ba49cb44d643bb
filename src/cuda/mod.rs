//! Symmetric memory on NVIDIA GPUs. It needs the feature `cuda`, and CUDA's driver only once a program
//! calls [`Team::device`](crate::Team::device).
//!
//! ```no_run
//! use symheap::prelude::*;
//! # let world = symheap::init()?;
//! let gpus = world.device()?;
//! let next = (world.my_pe() + 1) % world.n_pes();
//! let (inbox, arrived) = (gpus.alloc_slice::<f32>(3)?, gpus.alloc(0u64)?);
//! inbox.on(next).put_signal(&[1.0, 2.0, 3.0], arrived.on(next), Signal::Add(1));
//! arrived.local().wait_until(Cmp::Ge, 1);
//! assert_eq!(inbox.local().to_vec(), [1.0, 2.0, 3.0]);
//! # Ok::<(), symheap::Error>(())
//! ```
//!
//! A blocking call is complete when it returns, and is not ordered with the program's streams. A
//! call on a [`Stream`] is ordered with that stream's other work.
//!
//! **Experimental:** this module has run only on a test double of the driver, never on a real GPU.

mod collective;
mod direct;
mod driver;
mod gpu;
mod group;
mod handle;
mod kernels;
mod neighbours;
mod object;
mod operand;
mod phase;
mod queue;
mod remote;
mod request;
mod route;
mod segment;
mod staging;
mod stream;
mod team;
mod transfer;
mod view;

pub use group::Bases;
pub use handle::{SymDeviceBox, SymDeviceSlice};
pub use operand::{Source, Target};
pub use phase::{Exclusive, Shared, SharedView};
pub use stream::Stream;
pub use team::DeviceTeam;
pub use view::{DeviceRemote, DeviceRemoteBlocks, DeviceRemoteSlice};

/// The untyped core, for the C interface.
#[cfg(feature = "bridge")]
pub(crate) use {
    collective::Plan,
    gpu::{Gpu, Order},
    group::Group,
    object::Object,
    queue::Site,
    transfer::{Memory, Side, Space, Transfer},
};
