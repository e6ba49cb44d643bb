//! Where each region lies in a PE's mapping. Every PE of a job has the same layout.
//!
//! ```text
//! | heap | globals | inbox | pool | table |
//! |<- symmetric  ->|              |
//! |<-        registered         ->|
//! ```

use std::ops::{Add, Range};

/// Objects start and end on cache lines, so two of them never share one.
pub(crate) const GRANULE: usize = 64;
/// The greatest [`Layout::align`].
pub(crate) const MAX_ALIGN: usize = 1 << 30;
/// The size of a huge page, and the alignment of each region.
pub(crate) const HUGE_PAGE: usize = 2 << 20;

/// The bytes at the end of the allocation table that stand for device memory.
pub(crate) const DEVICE_TABLE: usize = if cfg!(feature = "cuda") { 10 << 20 } else { 0 };

/// Where the device segment starts, in the space of offsets that it shares with the host's.
#[cfg(feature = "cuda")]
pub(crate) const DEVICE_SPACE: Offset = Offset(1 << 47);

/// A position in a mapping. It names the same place on every PE.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Offset(pub usize);

impl Add<usize> for Offset {
    type Output = Self;

    #[inline(always)]
    fn add(self, bytes: usize) -> Self {
        Self(self.0 + bytes)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Layout {
    /// Symmetric objects. It starts at 0.
    pub heap: Range<usize>,
    /// A C program's global variables; empty in a Rust program.
    pub globals: Range<usize>,
    /// Where PEs of this host leave control messages.
    pub inbox: Range<usize>,
    /// The library's own buffers and synchronisation words.
    pub pool: Range<usize>,
    /// One word per granule of the heap: the object that starts there, while this PE holds it.
    pub table: Range<usize>,
    /// Whether the table ends in [`DEVICE_TABLE`].
    #[cfg_attr(not(feature = "cuda"), expect(dead_code))]
    pub has_device_table: bool,
    /// Every mapping starts on a multiple of this, so up to it an aligned offset is an aligned address.
    pub align: usize,
}

impl Layout {
    /// Unused bytes between the heap and a C program's globals. Small objects start at the top of the
    /// heap, and programs that overrun one a little work with other libraries.
    pub const MARGIN: usize = 4096;

    /// A layout with regions of these lengths. It asks for no more alignment than the heap is long.
    pub fn new(heap: usize, globals: usize, pool: usize, has_device_table: bool) -> Self {
        let after = |before: &Range<usize>, len: usize| {
            let start = before.end.next_multiple_of(HUGE_PAGE);
            start..start + len
        };
        let heap = 0..heap.next_multiple_of(GRANULE);
        let margin = if globals > 0 { Self::MARGIN } else { 0 };
        let globals = after(&(0..heap.end + margin), globals);
        let inbox = after(&globals, HUGE_PAGE);
        let pool = after(&inbox, pool);
        let device_table = usize::from(has_device_table) * DEVICE_TABLE;
        let table = after(&pool, heap.len() / GRANULE * 8 + device_table);
        Self {
            align: heap.end.next_power_of_two().clamp(HUGE_PAGE, MAX_ALIGN),
            heap,
            globals,
            inbox,
            pool,
            table,
            has_device_table,
        }
    }

    /// The length of the mapping.
    pub fn len(&self) -> usize {
        self.table.end.next_multiple_of(HUGE_PAGE)
    }

    /// The length of the part that other PEs may write to.
    pub fn symmetric_len(&self) -> usize {
        self.globals.end
    }

    /// The length of the part that is registered with the network.
    pub fn registered_len(&self) -> usize {
        self.pool.end
    }

    /// The word on which neighbours sleep that wait for a PE's message. It lies between the inbox's ring and the world's
    /// synchronisation words, far from both.
    pub fn doorbell(&self) -> Offset {
        Offset(self.inbox.start + self.inbox.len() / 2)
    }

    /// The allocation table's word for the object at `object`.
    pub fn table_entry(&self, object: Offset) -> Offset {
        Offset(self.table.start + object.0 / GRANULE * 8)
    }
}
