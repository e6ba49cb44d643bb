//! Sends `finalize` for a PE that has gone by `_exit`, by `exec` or in any other way.
//!
//! Hydra kills the job when a connection closes without `finalize`, and closes one that sends it,
//! so a PE that may initialise again can do neither. It leaves a copy of the connection with a
//! small process instead, which sends `finalize` when a socket from the PE closes without a word.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

use crate::sys::fd;

/// The job runs in the background, so that it is no child for which the program might wait.
const SCRIPT: &str = "exec 3<&0; { read -r _ <&3 || { echo cmd=finalize; read -r _ <&1; }; } &";

/// Dismisses the process when dropped.
pub(super) struct FinalizeOnExit(UnixStream);

impl FinalizeOnExit {
    pub(super) fn arm(server: OwnedFd) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", SCRIPT]).env_clear();
        shell
            .stdin(OwnedFd::from(theirs))
            .stdout(server)
            .stderr(Stdio::null());
        // The wait fails in a program that ignores SIGCHLD, but only once the shell has ended.
        let _ = shell.spawn()?.wait();
        Ok(Self(ours))
    }
}

impl Drop for FinalizeOnExit {
    fn drop(&mut self) {
        let _ = fd::send_all(&self.0, b"\n");
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::net::Shutdown;

    use super::*;

    #[test]
    fn finalize_is_sent_only_for_a_pe_that_goes_without_a_word() {
        for (vanishes, expected) in [(true, "cmd=finalize\n"), (false, "")] {
            let (client, mut server) = UnixStream::pair().unwrap();
            let armed = FinalizeOnExit::arm(client.into()).unwrap();
            if vanishes {
                armed.0.shutdown(Shutdown::Both).unwrap();
            }
            drop(armed);
            server.shutdown(Shutdown::Write).unwrap();
            let mut heard = String::new();
            server.read_to_string(&mut heard).unwrap();
            assert_eq!(heard, expected);
        }
    }
}
