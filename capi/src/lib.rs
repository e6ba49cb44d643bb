//! OpenSHMEM 1.6 for C and C++, as a thin layer over symheap's untyped core.
//!
//! The exported functions are generated from the tables in `generate/`. Each is one call to a
//! function here, with its own name as the first argument. The modules follow the specification's
//! chapters.
//!
//! # Safety
//! The caller of every `unsafe` function here is a C program, which answers for what the
//! specification asks of it and the library cannot check: that local pointers are valid, that
//! handles came from the library, and that it does not race with its own operations. A panic ends
//! the job; it cannot leave an `extern "C"` function.

mod active_sets;
mod address;
mod atomics;
mod collectives;
mod contexts;
mod memory;
mod native;
mod ordering;
mod pool;
mod rma;
mod setup;
mod strided;
mod teams;
mod waits;

/// The name of the C routine that is running, for messages. It is thin, to fit one register.
type Routine = &'static &'static str;

/// Ends the job with a message that names the routine and this PE.
macro_rules! fail {
    ($routine:expr, $($format:tt)*) => {
        symheap::bridge::fatal(format_args!("{}: {}", $routine, format_args!($($format)*)))
    };
}
use fail;

/// Stores a result through a pointer from C.
unsafe fn give<T>(routine: Routine, name: &str, to: *mut T, value: T) {
    if to.is_null() {
        fail!(routine, "`{name}` is a null pointer");
    }
    // SAFETY: the crate's conditions.
    unsafe { to.write(value) }
}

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
    use crate::native::*;
    use crate::teams::{TeamConfig, TeamHandle};
    use crate::*;

    include!(concat!(env!("OUT_DIR"), "/exports.rs"));
}
