//! OpenSHMEM 1.6 for C and C++, as a thin layer over symheap's untyped core.
//!
//! The exported functions are generated from the tables in `generate/`. Each is one call to a
//! function here, with its own name as the first argument. The modules follow the specification's
//! chapters. Below them lie `state`, which they share, and `error`.
//!
//! # Safety
//! The caller of every `unsafe` function here is a C program, which answers for what the
//! specification asks of it and the library cannot check: that local pointers are valid, that
//! handles came from the library, and that it does not race with its own operations. A panic ends
//! the job; it cannot leave an `extern "C"` function.

mod active_sets;
mod address;
mod atomics;
mod blocks;
mod callers;
mod collectives;
mod contexts;
mod device;
mod error;
mod exit;
mod memory;
mod native;
mod ordering;
mod requests;
mod rma;
mod setup;
mod state;
mod strided;
mod teams;
mod waits;

#[allow(
    unsafe_op_in_unsafe_fn,
    unused_imports,
    clippy::all,
    reason = "generated"
)]
mod exports {
    use std::ffi::c_char;

    use crate::active_sets::ActiveSet;
    use crate::contexts::{Ctx, SessionConfig};
    use crate::device::CudaStream;
    use crate::native::*;
    use crate::requests::Request;
    use crate::state::team::TeamConfig;
    use crate::state::team_handle::TeamHandle;
    use crate::*;
    use symheap::bridge::device::Bases;

    include!(concat!(env!("OUT_DIR"), "/exports.rs"));
}
