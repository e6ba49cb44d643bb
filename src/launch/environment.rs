//! The variables by which a process learns that it is a PE, or is to start some.

use std::env;
use std::ffi::OsStr;

use crate::error::{Result, error};

/// The most PEs that one launcher starts.
pub const MAX_PES: usize = 1024;

pub(crate) const NPES_VARIABLE: &str = "SYMHEAP_NPES";
pub(crate) const GDB_VARIABLE: &str = "SYMHEAP_GDB";
pub(crate) const STDIN_VARIABLE: &str = "SYMHEAP_STDIN";

/// PALS gives each process its rank, but the size only of its host's part of the job.
const PALS_RANK: &str = "PALS_RANKID";
const PALS_ADVICE: &str = "start it with `mpiexec --pmi=pmix`";

/// Variables that give the size of a job, each with what to do if it is all that we find.
const SIZE_VARIABLES: [(&str, &str); 7] = [
    // Flux often runs inside a Slurm job, whose variables its processes inherit.
    ("FLUX_JOB_SIZE", "start it with `flux run -o pmi=simple`"),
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
    ("PALS_LOCAL_SIZE", PALS_ADVICE),
    (
        "JSM_NAMESPACE_SIZE",
        "use a launcher that offers PMI-1 or PMIx",
    ),
];

/// The variables by which a PE finds its launcher. A new job must not inherit an outer job's.
pub(crate) fn variables() -> impl Iterator<Item = &'static str> {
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
        .chain([PALS_RANK, NPES_VARIABLE])
}

fn number(name: &str) -> Option<usize> {
    env::var(name).ok()?.parse().ok()
}

/// A launcher's claim that it started several processes: variable, count and advice.
pub(crate) fn announced_size() -> Option<(&'static str, usize, &'static str)> {
    SIZE_VARIABLES.into_iter().find_map(|(name, advice)| {
        let size = number(name)?;
        (size > 1).then_some((name, size, advice))
    })
}

/// Fails if a launcher has started other processes beside this one, or may have.
pub(crate) fn check_alone() -> Result<()> {
    let refusal = |claim: String, advice: &str| {
        Err(error!(
            Launch,
            "this process {claim}, but its launcher offers neither PMI-1 nor PMIx; {advice}"
        ))
    };
    if let Some((name, size, advice)) = announced_size() {
        return refusal(format!("is one of {size} ({name}={size})"), advice);
    }
    let is_alone = ["PMI_SIZE", "FLUX_JOB_SIZE"].map(number).contains(&Some(1));
    match number(PALS_RANK) {
        Some(rank) if rank > 0 || !is_alone => refusal(
            format!("may be one of several ({PALS_RANK}={rank})"),
            &format!("{PALS_ADVICE}, or unset {PALS_RANK} to run it alone"),
        ),
        _ => Ok(()),
    }
}

/// Reads a number of PEs. `source` is the option or variable that gave it.
pub fn parse_pes(source: &str, text: &OsStr) -> Result<usize> {
    match text.to_str().and_then(|text| text.trim().parse().ok()) {
        Some(pes @ 1..=MAX_PES) => Ok(pes),
        _ => Err(error!(
            Config,
            "{source} is {text:?}; give a number of PEs from 1 to {MAX_PES} (larger jobs need \
             srun or mpiexec)"
        )),
    }
}

/// The value of `SYMHEAP_NPES`.
pub(crate) fn requested_pes() -> Result<Option<usize>> {
    let text = env::var_os(NPES_VARIABLE).filter(|text| !text.is_empty());
    text.map(|text| parse_pes(NPES_VARIABLE, &text)).transpose()
}

/// Whether a PE is to run under gdb, which takes a launcher even for one.
pub(crate) fn wants_gdb() -> bool {
    env::var_os(GDB_VARIABLE).is_some_and(|text| !text.is_empty())
}
