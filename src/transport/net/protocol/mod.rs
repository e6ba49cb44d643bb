//! One PE's side of the protocol: work and the time go in, posts and events come out.

mod incoming;
mod liveness;
mod nic_path;
mod outgoing;
mod state;
mod submit;

#[cfg(test)]
pub(super) use nic_path::FEW;
pub(crate) use state::Protocol;
pub(crate) use submit::Ticket;
