//! The protocol between hosts, as a state machine over an endpoint. It reads no clock, uses no
//! statics and never blocks, so that many PEs fit in one test process.
//!
//! Small operations become [commands](command), which threads write to their [rings](ring). The
//! [protocol] sorts those into one [frame] for each destination, whose CPU applies them. Bulk puts
//! and gets are RMA. A [link] keeps both in order.

pub(crate) mod command;
pub(crate) mod config;
pub(crate) mod event;
pub(crate) mod frame;
mod link;
pub(crate) mod protocol;
pub(crate) mod ring;
#[cfg(test)]
mod simulation;
mod slots;
pub(crate) mod submission;
mod work;
