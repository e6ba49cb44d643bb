//! The state of an MPICH-like library in this process, which shares our PMI-1 connection.

use std::ffi::{CStr, c_int, c_void};
use std::ptr::NonNull;

use crate::sys::library::Library;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mpich {
    Absent,
    NotStarted,
    Running,
    Finalized,
}

pub(super) fn mpich() -> Mpich {
    // Open MPI does not speak PMI-1 on the connection.
    if Library::GLOBAL.symbol(c"ompi_mpi_comm_world").is_some() {
        return Mpich::Absent;
    }
    match (ask(c"MPI_Initialized"), ask(c"MPI_Finalized")) {
        (None, _) | (_, None) => Mpich::Absent,
        (_, Some(true)) => Mpich::Finalized,
        (Some(true), _) => Mpich::Running,
        (Some(false), _) => Mpich::NotStarted,
    }
}

fn ask(name: &CStr) -> Option<bool> {
    type Query = unsafe extern "C" fn(*mut c_int) -> c_int;
    let address = Library::GLOBAL.symbol(name)?;
    // SAFETY: the MPI standard gives both queries this type.
    let query = unsafe { std::mem::transmute::<NonNull<c_void>, Query>(address) };
    let mut flag = 0;
    // SAFETY: both queries may be called at any time, from any thread.
    unsafe { query(&mut flag) };
    Some(flag != 0)
}
