//! What a PE needs of any launcher.

use std::time::{Duration, Instant};

use crate::error::Result;
use crate::sys::fd;

/// How often a PE that waits for the others at the launcher calls its [`Watch`].
pub(super) const WATCH_PERIOD: Duration = Duration::from_millis(100);

/// One PE's view of the program that started the job.
pub(crate) trait Launcher: Send {
    fn rank(&self) -> usize;
    fn size(&self) -> usize;
    /// Returns every PE's bytes in rank order, once all PEs have called it.
    fn allgather(&mut self, mine: &[u8], watch: &mut dyn Watch) -> Result<Vec<Vec<u8>>>;
    /// Says, if that can be taken back, that no PE depends on another any more.
    fn suspend(&mut self) {}
    /// Takes back [`suspend`](Self::suspend).
    fn resume(&mut self) -> Result<()> {
        Ok(())
    }
    /// Says that this PE ends in good order.
    fn finish(&mut self);
    /// Whether an [`abort`](Self::abort) is known to give the other PEs a `SIGTERM`, and time for it.
    fn warns_before_killing(&self) -> bool {
        false
    }
    /// Asks for the whole job to end with `status`. The caller then exits with it.
    fn abort(&mut self, status: i32);
}

/// Looks after a wait for the other PEs.
pub(crate) trait Watch {
    /// An error gives up the wait, after which the launcher is good only for an abort.
    ///
    /// `absent` asks which PEs have not arrived, and returns none if the launcher cannot tell.
    fn check(&mut self, absent: &mut dyn FnMut() -> Vec<usize>) -> Result<()>;
}

/// Waits briefly until the launcher has read our output: others' launchers drop it on an abort.
pub(crate) fn let_output_drain() {
    let deadline = Instant::now() + Duration::from_millis(500);
    while fd::unread_in_pipe(fd::stdout()) + fd::unread_in_pipe(fd::stderr()) > 0
        && Instant::now() < deadline
    {
        std::thread::sleep(Duration::from_millis(1));
    }
}
