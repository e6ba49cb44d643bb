//! The PMI-1 wire protocol, which MPICH's Hydra, Slurm and `symheap run` serve.

mod client;
mod connection;
mod last_word;
mod sharing;
pub(crate) mod wire;

pub(super) use client::Client;

/// The name of the key-value space by which a client knows `symheap run` and its extensions.
pub(crate) const OWN_SPACE: &str = "symheap_run";
