//! A PE's side of the PMI-1 wire protocol, which MPICH's Hydra, Slurm and `symheap run` serve.

mod abort_on_exit;
mod client;
mod connection;
mod finalize_on_exit;
mod sharing;

pub(super) use client::Client;
