//! Rust values of any length, remote calls, and a distributed map. It needs the feature `serde`.
//!
//! ```
//! # let world = symheap::init()?;
//! let names: Vec<String> = world.allgather_values(format!("PE {}", world.my_pe()));
//! assert_eq!(names[0], "PE 0");
//! # Ok::<(), symheap::Error>(())
//! ```
//!
//! | to | use |
//! | --- | --- |
//! | share values among all members | [`Team::broadcast_value`](crate::Team::broadcast_value) and the collectives beside it |
//! | send one to a member that expects it | [`Team::send_value`](crate::Team::send_value) |
//! | send many to their owners, in a collective step | a [`ValueMailbox`] |
//! | run code on a member that is busy | a [`Service`] |
//! | keep values by key | a [`Map`] |
//!
//! Each takes any [`Value`].

mod codec;
mod collective;
mod decoder;
mod encoder;
mod frames;
mod mailbox;
mod map;
mod message;
mod service;

pub use codec::{MAX_VALUE_BYTES, Value};
pub use mailbox::{ValueMailbox, ValueOutbox};
pub use map::{Key, LocalEntries, Map};
pub use service::{Call, Caller, Reply, Service};
