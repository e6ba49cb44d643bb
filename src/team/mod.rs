//! Teams: who is in one, and what its members do together.

mod alloc;
mod area;
mod background;
mod call;
mod collective;
mod consensus;
mod doubling;
mod group;
mod kept_windows;
mod members;
mod partners;
mod queue;
mod round;
mod serving;
mod slots;
mod split;
mod state;

pub(crate) use crate::origin::Origin;
#[cfg(any(feature = "bridge", feature = "cuda"))]
pub(crate) use alloc::Arena;
pub use alloc::HeapStats;
#[cfg(feature = "bridge")]
pub(crate) use alloc::has_pending_drops;
pub(crate) use alloc::{Allocation, Contents, Demand, heap_peak};
pub(crate) use background::Ticket;
pub(crate) use call::{Call, CallKind};
pub use collective::Scan;
#[cfg(any(feature = "bridge", feature = "serde"))]
pub(crate) use collective::Spread;
pub(crate) use collective::{Buffers, Parts, check_len};
pub use members::Team;
pub use round::Arrival;
pub(crate) use round::Collective;
#[cfg(feature = "serde")]
pub(crate) use serving::is_in_handler;
pub(crate) use serving::{refuse_if, refuse_in_handler, while_serving};
pub(crate) use slots::MAX_MEMBERS as MAX_PES_PER_HOST;
