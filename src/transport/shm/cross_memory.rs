//! Copies between this process and a neighbour's memory in one step: through the mapping if the
//! bytes lie in it, and otherwise through the kernel, where that is permitted.

use crate::heap::{Offset, raw};
use crate::job::Pe;
use crate::transport::Topology;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

/// How a process names its bytes to a neighbour.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Spot(pub u64);

/// Marks a [`Spot`] that is an offset in the PE's mapping, not an address.
const MAPPED: u64 = 1 << 63;

/// A process's id, and a way to check that it means the same process to the reader.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Door {
    pub process: u64,
    pub key_address: u64,
    pub key: u64,
}

/// A neighbour's bytes, as this process gets at them.
#[derive(Clone, Copy)]
pub(crate) enum Reach {
    Here(*mut u8),
    Process(libc::pid_t, usize),
}

pub(crate) fn offset_of(topology: &Topology, bytes: *const [u8]) -> Option<Offset> {
    topology.segment.mapping.offset_of(
        bytes.cast(),
        bytes.len(),
        topology.segment.layout.registered_len(),
    )
}

/// The address of a range that a neighbour has named in its own mapping.
pub(crate) fn mapped(topology: &Topology, pe: Pe, start: usize, len: usize) -> Option<*mut u8> {
    (start.checked_add(len)? <= topology.segment.layout.registered_len()).then_some(())?;
    Some(topology.peer(pe).address(Offset(start))?.as_ptr())
}

impl Door {
    pub fn own() -> Self {
        static KEY: LazyLock<u64> = LazyLock::new(|| RandomState::new().hash_one(0));
        Self {
            process: std::process::id().into(),
            key_address: std::ptr::from_ref::<u64>(&KEY).expose_provenance() as u64,
            key: *KEY,
        }
    }

    /// The process, if the kernel lets this one at its memory.
    pub fn open(self) -> Option<libc::pid_t> {
        let (process, mut key) = (self.process.try_into().ok()?, !self.key);
        let place = Reach::Process(process, self.key_address as usize);
        // SAFETY: `key` has room, and the kernel checks the other address.
        (unsafe { place.read(0, (&raw mut key).cast(), 8) } && key == self.key).then_some(process)
    }
}

impl Spot {
    pub fn of(topology: &Topology, bytes: *const [u8]) -> Self {
        match offset_of(topology, bytes) {
            Some(at) => Self(MAPPED | at.0 as u64),
            None => Self(bytes.expose_provenance() as u64),
        }
    }

    /// `process` is what [`Door::open`] said of `owner`.
    pub fn reach(
        self,
        topology: &Topology,
        owner: Pe,
        process: Option<libc::pid_t>,
        len: usize,
    ) -> Option<Reach> {
        let at = (self.0 & !MAPPED) as usize;
        if self.0 & MAPPED != 0 {
            mapped(topology, owner, at, len).map(Reach::Here)
        } else if owner == topology.me {
            Some(Reach::Here(std::ptr::with_exposed_provenance_mut(at)))
        } else {
            process.map(|process| Reach::Process(process, at))
        }
    }
}

impl Reach {
    /// Copies `len` bytes from `start` on to `to`, and says whether it could.
    ///
    /// # Safety
    /// Both ranges are lent for the copy.
    pub unsafe fn read(self, start: usize, to: *mut u8, len: usize) -> bool {
        // SAFETY: the caller vouches for both ranges.
        unsafe {
            match self {
                Self::Here(from) => raw::copy(from.add(start), to, len),
                Self::Process(process, at) => {
                    return by_kernel(libc::process_vm_readv, process, at + start, to, len);
                }
            }
        }
        true
    }

    /// The reverse of [`read`](Self::read), with the same conditions.
    pub unsafe fn write(self, start: usize, from: *mut u8, len: usize) -> bool {
        // SAFETY: the caller vouches for both ranges.
        unsafe {
            match self {
                Self::Here(to) => raw::copy(from, to.add(start), len),
                Self::Process(process, at) => {
                    return by_kernel(libc::process_vm_writev, process, at + start, from, len);
                }
            }
        }
        true
    }
}

type Call = unsafe extern "C" fn(
    libc::pid_t,
    *const libc::iovec,
    libc::c_ulong,
    *const libc::iovec,
    libc::c_ulong,
    libc::c_ulong,
) -> isize;

/// One call moves 2 GiB at most.
unsafe fn by_kernel(
    call: Call,
    process: libc::pid_t,
    there: usize,
    here: *mut u8,
    len: usize,
) -> bool {
    let mut done = 0;
    while done < len {
        let rest = |start: *mut u8| libc::iovec {
            iov_base: start.wrapping_add(done).cast(),
            iov_len: len - done,
        };
        let (local, remote) = (rest(here), rest(std::ptr::without_provenance_mut(there)));
        // SAFETY: the caller vouches for both ranges.
        match unsafe { call(process, &local, 1, &remote, 1, 0) } {
            moved @ 1.. => done += moved as usize,
            _ => return false,
        }
    }
    true
}
