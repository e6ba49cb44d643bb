//! A mapping of a PE's memory file, and the pages behind it.

use super::file::MemoryFile;
use super::layout::{HUGE_PAGE, Offset};
use super::raw;
use super::region::Region;
use crate::sys::valgrind;
use rustix::mm::{MapFlags, ProtFlags, mmap, mmap_anonymous, munmap};
use std::io;
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::LazyLock;

const MADV_COLLAPSE: libc::c_int = 25;
/// From this size on, giving pages back to the kernel is worth the faults that follow.
pub(crate) const PUNCH_FROM: usize = 4 << 20;

/// Whether pages that are given back read as zero. `qemu-user` reports success and keeps them.
static CAN_PUNCH: LazyLock<bool> = LazyLock::new(|| {
    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: the page is new, and nothing else knows of it.
    unsafe {
        mmap_anonymous(null_mut(), 1, access, MapFlags::SHARED).is_ok_and(|page| {
            page.cast::<u8>().write_volatile(1);
            libc::madvise(page, 1, libc::MADV_REMOVE);
            let is_zero = page.cast::<u8>().read_volatile() == 0;
            _ = munmap(page, 1);
            is_zero
        })
    }
});

impl MemoryFile {
    /// Maps the first `len` bytes, which are whole pages, at a multiple of `align`.
    pub fn map(&self, len: usize, align: usize) -> io::Result<Mapping> {
        // `mmap` cannot align, so this reserves more, and gives back what lies on either side.
        // SAFETY: the reservation is new, so nothing uses what is unmapped or mapped over.
        unsafe {
            let room = mmap_anonymous(
                null_mut(),
                len + align,
                ProtFlags::empty(),
                MapFlags::PRIVATE,
            )?;
            let before = room.cast::<u8>().align_offset(align);
            let base = room.byte_add(before);
            if before > 0 {
                munmap(room, before)?;
            }
            munmap(base.byte_add(len), align - before)?;
            let mapping = Mapping {
                base: base.cast(),
                len,
                pinned: false,
            };
            let access = ProtFlags::READ | ProtFlags::WRITE;
            mmap(
                base,
                len,
                access,
                MapFlags::SHARED | MapFlags::FIXED,
                self,
                0,
            )?;
            // A core dump would otherwise fill in every page of every sparse heap on the host.
            _ = mapping.advise(0..len, libc::MADV_DONTDUMP);
            // So would Valgrind's leak check.
            valgrind::mark_unused(mapping.addresses(0..len));
            Ok(mapping)
        }
    }
}

/// One PE's memory as this process sees it.
pub(crate) struct Mapping {
    base: *mut u8,
    len: usize,
    /// A NIC holds on to the pages, so they must never be swapped for fresh ones.
    pinned: bool,
}

// SAFETY: a mapping is an address range that hands out raw pointers only.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range is this value's own, and its regions borrow it.
        _ = unsafe { munmap(self.base.cast(), self.len) };
    }
}

impl Mapping {
    #[inline]
    pub fn region(&self) -> Region<'_> {
        // SAFETY: the range is mapped until `self` is dropped.
        unsafe { Region::from_raw(self.base, self.len) }
    }

    #[inline]
    pub fn at(&self, offset: Offset) -> *mut u8 {
        self.base.wrapping_add(offset.0)
    }

    pub fn addresses(&self, range: Range<usize>) -> Range<usize> {
        self.base.addr() + range.start..self.base.addr() + range.end
    }

    /// Puts real pages behind the first `len` bytes, for good: `huge` ones, as far as it can.
    pub fn pin(&mut self, len: usize, huge: bool) -> io::Result<()> {
        if huge {
            self.use_huge_pages(Offset(0), len);
        }
        self.pinned = true;
        // SAFETY: the advice changes no contents.
        match unsafe { self.advise(0..len, libc::MADV_POPULATE_WRITE) } {
            // Before Linux 5.14: registering the memory faults it in.
            Err(error) if error.raw_os_error() == Some(libc::EINVAL) => Ok(()),
            result => result,
        }
    }

    /// Fills a range with zeros, without touching its pages if it is large.
    ///
    /// # Safety
    /// The range is inside the mapping and nothing else uses it.
    pub unsafe fn zero(&self, start: Offset, len: usize) {
        // SAFETY: the caller owns the range, and what was punched lies inside it.
        unsafe {
            let punched = self
                .punch(start, len)
                .unwrap_or(start.0 + len..start.0 + len);
            self.at(start).write_bytes(0, punched.start - start.0);
            self.at(Offset(punched.end))
                .write_bytes(0, start.0 + len - punched.end);
        }
    }

    /// Gives the pages of a large range back to the kernel, and says which now read as zero.
    ///
    /// # Safety
    /// As for [`zero`](Self::zero).
    pub unsafe fn punch(&self, start: Offset, len: usize) -> Option<Range<usize>> {
        if len < PUNCH_FROM || self.pinned || !*CAN_PUNCH {
            return None;
        }
        // SAFETY: `sysconf` has no preconditions.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let pages = whole_pages(start, len, page);
        // SAFETY: the caller has no use for the contents.
        unsafe { self.advise(pages.clone(), libc::MADV_REMOVE) }
            .ok()
            .map(|()| pages)
    }

    /// Asks for huge pages behind a range, which commits its memory. A refusal is harmless.
    ///
    /// # Panics
    /// If the range is not inside the mapping.
    pub fn use_huge_pages(&self, start: Offset, len: usize) {
        assert!(start.0 + len <= self.len);
        if self.pinned {
            return;
        }
        for page in whole_pages(start, len, HUGE_PAGE).step_by(HUGE_PAGE) {
            // SAFETY: the page is mapped, and neither step changes its contents. The kernel
            // collapses nothing where the file has only a hole, hence the read.
            let collapsed = unsafe {
                raw::load::<u8>(self.at(Offset(page)));
                self.advise(page..page + HUGE_PAGE, MADV_COLLAPSE)
            };
            if collapsed.is_err_and(|error| error.raw_os_error() != Some(libc::EAGAIN)) {
                return;
            }
        }
    }

    unsafe fn advise(&self, range: Range<usize>, advice: libc::c_int) -> io::Result<()> {
        assert!(range.end <= self.len);
        // SAFETY: the range is mapped, and the caller answers for the effect on its contents.
        match unsafe { libc::madvise(self.at(Offset(range.start)).cast(), range.len(), advice) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

fn whole_pages(start: Offset, len: usize, page: usize) -> Range<usize> {
    start.0.next_multiple_of(page)..(start.0 + len) / page * page
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::heap::MAX_ALIGN;

    #[test]
    fn zeroing_a_large_unaligned_range_spares_its_neighbours_in_every_mapping() {
        let len = 16 << 20;
        let file = MemoryFile::create().unwrap();
        file.set_len(len).unwrap();
        let mine = file.map(len, MAX_ALIGN).unwrap();
        let theirs = MemoryFile::open(file.identity())
            .unwrap()
            .map(len, MAX_ALIGN)
            .unwrap();
        let zeroed = 4160..9_000_000;
        // SAFETY: both mappings are `len` long and private to this test.
        let bytes = unsafe {
            mine.base.write_bytes(7, len);
            mine.zero(Offset(zeroed.start), zeroed.len());
            mine.use_huge_pages(Offset(0), len);
            std::slice::from_raw_parts(theirs.base, len)
        };
        assert_eq!(theirs.base.addr() % MAX_ALIGN, 0);
        assert!(bytes[zeroed.clone()].iter().all(|&byte| byte == 0));
        assert!(
            bytes[..zeroed.start]
                .iter()
                .chain(&bytes[zeroed.end..])
                .all(|&byte| byte == 7)
        );
    }
}
