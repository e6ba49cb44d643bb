//! This PE's part of the device segment: reserved addresses, backed by the GPU chunk by chunk.
//!
//! ```text
//! | small objects | large objects                                   |
//! ```
//!
//! A chunk is backed when an allocation first reaches into it, and stays backed: neighbours may have
//! mapped it, and the NIC may have pinned it. Only an allocation that fails gives its new chunks back.

use super::driver::{cuda, cuda_get};
use crate::error::{Bytes, Result, error};
use crate::team::Arena;
use cudarc::driver::sys as cu;
use std::collections::BTreeMap;
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::Mutex;

/// The unit in which memory is backed, shared with neighbours and registered.
pub(super) const CHUNK: usize = 64 << 20;

const DESCRIPTOR: cu::CUmemAllocationHandleType =
    cu::CUmemAllocationHandleType::CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

/// The length of each PE's part.
pub(super) fn len() -> usize {
    start_of(Arena::LargeDevice) + Arena::LargeDevice.len()
}

pub(super) fn start_of(arena: Arena) -> usize {
    usize::from(arena == Arena::LargeDevice) * Arena::SmallDevice.len()
}

/// The numbers of the chunks that a range of offsets reaches into.
pub(super) fn chunks(offsets: Range<usize>) -> Range<usize> {
    offsets.start / CHUNK..offsets.end.div_ceil(CHUNK)
}

/// Reserves the addresses of one PE's part.
pub(super) fn reserve() -> Result<u64> {
    // SAFETY: it only stores an address.
    unsafe { cuda_get!(cuMemAddressReserve(_, len(), CHUNK, 0, 0)) }
}

struct Chunk {
    handle: cu::CUmemGenericAllocationHandle,
    /// The allocations that have claimed it and not failed.
    claims: usize,
}

pub(super) struct Segment {
    pub base: u64,
    device: cu::CUdevice,
    /// Whether a NIC may be given the memory.
    has_rdma: bool,
    chunks: Mutex<BTreeMap<usize, Chunk>>,
}

impl Segment {
    pub fn new(device: cu::CUdevice) -> Result<Self> {
        use cu::CUdevice_attribute::*;
        // SAFETY: it only stores a number.
        let has =
            |what| unsafe { cuda_get!(cuDeviceGetAttribute(_, what, device)) }.map(|n| n != 0);
        if !has(CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED)? {
            return Err(error!(
                Device,
                "CUDA cannot share the memory of GPU {device} between processes"
            ));
        }
        Ok(Self {
            base: reserve()?,
            device,
            has_rdma: has(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED)?,
            chunks: Mutex::default(),
        })
    }

    /// The offset of an address that lies in this part.
    pub fn offset_of(&self, address: usize) -> Option<usize> {
        address
            .checked_sub(self.base as usize)
            .filter(|&offset| offset < len())
    }

    fn location(&self) -> cu::CUmemLocation {
        let kind = cu::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE;
        // SAFETY: these are its fields, whose names differ between versions of CUDA.
        unsafe { std::mem::transmute([kind as i32, self.device]) }
    }

    /// Backs some chunks, all or none.
    pub fn claim(&self, numbers: Range<usize>) -> Result<()> {
        let mut chunks = self.chunks.lock().unwrap();
        let missing = (numbers.len() - chunks.range(numbers.clone()).count()) * CHUNK;
        if missing > 0 {
            let (mut free, mut total) = (0, 0);
            // SAFETY: it only stores numbers.
            unsafe { cuda!(cuMemGetInfo_v2(&mut free, &mut total))? };
            if missing > free {
                let (device, [missing, free, total]) =
                    (self.device, [missing, free, total].map(Bytes));
                return Err(error!(
                    OutOfMemory,
                    "it takes {missing} more of GPU {device}, of whose {total} CUDA has {free} free"
                ));
            }
        }
        for number in numbers.clone() {
            if let Some(chunk) = chunks.get_mut(&number) {
                chunk.claims += 1;
                continue;
            }
            match self.back(number) {
                Ok(handle) => _ = chunks.insert(number, Chunk { handle, claims: 1 }),
                Err(error) => {
                    drop(chunks);
                    self.abandon(numbers.start..number);
                    return Err(error);
                }
            }
        }
        Ok(())
    }

    /// Takes back the claim of an allocation that has failed before it shared anything.
    pub fn abandon(&self, numbers: Range<usize>) {
        let mut chunks = self.chunks.lock().unwrap();
        let unclaimed = chunks.extract_if(numbers, |_, chunk| {
            chunk.claims -= 1;
            chunk.claims == 0
        });
        for (number, chunk) in unclaimed {
            // SAFETY: no object has ever lain in the chunk. A failure only loses memory.
            unsafe {
                _ = cuda!(cuMemUnmap(self.base + (number * CHUNK) as u64, CHUNK));
                _ = cuda!(cuMemRelease(chunk.handle));
            }
        }
    }

    fn back(&self, number: usize) -> Result<cu::CUmemGenericAllocationHandle> {
        // SAFETY: zero is a value of each field.
        let mut wanted: cu::CUmemAllocationProp = unsafe { std::mem::zeroed() };
        wanted.type_ = cu::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
        (wanted.requestedHandleTypes, wanted.location) = (DESCRIPTOR, self.location());
        wanted.allocFlags.gpuDirectRDMACapable = self.has_rdma.into();
        // SAFETY: it only stores a handle.
        let handle = unsafe { cuda_get!(cuMemCreate(_, CHUNK, &wanted, 0))? };
        // SAFETY: nothing else has the handle.
        let release = |_: &_| _ = unsafe { cuda!(cuMemRelease(handle)) };
        self.map(self.base, number, handle).inspect_err(release)?;
        Ok(handle)
    }

    /// Lets this PE's GPU reach a chunk of the part at `base`.
    fn map(
        &self,
        base: u64,
        number: usize,
        handle: cu::CUmemGenericAllocationHandle,
    ) -> Result<()> {
        assert!(number < len() / CHUNK);
        let (location, at) = (self.location(), base + (number * CHUNK) as u64);
        let flags = cu::CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
        // SAFETY: the range is reserved, and the driver refuses to map it twice.
        unsafe {
            cuda!(cuMemMap(at, CHUNK, 0, handle, 0))?;
            cuda!(cuMemSetAccess(
                at,
                CHUNK,
                &cu::CUmemAccessDesc { location, flags },
                1
            ))
            .inspect_err(|_| _ = cuda!(cuMemUnmap(at, CHUNK)))
        }
    }

    /// A descriptor by which a neighbour can map a claimed chunk.
    pub fn export(&self, number: usize) -> Result<OwnedFd> {
        let (handle, mut descriptor) = (self.chunks.lock().unwrap()[&number].handle, -1);
        // SAFETY: the handle is live, and the descriptor that the call stores is new.
        unsafe {
            cuda!(cuMemExportToShareableHandle(
                (&raw mut descriptor).cast(),
                handle,
                DESCRIPTOR,
                0
            ))?;
            Ok(OwnedFd::from_raw_fd(descriptor))
        }
    }

    /// Maps a chunk of the neighbour whose part is reserved at `base`.
    pub fn import(&self, base: u64, number: usize, descriptor: OwnedFd) -> Result<()> {
        let descriptor = std::ptr::without_provenance_mut(descriptor.as_raw_fd() as usize);
        // SAFETY: the descriptor is open until this returns, and the mapping keeps the memory.
        unsafe {
            let handle = cuda_get!(cuMemImportFromShareableHandle(_, descriptor, DESCRIPTOR))?;
            self.map(base, number, handle)
                .and(cuda!(cuMemRelease(handle)))
        }
    }
}
