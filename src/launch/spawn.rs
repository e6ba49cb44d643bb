//! Starts the PEs' processes.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use super::ending::Ending;
use super::plan::{Launch, Program};
use super::server::Link;
use super::{bind, environment};
use crate::sys::{fd, process};

/// The launcher's ends of standard output, standard error, the PMI socket and the lifeline.
pub(super) const FILES_PER_PE: usize = 4;

/// The launcher's hold on the PEs, in rank order.
#[derive(Default)]
pub(super) struct Started {
    pub pids: Vec<u32>,
    pub links: Vec<Link>,
    /// Standard output, and standard error unless it shares the former's terminal.
    pub outputs: Vec<[Option<File>; 2]>,
}

/// One PE's place in the job.
struct Place<'a> {
    pe: usize,
    pes: usize,
    /// The position of its program on the command line.
    app: usize,
    cpus: Option<&'a [usize]>,
    reads_input: bool,
    /// The PE that runs under gdb.
    gdb: Option<usize>,
}

/// Starts every PE. After a failure, those already started die with the launcher.
pub(super) fn start(launch: &Launch, reader: usize) -> Result<Started, Ending> {
    let pes = launch.pes();
    let shares = if launch.bind {
        bind::shares(pes)
    } else {
        Vec::new()
    };
    let mut started = Started::default();
    for (app, program) in launch.programs.iter().enumerate() {
        for _ in 0..program.pes {
            let pe = started.pids.len();
            let cpus = shares.get(pe).map(Vec::as_slice);
            let (reads_input, gdb) = (pe == reader, launch.gdb);
            let debugger = (gdb == Some(pe)).then(|| under_gdb(program));
            let program = debugger.as_ref().unwrap_or(program);
            start_pe(
                program,
                Place {
                    pe,
                    pes,
                    app,
                    cpus,
                    reads_input,
                    gdb,
                },
                &mut started,
            )
            .map_err(|cause| cannot_start(program, pe, cause))?;
        }
    }
    Ok(started)
}

/// gdb, with the program loaded and not started. It exits with the program's status.
fn under_gdb(program: &Program) -> Program {
    let start = ["gdb", "-quiet", "-return-child-result", "--args"].map(Into::into);
    let rest = [&program.path]
        .into_iter()
        .chain(program.argv.iter().skip(1));
    let argv = start.into_iter().chain(rest.cloned()).collect();
    Program {
        pes: 1,
        path: "gdb".into(),
        argv,
    }
}

fn cannot_start(program: &Program, pe: usize, error: io::Error) -> Ending {
    let path = Path::new(&program.path);
    let missing = error.kind() == io::ErrorKind::NotFound;
    let mut cause = format!("cannot start {path:?} as PE {pe}: {error}");
    if missing && !program.path.as_encoded_bytes().contains(&b'/') && path.is_file() {
        cause += &format!(
            "; for the file in this directory, write ./{}",
            path.display()
        );
    }
    // These are the statuses that a shell gives.
    Ending::new(if missing { 127 } else { 126 }, cause)
}

fn start_pe(program: &Program, place: Place, all: &mut Started) -> io::Result<()> {
    let (socket, pe_socket) = UnixStream::pair()?;
    socket.set_nonblocking(true)?;
    let (pe_lifeline, lifeline) = io::pipe()?;

    let mut command = Command::new(&program.path);
    if let [name, args @ ..] = &program.argv[..] {
        command.arg0(name).args(args);
    }
    for name in environment::variables() {
        command.env_remove(name);
    }
    command
        .env("PMI_FD", pe_socket.as_raw_fd().to_string())
        .env("PMI_RANK", place.pe.to_string())
        .env("PMI_SIZE", place.pes.to_string());
    if !place.reads_input {
        command.stdin(Stdio::null());
    }
    if place.gdb.is_some() {
        command
            .env("SYMHEAP_TIMEOUT", "0")
            .env("SYMHEAP_PEER_TIMEOUT", "1e9");
    }
    let outputs = match place.gdb {
        Some(pe) if pe == place.pe => [None, None],
        // ^C is meant for gdb, so these leave the terminal's process group.
        Some(_) => capture_output(command.process_group(0))?,
        None => capture_output(&mut command)?,
    };
    let lifeline = File::from(OwnedFd::from(lifeline));
    let (number, inode) = (pe_lifeline.as_raw_fd(), lifeline.metadata()?.ino());
    let inherited = vec![pe_socket.into(), pe_lifeline.into()];
    process::prepare_child(&mut command, inherited, place.cpus);

    all.pids.push(command.spawn()?.id());
    let names = format!("lifeline={number} inode={inode}");
    all.links.push(Link::new(socket, names, place.app));
    all.outputs.push(outputs);
    // Closing it kills the PE, so that is left to the launcher's exit.
    std::mem::forget(lifeline);
    Ok(())
}

/// Redirects a PE's two output streams, and returns their reading ends.
///
/// Where the launcher prints to a terminal, so does the PE: C's library would hold its lines back
/// from a pipe. A pipe has to do if the system has no terminal left.
fn capture_output(command: &mut Command) -> io::Result<[Option<File>; 2]> {
    let pipe = || io::pipe().map(|(reader, writer)| (reader.into(), writer.into()));
    let is_terminal = fd::stdout().is_terminal();
    let terminal = is_terminal.then(|| fd::pseudo_terminal(fd::stdout()));
    let (stdout, pe_stdout): (OwnedFd, OwnedFd) =
        terminal.and_then(Result::ok).map_or_else(pipe, Ok)?;
    // One channel for both streams keeps the order of their lines.
    let (stderr, pe_stderr) = if is_terminal && fd::is_same_file(fd::stdout(), fd::stderr()) {
        (None, pe_stdout.try_clone()?)
    } else {
        pipe().map(|(reader, writer)| (Some(reader), writer))?
    };
    command.stdout(pe_stdout).stderr(pe_stderr);
    Ok([Some(stdout), stderr].map(|reader| reader.map(File::from)))
}
