//! The endpoint interface on libfabric's reliable datagram endpoints.

mod atomic;
mod choice;
mod connect;
mod fabric;
mod object;
mod provider;
mod rail;
mod registration;
#[cfg(test)]
pub(crate) mod tests;

pub(crate) use choice::{Address, Interfaces, Placement, describe};
pub(crate) use fabric::Fabric;
pub(crate) use provider::Provider;
