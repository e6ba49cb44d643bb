//! The protocol between hosts.

pub(crate) mod command;
pub(crate) mod frame;
pub(crate) mod link;
pub(crate) mod protocol;
pub(crate) mod ring;
pub(crate) mod transfer;

pub(crate) use link::Sink;
pub(crate) use protocol::{Event, Events, Protocol, Ticket};
