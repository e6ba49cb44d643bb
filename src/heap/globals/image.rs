//! Where the executable's data lies, from its program headers.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::{ptr, slice};

pub(super) fn page_size() -> usize {
    // SAFETY: `sysconf` has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// The loaded executable. Variables of shared libraries are not symmetric, and not in it.
#[derive(Default)]
pub(crate) struct Image {
    /// Its writable segments in order, less the part that is read-only after relocation.
    pub(super) writable: Vec<Segment>,
    /// The rest of it, which holds its `const` variables.
    pub constant: Vec<Range<usize>>,
}

/// Whole pages of writable data.
pub(super) struct Segment {
    pub pages: Range<usize>,
    /// The address from which pages start as zeros, and not as part of the executable's file.
    pub zero_filled: usize,
    pub protection: c_int,
}

impl Segment {
    pub fn start(&self) -> *mut c_void {
        ptr::with_exposed_provenance_mut(self.pages.start)
    }
}

impl Image {
    pub fn of_program() -> Self {
        unsafe extern "C" fn first(
            info: *mut libc::dl_phdr_info,
            _: usize,
            image: *mut c_void,
        ) -> c_int {
            // SAFETY: the loader passes a valid description, and `image` is the variable below.
            let (info, image) = unsafe { (&*info, &mut *image.cast::<Image>()) };
            // SAFETY: the description points to that many program headers.
            let headers = unsafe { slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
            *image = Image::from_headers(info.dlpi_addr as usize, headers);
            // The executable comes first, and a non-zero result ends the walk.
            1
        }
        let mut image = Self::default();
        // SAFETY: `first` takes its last argument for an `Image`.
        unsafe { libc::dl_iterate_phdr(Some(first), (&raw mut image).cast()) };
        image
    }

    fn from_headers(base: usize, headers: &[libc::Elf64_Phdr]) -> Self {
        let page = page_size();
        let span = |header: &libc::Elf64_Phdr| {
            let start = base + header.p_vaddr as usize;
            start..start + header.p_memsz as usize
        };
        let relro = headers
            .iter()
            .find(|header| header.p_type == libc::PT_GNU_RELRO)
            .map_or(0..0, span);
        let mut image = Self::default();
        for header in headers
            .iter()
            .filter(|header| header.p_type == libc::PT_LOAD)
        {
            let bytes = span(header);
            if header.p_flags & libc::PF_W == 0 {
                image.constant.push(bytes);
                continue;
            }
            let mut start = bytes.start;
            if relro.start < bytes.end && start < relro.end {
                start = relro.end.min(bytes.end);
                image.constant.push(bytes.start..start);
            }
            // A page that two segments share belongs to the first.
            let taken = image.writable.last().map_or(0, |last| last.pages.end);
            let pages = (start / page * page).max(taken)..bytes.end.next_multiple_of(page);
            if start < bytes.end && !pages.is_empty() {
                let execute = if header.p_flags & libc::PF_X == 0 {
                    0
                } else {
                    libc::PROT_EXEC
                };
                image.writable.push(Segment {
                    pages,
                    zero_filled: bytes.start + header.p_filesz as usize,
                    protection: libc::PROT_READ | libc::PROT_WRITE | execute,
                });
            }
        }
        image
    }

    /// The pages from the first writable variable to the last.
    pub fn globals(&self) -> Range<usize> {
        match (self.writable.first(), self.writable.last()) {
            (Some(first), Some(last)) => first.pages.start..last.pages.end,
            _ => 0..0,
        }
    }
}
