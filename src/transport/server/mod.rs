//! The server: a thread of the library that runs a [`Handler`] for each request that other PEs, or
//! this one, [`send`] to it. It starts with the first handler.
//!
//! A request is a tagged message whose tag names the handler. One thread takes them all, so those of
//! one sender are handled in order, and never two at once. It sleeps on a doorbell, which a neighbour
//! rings as it sends, and which the progress engine rings for other hosts.
//!
//! **No deadlock.** A handler may wait for the network, but not for another PE's program or server.
//! So [`send`] and [`reply`] never wait.
//!
//! **The end.** The server answers throughout finalisation's barrier. It is then [closed](close), and
//! goes on until every handler has ended.

// Services use all of it, and device memory a part.
#![cfg_attr(not(feature = "serde"), allow(dead_code, unused_imports))]

mod exchange;
mod handler;
#[cfg(test)]
mod tests;
mod thread;

pub(super) use thread::close;
pub(crate) use {
    exchange::{Sending, Ticket, reply, send},
    handler::{Handler, Occasion, Status},
    thread::{expect_work, register},
};
