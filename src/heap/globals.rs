//! Makes a C program's global and static variables part of the PE's mapping.
//!
//! The executable's writable pages are copied into the PE's memory file, which is then mapped
//! over them. They keep their addresses, and peers reach them as they reach the heap.
//!
//! When the library is linked statically its own statics are among those pages, so nothing
//! between the copy and the mapping may write to a static.

mod fork;
mod freeze;
mod image;

use std::fs::File;
use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::fs::FileExt;
use std::{io, ptr};

use super::file::MemoryFile;
use crate::error::{Bytes, Result, error};
pub(crate) use fork::watch_forks;
pub(crate) use image::Image;
use image::{Segment, page_size};

/// Moves the pages of [`Image::writable_runs`], end to end, to `file_offset` in `file`.
///
/// That part of the file must be all zeros and not in use.
pub(crate) fn share(file: BorrowedFd<'_>, file_offset: usize) -> Result<()> {
    let image = Image::of_program();
    let moved = (|| {
        let page_map = File::open("/proc/self/pagemap").ok();
        let own = MemoryFile::new(file.try_clone_to_owned()?.into())?;
        bind_calls(page_map.as_ref(), file);
        freeze::while_frozen(&image.writable, || {
            for segment in &image.writable {
                let at = file_offset + segment.position;
                copy(segment, page_map.as_ref(), file, at)?;
                map_over(segment, file, at)?;
            }
            Ok(())
        })?;
        let parts = image
            .writable
            .iter()
            .map(|s| (s.pages.clone(), file_offset + s.position));
        fork::keep_private(own, parts.collect());
        io::Result::Ok(())
    })();
    moved.map_err(|cause| {
        let size = Bytes(image.writable_len());
        error!(
            System,
            "cannot make the program's {size} of global variables symmetric: {cause}"
        )
    })
}

/// Makes each call of the move, and of a thread that it holds, once and to no effect. Where calls are bound
/// lazily, as in a static link on Arm, the first one writes to a table among the program's variables.
fn bind_calls(page_map: Option<&File>, file: BorrowedFd<'_>) {
    _ = page_map.map(|map| map.read_at(&mut [], 0));
    _ = write_page(0, 0, file, 0);
    // SAFETY: a mapping without a length is refused.
    unsafe { libc::mmap(ptr::null_mut(), 0, 0, 0, -1, 0) };
    std::hint::black_box(io::Error::last_os_error());
    std::thread::yield_now();
}

/// Writes the segment's non-zero pages to `at`, so that a large unused array costs no memory.
fn copy(
    segment: &Segment,
    page_map: Option<&File>,
    file: BorrowedFd<'_>,
    at: usize,
) -> io::Result<()> {
    const BATCH: usize = 512;
    const PRESENT_OR_SWAPPED: u64 = 0b11 << 62;
    let page = page_size();
    for first in segment.pages.clone().step_by(BATCH * page) {
        let mut entries = [0u64; BATCH];
        let position = (first / page * size_of::<u64>()) as u64;
        let bytes = bytemuck::cast_slice_mut(&mut entries);
        if page_map.is_none_or(|map| map.read_exact_at(bytes, position).is_err()) {
            entries.fill(PRESENT_OR_SWAPPED);
        }
        for (address, entry) in (first..segment.pages.end).step_by(page).zip(entries) {
            let untouched = address >= segment.zero_filled && entry & PRESENT_OR_SWAPPED == 0;
            if !untouched && !is_zero(address..address + page) {
                write_page(address, page, file, at + (address - segment.pages.start))?;
            }
        }
    }
    Ok(())
}

fn is_zero(page: Range<usize>) -> bool {
    page.step_by(size_of::<u64>()).all(|address| {
        // SAFETY: the word is in a readable segment of the program, and aligned.
        unsafe { ptr::with_exposed_provenance::<u64>(address).read_volatile() == 0 }
    })
}

fn write_page(address: usize, len: usize, file: BorrowedFd<'_>, at: usize) -> io::Result<()> {
    // The raw call keeps a sanitizer from objecting to the padding between variables.
    // SAFETY: the kernel only reads the page.
    match unsafe { libc::syscall(libc::SYS_pwrite64, file.as_raw_fd(), address, len, at) } {
        -1 => Err(io::Error::last_os_error()),
        written if written as usize == len => Ok(()),
        _ => Err(io::ErrorKind::OutOfMemory.into()),
    }
}

fn map_over(segment: &Segment, file: BorrowedFd<'_>, at: usize) -> io::Result<()> {
    let (start, len) = (segment.start(), segment.pages.len());
    let flags = libc::MAP_SHARED | libc::MAP_FIXED;
    // SAFETY: the file holds the same bytes as the pages that it replaces, and nobody can write
    // to those.
    match unsafe {
        libc::mmap(
            start,
            len,
            segment.protection,
            flags,
            file.as_raw_fd(),
            at as _,
        )
    } {
        libc::MAP_FAILED => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}
