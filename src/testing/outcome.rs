//! The layout of one run of a job, and how that run ended.

use std::fmt;
use std::process::ExitStatus;
use std::time::Duration;

/// How a job's PEs are grouped into hosts. All of them run on this machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Layout {
    /// All PEs share memory.
    OneHost,
    /// Each PE is a host of its own, so all traffic goes through libfabric.
    Fabric,
    /// Each pair of PEs is a host, so both transports are in use.
    Mixed,
}

impl Layout {
    pub(super) const ALL: [Self; 3] = [Self::OneHost, Self::Fabric, Self::Mixed];

    pub(super) fn pes_per_host(self) -> Option<usize> {
        match self {
            Self::OneHost => None,
            Self::Fabric => Some(1),
            Self::Mixed => Some(2),
        }
    }
}

/// How one run of a job ended. `Display` gives a report for a failing assertion.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// The job's exit status: that of the first PE to fail, or 128 plus the signal that killed it.
    pub status: ExitStatus,
    /// Standard output and standard error of all PEs and the launcher, in whole lines.
    pub output: String,
    /// The time from the start of the first process to the end of the last.
    pub elapsed: Duration,
    /// The number of PEs.
    pub pes: usize,
    /// The layout.
    pub layout: Layout,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            status,
            output,
            elapsed,
            pes,
            layout,
        } = self;
        write!(
            f,
            "{pes} PEs, layout {layout:?}, {status} after {elapsed:.2?}; output:\n{output}"
        )
    }
}
