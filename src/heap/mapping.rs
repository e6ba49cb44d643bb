//! The sparse anonymous file behind a PE's memory, and its mappings.
//!
//! The file has no name, so nothing outlives the job. PEs of one host open each other's through
//! `/proc`, which the kernel allows to the same user only.

use super::layout::{HUGE_PAGE, MAX_ALIGN};
use super::{Offset, Region, raw};
use memmap2::{MmapOptions, MmapRaw};
use std::fs::{File, OpenOptions};
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd};
use std::os::unix::fs::MetadataExt;

const MADV_COLLAPSE: libc::c_int = 25;
/// From this size on, giving pages back to the kernel is worth the faults that follow.
const PUNCH_FROM: usize = 4 << 20;

pub(crate) struct MemoryFile(File);

impl MemoryFile {
    pub fn create() -> io::Result<Self> {
        // SAFETY: the name is a C string.
        let fd = unsafe { libc::memfd_create(c"symheap".as_ptr(), libc::MFD_CLOEXEC) };
        if fd < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the descriptor is new, so nothing else owns it.
        let file = unsafe { File::from_raw_fd(fd) };
        file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
        Ok(Self(file))
    }

    /// What another process of this host passes to [`open`](Self::open).
    pub fn identity(&self) -> io::Result<[u64; 3]> {
        let (pid, fd) = (std::process::id(), self.0.as_raw_fd());
        Ok([pid.into(), fd as u64, self.0.metadata()?.ino()])
    }

    pub fn open([pid, fd, inode]: [u64; 3]) -> io::Result<Self> {
        let path = format!("/proc/{pid}/fd/{fd}");
        // In another process namespace that path is a stranger's file, which must not be opened.
        if std::fs::metadata(&path)?.ino() != inode {
            return Err(io::ErrorKind::NotFound.into());
        }
        OpenOptions::new()
            .read(true)
            .write(true)
            .open(path)
            .map(Self)
    }

    pub fn set_len(&self, len: usize) -> io::Result<()> {
        self.0.set_len(len as u64)
    }

    pub fn map(&self, len: usize) -> io::Result<Mapping> {
        // memmap2 cannot align a mapping, so it reserves room and the file is mapped again inside.
        let reservation = MmapOptions::new().len(len + MAX_ALIGN).map_raw(&self.0)?;
        let start = reservation.as_mut_ptr();
        let base = start.wrapping_add(start.align_offset(MAX_ALIGN));
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_SHARED | libc::MAP_FIXED;
        // SAFETY: the range lies inside the reservation, which nothing uses yet.
        let mapped = unsafe { libc::mmap(base.cast(), len, access, flags, self.0.as_raw_fd(), 0) };
        if mapped == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        // A core dump would otherwise fill in every page of every sparse heap on the host.
        // SAFETY: the advice changes no contents.
        unsafe { libc::madvise(start.cast(), reservation.len(), libc::MADV_DONTDUMP) };
        Ok(Mapping {
            _reservation: reservation,
            base,
            len,
            pinned: false,
        })
    }
}

impl AsFd for MemoryFile {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// One PE's memory as this process sees it.
pub(crate) struct Mapping {
    _reservation: MmapRaw,
    base: *mut u8,
    len: usize,
    /// A NIC holds on to the pages, so they must never be swapped for fresh ones.
    pinned: bool,
}

// SAFETY: a mapping is an address range that hands out raw pointers only.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    #[inline]
    pub fn base(&self) -> *mut u8 {
        self.base
    }

    #[inline]
    pub fn region(&self) -> Region<'_> {
        // SAFETY: the range is mapped until `self` is dropped.
        unsafe { Region::from_raw(self.base, self.len) }
    }

    #[inline]
    pub fn at(&self, offset: Offset) -> *mut u8 {
        self.base.wrapping_add(offset.0)
    }

    /// Puts real pages behind the first `len` bytes, for good.
    pub fn pin(&mut self, len: usize) -> io::Result<()> {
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
        if len < PUNCH_FROM || self.pinned {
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
    /// # Safety
    /// The range is inside the mapping.
    pub unsafe fn use_huge_pages(&self, start: Offset, len: usize) {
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

    #[test]
    fn zeroing_a_large_unaligned_range_spares_its_neighbours_in_every_mapping() {
        let len = 16 << 20;
        let file = MemoryFile::create().unwrap();
        file.set_len(len).unwrap();
        let mine = file.map(len).unwrap();
        let theirs = MemoryFile::open(file.identity().unwrap())
            .unwrap()
            .map(len)
            .unwrap();
        let zeroed = 4160..9_000_000;
        // SAFETY: both mappings are `len` long and private to this test.
        let bytes = unsafe {
            mine.base().write_bytes(7, len);
            mine.zero(Offset(zeroed.start), zeroed.len());
            mine.use_huge_pages(Offset(0), len);
            std::slice::from_raw_parts(theirs.base(), len)
        };
        assert_eq!(theirs.base().addr() % MAX_ALIGN, 0);
        assert!(bytes[zeroed.clone()].iter().all(|&byte| byte == 0));
        assert!(
            bytes[..zeroed.start]
                .iter()
                .chain(&bytes[zeroed.end..])
                .all(|&byte| byte == 7)
        );
    }
}
