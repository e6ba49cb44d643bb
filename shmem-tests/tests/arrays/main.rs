//! Distributed arrays and halo plans, against serial arrays.

mod checkpoints;
mod examples;
mod halos;
mod mistakes;
mod operations;
mod serial;
