//! Device memory: its allocation, the ordinary routines on it, and their forms on streams.
//!
//! The ordinary routines come here only once the program has opened its GPU.

pub mod collectives;
pub mod memory;
pub mod rma;

/// `struct CUstream_st`.
pub type CudaStream = std::ffi::c_void;
