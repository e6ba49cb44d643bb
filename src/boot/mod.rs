//! The process's link to whatever started it: who am I, exchange bytes, end the job.

#[cfg(feature = "mpi")]
pub(crate) mod communicator;
mod launcher;
mod mpi_library;
mod pmi;
mod pmix;
mod singleton;
mod store;

use std::env;

use crate::error::{Result, error};
use crate::launch::environment::{check_alone, requested_pes, wants_gdb};
use crate::{launch, sys};

pub(crate) use launcher::{Launcher, Watch, let_output_drain};

/// Finds the launcher. With `SYMHEAP_NPES` and none, becomes one and never returns.
pub(crate) fn connect() -> Result<Box<dyn Launcher>> {
    sys::fd::fill_standard_streams();
    if let Some(launcher) = find_server()? {
        let size = launcher.size();
        return match requested_pes()? {
            Some(asked) if asked != size => Err(error!(
                Config,
                "SYMHEAP_NPES is {asked}, but the launcher started {size}; unset SYMHEAP_NPES"
            )),
            _ => Ok(launcher),
        };
    }
    check_alone()?;
    if let Some(pes) = requested_pes()?.or(wants_gdb().then_some(1)) {
        match launch::relaunch(pes)? {}
    }
    Ok(Box::new(singleton::Singleton))
}

fn find_server() -> Result<Option<Box<dyn Launcher>>> {
    // Launchers nest, and the outer one's variables are inherited: both mpirun and mpiexec have
    // srun start their daemons. Only Open MPI's mpirun sets this one.
    let under_mpirun = pmix::is_offered() && env::var_os("OMPI_COMM_WORLD_SIZE").is_some();
    if !under_mpirun && let Some(client) = pmi::Client::from_env()? {
        return Ok(Some(Box::new(client)));
    }
    if pmix::is_offered() {
        return Ok(Some(Box::new(pmix::Client::connect()?)));
    }
    Ok(None)
}
