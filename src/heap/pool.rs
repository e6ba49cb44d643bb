//! Private registered memory: network buffers, staging, and teams' synchronisation words.

use super::{Mapping, Offset};
use crate::error::{Bytes, Result, error};
use linked_list_allocator::Heap;
use std::alloc::Layout;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Mutex;

/// Two cache lines, since processors fetch lines in pairs.
const ALIGN: usize = 128;

pub(crate) struct Pool {
    mapping: &'static Mapping,
    heap: Mutex<Heap>,
}

impl Pool {
    /// # Safety
    /// `region` lies in the mapping and is the pool's alone.
    pub unsafe fn new(mapping: &'static Mapping, region: Range<usize>) -> Self {
        // SAFETY: the caller hands over the region, which stays mapped for good.
        let heap = unsafe { Heap::new(mapping.at(Offset(region.start)), region.len()) };
        Self {
            mapping,
            heap: Mutex::new(heap),
        }
    }

    pub fn take(&self, len: usize) -> Result<Offset> {
        let mut heap = self.heap.lock().unwrap();
        match heap.allocate_first_fit(layout(len)) {
            Ok(block) => Ok(Offset(block.addr().get() - self.mapping.base().addr())),
            Err(()) => Err(error!(
                OutOfMemory,
                "cannot take {} of the library's private memory: {} of {} are in use; \
                 drop some teams",
                Bytes(len),
                Bytes(heap.used()),
                Bytes(heap.size())
            )),
        }
    }

    /// # Safety
    /// `block` came from [`take`](Self::take) with this `len`, and is no longer in use.
    pub unsafe fn give_back(&self, block: Offset, len: usize) {
        let block = NonNull::new(self.mapping.at(block)).expect("a mapping is not at address 0");
        // SAFETY: the caller vouches for the block.
        unsafe { self.heap.lock().unwrap().deallocate(block, layout(len)) }
    }
}

fn layout(len: usize) -> Layout {
    Layout::from_size_align(len, ALIGN)
        .expect("the library's blocks are small")
        .pad_to_align()
}
