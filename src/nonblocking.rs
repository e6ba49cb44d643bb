//! Non-blocking collectives: a call starts one in a [`scope`](crate::scope), and its [`Pending`] has
//! the result.
//!
//! ```
//! # use symheap::prelude::*;
//! # let world = symheap::init()?;
//! let total = symheap::scope(|scope| {
//!     let pending = world.reduce_nb(scope, 1.5, Sum);
//!     // Work that does not need the total.
//!     pending.wait()
//! });
//! assert_eq!(total, 1.5 * world.n_pes() as f64);
//! # Ok::<(), symheap::Error>(())
//! ```
//!
//! A team's collectives, blocking or not, have one order: that in which they start. They also end in
//! that order, and advance while the caller computes. Up to 65,536 may be *open* on a team: started,
//! and not yet known to have ended. Unwinding past one that is open ends the job.

mod calls;
mod pending;

pub use pending::Pending;
