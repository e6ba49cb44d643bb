//! What to start: the programs, how many PEs run each, and the options.

use std::ffi::OsString;

use super::environment::{GDB_VARIABLE, MAX_PES, STDIN_VARIABLE};
use crate::config;
use crate::error::{Result, error};

/// A job to start.
#[derive(Debug)]
pub struct Launch {
    /// In the order of their PEs.
    pub(super) programs: Vec<Program>,
    /// Whether each line of output starts with its PE.
    pub tag_output: bool,
    /// Whether PEs are bound to cores when there are enough.
    pub bind: bool,
    /// The PE that runs under gdb.
    pub gdb: Option<usize>,
    /// The PE that reads standard input, if not that one or PE 0.
    pub stdin: Option<usize>,
}

#[derive(Debug)]
pub(super) struct Program {
    /// How many copies to run.
    pub pes: usize,
    /// A path, or a name to look up in `PATH`.
    pub path: OsString,
    /// The arguments, beginning with the program's name.
    pub argv: Vec<OsString>,
}

impl Launch {
    /// A job of one program, with the options that the environment asks for.
    pub fn new(pes: usize, path: OsString, argv: Vec<OsString>) -> Result<Self> {
        Ok(Self {
            programs: vec![Program { pes, path, argv }],
            tag_output: config::switch("SYMHEAP_TAG_OUTPUT")?.unwrap_or(false),
            bind: config::switch("SYMHEAP_BIND")?.unwrap_or(true),
            gdb: config::rank(GDB_VARIABLE)?,
            stdin: config::rank(STDIN_VARIABLE)?,
        })
    }

    /// Adds a program, which the next `pes` PEs run.
    pub fn add(&mut self, pes: usize, path: OsString, argv: Vec<OsString>) -> Result<()> {
        let total = self.pes() + pes;
        if total > MAX_PES {
            return Err(error!(
                Config,
                "the programs have {total} PEs together; give up to {MAX_PES} (larger jobs need \
                 srun or mpiexec)"
            ));
        }
        self.programs.push(Program { pes, path, argv });
        Ok(())
    }

    /// The PE that reads standard input. It fails if the options name one that they cannot.
    pub(super) fn reader(&self) -> Result<usize> {
        let (gdb, stdin) = (
            format!("--gdb or {GDB_VARIABLE}"),
            format!("--stdin or {STDIN_VARIABLE}"),
        );
        for (option, pe) in [(&gdb, self.gdb), (&stdin, self.stdin)] {
            if let Some(pe) = pe.filter(|&pe| pe >= self.pes()) {
                return Err(error!(
                    Config,
                    "{option} is {pe}, but the job has PEs 0 to {}",
                    self.pes() - 1
                ));
            }
        }
        match self.gdb.zip(self.stdin) {
            Some((a, b)) if a != b => Err(error!(
                Config,
                "{stdin} is {b}, but gdb on PE {a} needs standard input"
            )),
            _ => Ok(self.gdb.or(self.stdin).unwrap_or(0)),
        }
    }

    pub(super) fn pes(&self) -> usize {
        self.programs.iter().map(|program| program.pes).sum()
    }
}
