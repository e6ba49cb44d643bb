//! MPICH's and Open MPI's launchers, with their traffic kept on loopback.

use std::time::Duration;

use symheap::testing::{Job, Layout, Outcome};

/// MPICH's launcher and its options.
pub const HYDRA: &[&str] = &[
    "mpiexec.hydra",
    "-launcher",
    "fork",
    "-hosts",
    "127.0.0.1",
    "-localhost",
    "127.0.0.1",
];

/// Open MPI's launcher and its options.
pub const OPEN_MPI: &[&str] = &["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe"];

/// Runs `command` as `pes` processes under `launcher`, on each layout and whatever the status.
#[track_caller]
pub fn under(
    launcher: &[&str],
    pes: usize,
    layouts: impl IntoIterator<Item = Layout>,
    command: &[&str],
) -> Vec<Outcome> {
    let job = Job::new()
        .pes([pes])
        .layouts(layouts)
        .timeout(Duration::from_secs(60));
    let job = job
        .env("SYMHEAP_NPES", "")
        .env("OMPI_MCA_oob_tcp_if_include", "lo")
        .env("OMPI_MCA_pml", "ob1")
        .env("OMPI_MCA_btl", "self,vader")
        .env("UCX_TLS", "self,sm");
    job.program_outcomes(
        launcher[0],
        [&launcher[1..], &["-n", &pes.to_string()], command].concat(),
    )
}
