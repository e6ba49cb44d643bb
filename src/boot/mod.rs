//! The process's link to whatever started it: who am I, exchange bytes, end the job.

#[cfg(feature = "mpi")]
pub(crate) mod communicator;
mod mpi_library;
pub(crate) mod pmi;
mod pmix;
pub(crate) mod records;
mod singleton;
mod store;

use std::env;
use std::time::{Duration, Instant};

use crate::error::{Result, error};
use crate::launch;

/// One PE's view of the program that started the job.
pub(crate) trait Launcher: Send {
    fn rank(&self) -> usize;
    fn size(&self) -> usize;
    /// Returns every PE's bytes in rank order, once all PEs have called it.
    fn allgather(&mut self, mine: &[u8]) -> Result<Vec<Vec<u8>>>;
    /// Says that this PE ends in good order.
    fn finish(&mut self);
    /// Asks for the whole job to end with `status`. The caller then exits with it.
    fn abort(&mut self, status: i32);
}

/// Variables that give the size of a job, each with what to do if it is all that we find.
const SIZE_VARIABLES: [(&str, &str); 6] = [
    (
        "SLURM_STEP_NUM_TASKS",
        "start it with `srun --mpi=pmix` or `srun --mpi=pmi2`",
    ),
    (
        "OMPI_COMM_WORLD_SIZE",
        "use Open MPI 4 or later, whose mpirun offers PMIx",
    ),
    ("PMI_SIZE", "use a launcher that offers PMI-1 or PMIx"),
    ("MV2_COMM_WORLD_SIZE", "start it with mpiexec.hydra"),
    ("PALS_LOCAL_SIZE", "start it with `mpiexec --pmi=pmix`"),
    (
        "JSM_NAMESPACE_SIZE",
        "use a launcher that offers PMI-1 or PMIx",
    ),
];

/// The variables by which [`connect`] decides. A new job must not inherit an outer job's.
pub(crate) fn launcher_variables() -> impl Iterator<Item = &'static str> {
    let links = [
        "PMI_FD",
        "PMI_RANK",
        "PMI_PORT",
        "PMI_ID",
        "PMIX_NAMESPACE",
        "PMIX_RANK",
    ];
    let sizes = SIZE_VARIABLES.map(|(name, _)| name);
    links
        .into_iter()
        .chain(sizes)
        .chain([launch::NPES_VARIABLE])
}

/// Finds the launcher. With `SYMHEAP_NPES` and none, becomes one and never returns.
pub(crate) fn connect() -> Result<Box<dyn Launcher>> {
    if let Some(launcher) = find_server()? {
        let size = launcher.size();
        return match launch::requested_pes()? {
            Some(asked) if asked != size => Err(error!(
                Config,
                "SYMHEAP_NPES is {asked}, but the launcher started {size}; unset SYMHEAP_NPES"
            )),
            _ => Ok(launcher),
        };
    }
    if let Some((name, size, advice)) = announced_size() {
        return Err(error!(
            Launch,
            "this process is one of {size} ({name}={size}), but its launcher offers neither \
             PMI-1 nor PMIx; {advice}"
        ));
    }
    if let Some(pes) = launch::requested_pes()? {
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

/// A launcher's claim that it started several processes: variable, count and advice.
fn announced_size() -> Option<(&'static str, usize, &'static str)> {
    SIZE_VARIABLES.into_iter().find_map(|(name, advice)| {
        let size = env::var(name).ok()?.parse().ok()?;
        (size > 1).then_some((name, size, advice))
    })
}

/// Waits briefly until the launcher has read our output: others' launchers drop it on an abort.
fn let_output_drain() {
    let unread = |fd| {
        let mut bytes: libc::c_int = 0;
        // SAFETY: `F_GETPIPE_SZ` takes no argument, and `FIONREAD` writes one `int`.
        unsafe {
            libc::fcntl(fd, libc::F_GETPIPE_SZ) > 0
                && libc::ioctl(fd, libc::FIONREAD, &mut bytes) == 0
                && bytes > 0
        }
    };
    let deadline = Instant::now() + Duration::from_millis(500);
    while (unread(libc::STDOUT_FILENO) || unread(libc::STDERR_FILENO)) && Instant::now() < deadline
    {
        std::thread::sleep(Duration::from_millis(1));
    }
}
