//! A PE's memory: its mapping, the regions in it and the allocators. Nothing here communicates.

pub(crate) mod atomic;
mod file;
#[cfg(feature = "bridge")]
pub(crate) mod globals;
mod layout;
mod mapping;
mod pool;
mod ranges;
pub(crate) mod raw;
mod region;
pub(crate) mod table;
#[cfg(target_arch = "x86_64")]
mod vector_copy;

pub(crate) use file::MemoryFile;
#[cfg(feature = "cuda")]
pub(crate) use layout::DEVICE_SPACE;
pub(crate) use layout::{DEVICE_TABLE, GRANULE, HUGE_PAGE, Layout, MAX_ALIGN, Offset};
pub(crate) use mapping::{Mapping, PUNCH_FROM};
pub(crate) use pool::{Block, Pool};
pub(crate) use ranges::{End, FreeRanges};
pub(crate) use region::{Region, Source, copy_slice};
