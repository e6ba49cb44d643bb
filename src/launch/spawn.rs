//! Starts the PEs' processes.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use super::bind::{self, Share};
use super::server::Link;
use super::{Ending, Launch, sys};
use crate::boot;

/// The launcher's ends of standard output, standard error, the PMI socket and the lifeline.
pub(super) const FILES_PER_PE: usize = 4;

/// The launcher's hold on the PEs, in rank order.
#[derive(Default)]
pub(super) struct Started {
    pub pids: Vec<libc::pid_t>,
    pub links: Vec<Link>,
    /// Standard output and standard error.
    pub outputs: Vec<[File; 2]>,
}

/// Starts every PE. After a failure, those already started die with the launcher.
pub(super) fn start(launch: &Launch) -> Result<Started, Ending> {
    let shares = if launch.bind {
        bind::shares(launch.pes)
    } else {
        Vec::new()
    };
    let mut started = Started::default();
    for pe in 0..launch.pes {
        start_pe(launch, pe, shares.get(pe).copied(), &mut started).map_err(|e| {
            let program = Path::new(&launch.program);
            let missing = e.kind() == io::ErrorKind::NotFound;
            let mut cause = format!("cannot start {program:?} as PE {pe}: {e}");
            if missing && !launch.program.as_encoded_bytes().contains(&b'/') && program.is_file() {
                cause += &format!(
                    "; for the file in this directory, write ./{}",
                    program.display()
                );
            }
            // The statuses that a shell gives.
            Ending {
                status: if missing { 127 } else { 126 },
                cause,
            }
        })?;
    }
    Ok(started)
}

fn start_pe(launch: &Launch, pe: usize, share: Option<Share>, all: &mut Started) -> io::Result<()> {
    let (socket, pe_socket) = UnixStream::pair()?;
    socket.set_nonblocking(true)?;
    let (pe_lifeline, lifeline) = io::pipe()?;
    let (stdout, pe_stdout) = io::pipe()?;
    let (stderr, pe_stderr) = io::pipe()?;

    let mut command = Command::new(&launch.program);
    if let [name, args @ ..] = &launch.argv[..] {
        command.arg0(name).args(args);
    }
    for name in boot::launcher_variables() {
        command.env_remove(name);
    }
    command
        .env("PMI_FD", pe_socket.as_raw_fd().to_string())
        .env("PMI_RANK", pe.to_string())
        .env("PMI_SIZE", launch.pes.to_string())
        .stdin(if pe == 0 {
            Stdio::inherit()
        } else {
            Stdio::null()
        })
        .stdout(pe_stdout)
        .stderr(pe_stderr);
    let inherited = [pe_socket.as_raw_fd(), pe_lifeline.as_raw_fd()];
    let launcher = std::process::id();
    let prepare = move || {
        if let Some(share) = &share {
            share.take();
        }
        inherited
            .iter()
            .try_for_each(|&fd| sys::close_on_exec(fd, false))?;
        sys::die_with(launcher)
    };
    // SAFETY: `prepare` makes system calls only: it neither allocates nor locks.
    unsafe { command.pre_exec(prepare) };

    let lifeline = File::from(OwnedFd::from(lifeline));
    let names = format!(
        "lifeline={} inode={}",
        inherited[1],
        lifeline.metadata()?.ino()
    );
    all.pids.push(command.spawn()?.id() as libc::pid_t);
    all.links.push(Link::new(socket, names));
    all.outputs
        .push([stdout, stderr].map(|pipe| OwnedFd::from(pipe).into()));
    // Closing it kills the PE, so that is left to the launcher's exit.
    std::mem::forget(lifeline);
    Ok(())
}
