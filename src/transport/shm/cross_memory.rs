//! Cross-memory access: copies between this process and a neighbour's memory in one step. They go
//! through the mapping if the bytes lie in it, and otherwise through the kernel, where it permits.
//!
//! The kernel knows a neighbour only by its process id, which may stand for another program once that
//! PE has finalised. So copies through the kernel [stop](stop_kernel_copies) ahead of the last barrier.

use crate::heap::{Offset, Region, Source};
use crate::job::Pe;
use crate::sys::host::trips_string_copy;
use crate::sys::process::{self, Direction};
use crate::transport::base::topology::Topology;
use std::cell::Cell;
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::LazyLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// The number of copies that are in the kernel or on their way there, and [`STOPPED`].
static KERNEL_COPIES: AtomicUsize = AtomicUsize::new(0);
const STOPPED: usize = 1 << 63;

thread_local! {
    /// One of those is this thread's, which a signal handler that exits must not wait for.
    static IS_COPYING: Cell<bool> = const { Cell::new(false) };
}

/// Waits for the copies through the kernel that are under way. Later ones fail, as if the kernel had
/// refused them, so their messages go through windows.
pub(crate) fn stop_kernel_copies() {
    KERNEL_COPIES.fetch_or(STOPPED, Relaxed);
    // Acquire pairs with Release in `by_kernel`.
    while KERNEL_COPIES.load(Acquire) > STOPPED + usize::from(IS_COPYING.get()) {
        std::thread::sleep(std::time::Duration::from_micros(100));
    }
}

/// Takes back [`stop_kernel_copies`].
pub(crate) fn resume_kernel_copies() {
    KERNEL_COPIES.fetch_and(!STOPPED, Relaxed);
}

/// How a process names its bytes to a neighbour.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CrossAddress(pub u64);

/// Marks a [`CrossAddress`] that is an offset in the PE's mapping.
const MAPPED: u64 = 1 << 63;

/// A process's id, and a way to check that the id means the same process to the reader.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ProcessProof {
    pub process: u64,
    pub key_address: u64,
    pub key: u64,
}

/// A neighbour's bytes, as this process reaches them.
#[derive(Clone, Copy)]
pub(crate) struct CrossMemory(Access);

#[derive(Clone, Copy)]
enum Access {
    Direct(Region<'static>),
    Kernel { process: u32, address: usize },
}

/// Where bytes of this process lie in the part of its mapping that neighbours may name.
pub(crate) fn offset_of(topology: &Topology, bytes: Source) -> Option<Offset> {
    topology.segment.registered().position_of(bytes).map(Offset)
}

/// A range that a neighbour has named in its own mapping.
pub(crate) fn mapped(
    topology: &Topology,
    pe: Pe,
    at: usize,
    len: usize,
) -> Option<Region<'static>> {
    let limit = topology.segment.layout.registered_len();
    topology.peer(pe).region(Offset(0), limit)?.get(at, len)
}

impl ProcessProof {
    pub fn own() -> Self {
        static KEY: LazyLock<u64> = LazyLock::new(|| RandomState::new().hash_one(0));
        Self {
            process: std::process::id().into(),
            key_address: std::ptr::from_ref::<u64>(&KEY).expose_provenance() as u64,
            key: *KEY,
        }
    }

    /// The process, if the kernel lets this one at its memory.
    pub fn verify(self) -> Option<u32> {
        let (process, address) = (self.process.try_into().ok()?, self.key_address as usize);
        let mut key = [!self.key];
        let is_read =
            CrossMemory(Access::Kernel { process, address }).read(0, key[..].as_mut().into());
        (is_read && key == [self.key]).then_some(process)
    }
}

impl CrossAddress {
    pub fn of(topology: &Topology, bytes: Source) -> Self {
        match offset_of(topology, bytes) {
            Some(at) => Self(MAPPED | at.0 as u64),
            None => Self(bytes.as_ptr().expose_provenance() as u64),
        }
    }

    /// `process` is what [`ProcessProof::verify`] said of `owner`.
    ///
    /// # Safety
    /// `owner` has lent `len` bytes at this address, for all that is done with the result.
    pub unsafe fn resolve(
        self,
        topology: &Topology,
        owner: Pe,
        process: Option<u32>,
        len: usize,
    ) -> Option<CrossMemory> {
        let address = (self.0 & !MAPPED) as usize;
        Some(CrossMemory(if self.0 & MAPPED != 0 {
            Access::Direct(mapped(topology, owner, address, len)?)
        } else if owner == topology.me {
            let start = std::ptr::with_exposed_provenance(address);
            // SAFETY: the caller vouches for the bytes.
            Access::Direct(unsafe { Region::from_raw(start, len) })
        } else {
            let process = process?;
            Access::Kernel { process, address }
        }))
    }
}

impl From<Region<'static>> for CrossMemory {
    fn from(region: Region<'static>) -> Self {
        Self(Access::Direct(region))
    }
}

impl CrossMemory {
    /// Fills `to` with the bytes from `start` on, and says whether it could.
    pub fn read(self, start: usize, to: Region) -> bool {
        let (process, from) = match self.0 {
            Access::Direct(from) => {
                to.copy_from(from.slice(start..start + to.len()));
                return true;
            }
            Access::Kernel { process, address } => (process, address + start),
        };
        let read = |at, to: Region| by_kernel(Direction::Read, process, from + at, to.source());
        if !trips_string_copy(from, to.as_ptr().addr()) {
            return read(0, to);
        }
        by_way_of_buffer(from, to.len(), |piece, buffer| {
            read(piece.start, buffer)
                .then(|| to.slice(piece).copy_from(buffer))
                .is_some()
        })
    }

    /// The reverse of [`read`](Self::read).
    pub fn write(self, start: usize, from: Source) -> bool {
        let (process, to) = match self.0 {
            Access::Direct(to) => {
                to.slice(start..start + from.len()).copy_from(from);
                return true;
            }
            Access::Kernel { process, address } => (process, address + start),
        };
        let write = |at, from: Source| by_kernel(Direction::Write, process, to + at, from);
        if !trips_string_copy(from.as_ptr().addr(), to) {
            return write(0, from);
        }
        by_way_of_buffer(to, from.len(), |piece, buffer| {
            buffer.copy_from(from.slice(piece.clone()));
            write(piece.start, buffer.source())
        })
    }
}

/// Passes each piece of `len` bytes to `copy`, with a buffer that lies in its page as the neighbour's
/// bytes at `there` do. Two copies are quicker than one that trips the kernel's.
fn by_way_of_buffer(there: usize, len: usize, copy: impl Fn(Range<usize>, Region) -> bool) -> bool {
    const PAGE: usize = 4096;
    const PIECE: usize = 16 * PAGE;
    let mut room = vec![0u8; PIECE.min(len) + PAGE];
    let skipped = there.wrapping_sub(room.as_ptr().addr()) % PAGE;
    let buffer = Region::from(&mut room[skipped..]);
    let mut pieces = (0..len).step_by(PIECE).map(|at| at..len.min(at + PIECE));
    pieces.all(|piece| copy(piece.clone(), buffer.slice(0..piece.len())))
}

/// Copies between `here` and bytes that a neighbour has lent, and says whether it could.
fn by_kernel(direction: Direction, process: u32, there: usize, here: Source) -> bool {
    IS_COPYING.set(true);
    let is_copied = KERNEL_COPIES.fetch_add(1, Acquire) < STOPPED
        // SAFETY: `read` passes writable bytes, and the other process has lent its range.
        && unsafe { process::copy_memory(direction, process, there, here.as_ptr(), here.len()) }.is_ok();
    KERNEL_COPIES.fetch_sub(1, Release);
    IS_COPYING.set(false);
    is_copied
}
