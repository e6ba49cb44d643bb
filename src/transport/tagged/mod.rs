//! Matched messages on both transports: `(channel, source, tag, mask)`, in order per sender.
//!
//! A short message travels with its envelope. A long one sends the envelope alone, and its bytes
//! move once a receive has matched it (see [`rendezvous`]).

pub(super) mod control;
mod credit;
mod envelope;
pub(super) mod matcher;
pub(super) mod posted;
mod queues;
pub(super) mod rendezvous;
pub(super) mod request;
pub(super) mod router;

pub(crate) use credit::MOST_SENDS;
pub(crate) use envelope::{Channel, Envelope, Header, Selector};
pub(crate) use posted::{Parts, Room};
pub(crate) use request::{Outcome, Request};
