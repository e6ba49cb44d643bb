//! Starts a job on this host: `symheap run`, and a program that was given `SYMHEAP_NPES`.

mod bind;
mod ending;
pub(crate) mod environment;
pub(crate) mod lifeline;
mod output;
mod plan;
pub(crate) mod records;
mod server;
mod signals;
mod spawn;
mod supervisor;
pub(crate) mod wire;

use std::convert::Infallible;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::{env, fs};

use crate::error::{Result, error};
use crate::sys;
use ending::Ending;
use environment::NPES_VARIABLE;

pub use environment::{MAX_PES, parse_pes};
pub use plan::Launch;

impl Launch {
    /// Runs the job and returns its exit status.
    ///
    /// This takes over the process's signals and children, so the caller must exit afterwards.
    pub fn run(&self) -> Result<u8> {
        let reader = self.reader()?;
        // The spare ones are for the launcher itself and for what the process had open before.
        let files = (self.pes() * spawn::FILES_PER_PE + 64) as u64;
        sys::open_files::allow(files).map_err(|limit| {
            error!(
                Launch,
                "{} PEs need {files} open files, but the hard limit is {limit}; raise it \
                 (ulimit -Hn) or start fewer PEs",
                self.pes()
            )
        })?;
        let system = |e| error!(System, "cannot set up the launcher: {e}");
        let signals = signals::Signals::catch().map_err(system)?;
        let started = match spawn::start(self, reader) {
            Ok(started) => started,
            Err(failure) => return Ok(failure.report()),
        };
        let relay = output::Relay::start(started.outputs, self.tag_output).map_err(system)?;
        let failure = supervisor::supervise(
            &started.pids,
            server::Server::new(started.links),
            &signals,
            self.gdb,
        );
        // Whoever reads our output may take for ever, and ^C must work meanwhile.
        drop(signals);
        let failure = failure.filter(|failure| failure.status != 0);
        let Err(loss) = relay.finish(failure.is_some()) else {
            return Ok(failure.map_or(0, Ending::report));
        };
        // A PE's broken pipe only follows from the loss.
        let failure = failure.filter(|failure| i32::from(failure.status) != 128 + libc::SIGPIPE);
        let status = failure.map_or(loss.status, Ending::report);
        loss.report();
        Ok(status)
    }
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
    let outcome = Launch::new(pes, program, argv)?.run();
    let status = outcome.unwrap_or_else(|e| Ending::new(1, e.to_string()).report());
    // The program's exit handlers are for the PEs to run.
    sys::process::exit_now(status.into())
}
