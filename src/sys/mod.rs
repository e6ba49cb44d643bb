//! The Linux calls that are not about mappings. This module uses nothing else of the crate.

pub(crate) mod death;
#[cfg(feature = "cuda")]
pub(crate) mod descriptor_socket;
pub(crate) mod environment;
#[cfg(feature = "bridge")]
pub(crate) mod fault;
pub(crate) mod fd;
pub(crate) mod futex;
pub(crate) mod host;
pub(crate) mod library;
pub(crate) mod memory_limits;
pub(crate) mod network;
pub(crate) mod open_files;
pub(crate) mod process;
pub(crate) mod rdma;
pub(crate) mod signal;
pub(crate) mod thread;
pub(crate) mod valgrind;
