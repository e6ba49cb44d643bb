//! Two-sided messages among the members of a [`Team`](crate::Team).
//!
//! ```
//! use symheap::message::{Match, To};
//!
//! let world = symheap::init()?;
//! let (me, n) = (world.my_pe(), world.n_pes());
//! let (mine, mut theirs) = ([me as f64; 100], [0.0; 100]);
//! let status = symheap::scope(|scope| {
//!     world.send_nb(scope, To::pe((me + 1) % n).tag(7), &mine);
//!     world.recv(Match::any().tag(7), &mut theirs)
//! })?;
//! assert_eq!((status.source, status.len), ((me + n - 1) % n, 100));
//! # Ok::<(), symheap::Error>(())
//! ```
//!
//! A receive takes the oldest message that its [`Match`] accepts, and a message goes to the oldest
//! receive that accepts it, so order holds for each sender and tag. Each team's messages are apart
//! from every other team's, and from its collectives.
//!
//! A message of up to 8 KiB leaves at once, unless the receiver has too much of this sender's
//! unread. Any other may stay in the sender's buffer until it is received. So two PEs that send to
//! each other must not both start with a blocking [`send`](crate::Team::send).
//!
//! Only bytes travel: the receiver names the element type, whose size must not be zero.
//!
//! ```compile_fail,E0080
//! symheap::init().unwrap().send(0, &[()]);
//! ```

mod address;
mod many;
mod operation;
mod pending;
mod receive;
mod send;

pub use address::{Match, Status, To};
pub use many::Messages;
pub use receive::Receive;

const fn unit<T>() -> usize {
    const { assert!(size_of::<T>() != 0, "a message's elements need a size") };
    size_of::<T>()
}
