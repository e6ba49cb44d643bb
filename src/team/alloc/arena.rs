//! The ranges of offsets from which teams allocate. Each has its own part of the allocation table.

use crate::heap::{DEVICE_TABLE, GRANULE, Offset};
use crate::transport::{self, Segment};

/// Offsets count from 0 in each arena.
#[derive(Clone, Copy, PartialEq)]
#[cfg_attr(not(feature = "cuda"), expect(dead_code))]
pub(crate) enum Arena {
    /// The heap of the host segment.
    Heap,
    /// The two parts of the device segment. One table word for each small granule of a whole GPU
    /// would not fit, so large objects have large granules.
    SmallDevice,
    LargeDevice,
}

const SMALL_ENTRIES: usize = 1 << 20;
const LARGE_ENTRIES: usize = 1 << 18;
const _: () = assert!(DEVICE_TABLE == 0 || DEVICE_TABLE == 8 * (SMALL_ENTRIES + LARGE_ENTRIES));

impl Arena {
    /// Objects start and end on multiples of this.
    #[inline]
    pub const fn granule(self) -> usize {
        match self {
            Self::Heap => GRANULE,
            Self::SmallDevice => 512,
            Self::LargeDevice => 2 << 20,
        }
    }

    #[inline]
    pub fn len(self) -> usize {
        match self {
            Self::Heap => transport::get().topology.segment.layout.heap.len(),
            Self::SmallDevice => SMALL_ENTRIES * self.granule(),
            Self::LargeDevice => LARGE_ENTRIES * self.granule(),
        }
    }

    /// The host segment, if the arena lies in it. Other memory is backed and filled by its user.
    #[inline]
    pub(super) fn host_segment(self) -> Option<&'static Segment> {
        (self == Self::Heap).then(|| &transport::get().topology.segment)
    }

    /// The allocation table's word for the object at `object`.
    #[inline]
    pub(super) fn table_entry(self, object: Offset) -> Offset {
        let layout = &transport::get().topology.segment.layout;
        let first = match self {
            Self::Heap => return layout.table_entry(object),
            Self::SmallDevice => 0,
            Self::LargeDevice => SMALL_ENTRIES,
        };
        Offset(layout.table.end - DEVICE_TABLE + 8 * (first + object.0 / self.granule()))
    }

    /// What a message calls it, and what to do when it is full.
    pub(super) fn name_and_advice(self) -> (&'static str, &'static str) {
        match self {
            Self::Heap => ("heap", "raise SHMEM_SYMMETRIC_SIZE"),
            _ => ("CUDA address range", "ask for less device memory"),
        }
    }
}
