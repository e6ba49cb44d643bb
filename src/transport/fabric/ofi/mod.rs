//! The endpoint interface on libfabric, with reliable datagram endpoints or connected ones.

mod atomic;
mod choice;
mod connect;
mod connections;
mod datagram;
#[cfg(feature = "cuda")]
mod device;
mod fabric;
mod object;
mod post;
mod provider;
mod queues;
mod rail;
mod registration;
#[cfg(test)]
pub(crate) mod tests;
mod windows;

pub(crate) use choice::{Address, Interfaces, Placement, describe};
pub(crate) use fabric::Fabric;
pub(crate) use provider::Provider;
