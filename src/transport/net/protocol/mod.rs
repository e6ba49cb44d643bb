//! One PE's side of the protocol: work and the time go in, posts and events come out.

mod incoming;
mod liveness;
mod outgoing;
mod state;
mod submit;

pub(crate) use state::Protocol;
pub(crate) use submit::Ticket;
