//! Starts a job on this host: `symheap run`, and a program that was given `SYMHEAP_NPES`.

mod bind;
pub(crate) mod lifeline;
mod output;
mod server;
mod signals;
mod spawn;
mod supervisor;
pub(crate) mod sys;

use std::convert::Infallible;
use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::{env, fs, io};

use crate::config;
use crate::error::{Result, error};

/// The most PEs that one launcher starts.
pub const MAX_PES: usize = 1024;

pub(crate) const NPES_VARIABLE: &str = "SYMHEAP_NPES";

/// A job to start.
#[derive(Debug)]
pub struct Launch {
    /// How many copies of the program to run.
    pub pes: usize,
    /// A path, or a name to look up in `PATH`.
    pub program: OsString,
    /// The program's arguments, beginning with its name.
    pub argv: Vec<OsString>,
    /// Whether each line of output starts with its PE.
    pub tag_output: bool,
    /// Whether PEs are bound to cores when there are enough.
    pub bind: bool,
}

impl Launch {
    /// A job with the options that the environment asks for.
    pub fn new(pes: usize, program: OsString, argv: Vec<OsString>) -> Result<Self> {
        let tag_output = config::switch("SYMHEAP_TAG_OUTPUT")?.unwrap_or(false);
        let bind = config::switch("SYMHEAP_BIND")?.unwrap_or(true);
        Ok(Self {
            pes,
            program,
            argv,
            tag_output,
            bind,
        })
    }

    /// Runs the job and returns its exit status.
    ///
    /// This takes over the process's signals and children, so the caller must exit afterwards.
    pub fn run(&self) -> Result<u8> {
        // The spare ones are for the launcher itself and for what the process had open before.
        let files = (self.pes * spawn::FILES_PER_PE + 64) as libc::rlim_t;
        sys::allow_open_files(files).map_err(|limit| {
            error!(
                Launch,
                "{} PEs need {files} open files, but the hard limit is {limit}; raise it \
                 (ulimit -Hn) or start fewer PEs",
                self.pes
            )
        })?;
        let system = |e| error!(System, "cannot set up the launcher: {e}");
        let signals = signals::Signals::catch().map_err(system)?;
        let started = match spawn::start(self) {
            Ok(started) => started,
            Err(failure) => return Ok(report(failure)),
        };
        let relay = output::Relay::start(started.outputs, self.tag_output).map_err(system)?;
        let failure =
            supervisor::supervise(&started.pids, server::Server::new(started.links), &signals);
        // Whoever reads our output may take for ever, and ^C must work meanwhile.
        drop(signals);
        relay.finish(failure.as_ref().is_some_and(|failure| failure.status != 0));
        Ok(failure.map_or(0, report))
    }
}

/// Why a job ended early.
struct Ending {
    status: u8,
    cause: String,
}

fn report(ending: Ending) -> u8 {
    if ending.status != 0 {
        let _ = io::stderr().write_all(format!("symheap: {}\n", ending.cause).as_bytes());
    }
    ending.status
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

/// Runs `pes` copies of this program and exits with their status.
pub(crate) fn relaunch(pes: usize) -> Result<Infallible> {
    // `env::args` is empty in a shared library on some C libraries.
    let line = fs::read("/proc/self/cmdline")
        .map_err(|e| error!(Launch, "{NPES_VARIABLE} needs /proc/self/cmdline: {e}"))?;
    let words = line
        .strip_suffix(b"\0")
        .unwrap_or(&line)
        .split(|&byte| byte == 0);
    let argv = words
        .map(|word| OsStr::from_bytes(word).to_owned())
        .collect();
    // The real path gives the PEs their name in `ps`; the link works for a deleted file too.
    let path = env::current_exe().ok().filter(|path| path.exists());
    let program = path.map_or_else(|| "/proc/self/exe".into(), Into::into);
    let status = Launch::new(pes, program, argv)?.run().unwrap_or_else(|e| {
        report(Ending {
            status: 1,
            cause: e.to_string(),
        })
    });
    // SAFETY: `_exit` has no preconditions. The program's exit handlers are for the PEs to run.
    unsafe { libc::_exit(status.into()) }
}
