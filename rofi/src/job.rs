//! The job that this PE has joined, and the checks of PEs and addresses against it.

use crate::error::Refusal;
use crate::regions::{Group, Region};
use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use symheap::World;
use symheap::bridge::{self, Core, Place, Stream};

pub struct Job {
    pub core: Core,
    pub world: World,
    pub everyone: Group,
    /// Where each PE has its heap, in its own process.
    pub heaps: Vec<usize>,
}

pub static JOB: OnceLock<Job> = OnceLock::new();
pub static FINISHED: AtomicBool = AtomicBool::new(false);

#[inline]
pub fn job() -> Result<&'static Job, Refusal> {
    match (JOB.get(), FINISHED.load(Relaxed)) {
        (Some(job), false) => Ok(job),
        (Some(_), true) => Err("it was called after rofi_finit".into()),
        (None, _) => Err("rofi_init has not been called, or has failed".into()),
    }
}

/// For functions that have no way to fail.
#[inline]
pub fn job_or_end(routine: &str) -> &'static Job {
    job().unwrap_or_else(|why| bridge::fatal(format_args!("{routine}: {why}")))
}

/// Runs a function's body, and prints why if it is refused.
#[inline]
pub fn attempt<R>(
    routine: &str,
    body: impl FnOnce(&'static Job) -> Result<R, Refusal>,
) -> Option<R> {
    let report = |why: &Refusal| bridge::report(format_args!("{routine}: {why}"));
    job().and_then(body).inspect_err(report).ok()
}

/// [`attempt`], with the result as 0 or -1.
#[inline]
pub fn status(routine: &str, body: impl FnOnce(&'static Job) -> Result<(), Refusal>) -> c_int {
    attempt(routine, body).map_or(-1, |()| 0)
}

impl Job {
    #[inline]
    pub fn rank(&self, pe: u64) -> Result<usize, Refusal> {
        match self.heaps.len() {
            n if pe < n as u64 => Ok(pe as usize),
            n => Err(format!("PE {pe} is out of range for a job of {n} PEs").into()),
        }
    }

    /// The heap offset of `len` bytes at this PE's `address`, if `pe` has them too.
    #[inline]
    pub fn offset(&self, address: usize, len: usize, pe: usize) -> Result<usize, Refusal> {
        let Some(region) = Region::around(address) else {
            return Err(format!(
                "{address:#x} lies in no region that this PE holds; use an address from rofi_alloc"
            )
            .into());
        };
        let room = region.start + region.len - address;
        if len > room {
            return Err(format!(
                "{len} bytes at {address:#x} pass the end of their region, which leaves {room}"
            )
            .into());
        }
        if let Some(pes) = &region.group.pes
            && pes.binary_search(&pe).is_err()
        {
            return Err(format!(
                "PE {pe} has no copy of {address:#x}, which was allocated on PEs {pes:?}"
            )
            .into());
        }
        Ok(address - self.core.heap.addresses.start)
    }

    #[inline]
    pub fn place(&self, address: usize, len: usize, pe: u32) -> Result<Place, Refusal> {
        let pe = self.rank(pe.into())?;
        Ok(self.core.peers[pe].at(Stream::DEFAULT, self.offset(address, len, pe)?))
    }
}
