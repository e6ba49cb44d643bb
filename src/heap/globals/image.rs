//! Where the executable's data lies, from its program headers.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::{ptr, slice};

use libc::Elf64_Phdr as Header;

pub(super) fn page_size() -> usize {
    // SAFETY: `sysconf` has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// The loaded executable. Variables of shared libraries are not symmetric, and not in it.
#[derive(Default)]
pub(crate) struct Image {
    /// What the loader has added to the addresses in the headers.
    base: usize,
    headers: &'static [Header],
    /// Its writable segments in order, less the part that is read-only after relocation.
    pub(super) writable: Vec<Segment>,
    /// The rest of it, which holds its `const` variables.
    pub constant: Vec<Range<usize>>,
}

/// Whole pages of writable data.
pub(super) struct Segment {
    pub pages: Range<usize>,
    /// Where it starts when all writable segments are laid end to end.
    pub position: usize,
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
            // SAFETY: the description points to that many headers, and the executable stays loaded.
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

    fn headers(&self, kind: u32) -> impl Iterator<Item = &'static Header> + use<> {
        let headers = self.headers.iter();
        headers.filter(move |header| header.p_type == kind)
    }

    fn addresses(&self, header: &Header) -> Range<usize> {
        let start = self.base + header.p_vaddr as usize;
        start..start + header.p_memsz as usize
    }

    fn from_headers(base: usize, headers: &'static [Header]) -> Self {
        let page = page_size();
        let mut image = Self {
            base,
            headers,
            ..Self::default()
        };
        let relro = image.headers(libc::PT_GNU_RELRO).next();
        let relro = relro.map_or(0..0, |header| image.addresses(header));
        for header in image.headers(libc::PT_LOAD) {
            let bytes = image.addresses(header);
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
                    position: image.writable_len(),
                    zero_filled: bytes.start + header.p_filesz as usize,
                    protection: libc::PROT_READ | libc::PROT_WRITE | execute,
                });
            }
        }
        image
    }

    /// The bytes of all writable segments.
    pub fn writable_len(&self) -> usize {
        let last = self.writable.last();
        last.map_or(0, |last| last.position + last.pages.len())
    }

    /// Each unbroken run of writable pages, with its position. Between two runs there may be
    /// constants, nothing, or mappings that are not the executable's.
    pub fn writable_runs(&self) -> impl Iterator<Item = (Range<usize>, usize)> {
        let runs = self.writable.chunk_by(|a, b| a.pages.end == b.pages.start);
        runs.map(|run| {
            let (first, last) = (&run[0], &run[run.len() - 1]);
            (first.pages.start..last.pages.end, first.position)
        })
    }

    /// Gives `feed` bytes that tell this executable from any other: its layout, and its build id or,
    /// if the linker wrote none, its contents.
    pub fn identify(&self, mut feed: impl FnMut(&[u8])) {
        for header in self.headers(libc::PT_LOAD) {
            feed(bytemuck::bytes_of(&[header.p_vaddr, header.p_memsz]));
        }
        if let Some(id) = self.build_id() {
            return feed(id);
        }
        // The code in memory may hold a debugger's breakpoints.
        let Ok(file) = File::open("/proc/self/exe") else {
            return;
        };
        let mut buffer = vec![0; 1 << 16];
        for header in self.headers(libc::PT_LOAD) {
            // Stripping changes the file's header.
            let start = header.p_offset.max(size_of::<libc::Elf64_Ehdr>() as u64);
            let end = header.p_offset + header.p_filesz;
            for at in (start..end).step_by(buffer.len()) {
                let len = buffer.len().min((end - at) as usize);
                if file.read_exact_at(&mut buffer[..len], at).is_ok() {
                    feed(&buffer[..len]);
                }
            }
        }
    }

    fn build_id(&self) -> Option<&'static [u8]> {
        const NT_GNU_BUILD_ID: u32 = 3;
        self.headers(libc::PT_NOTE).find_map(|header| {
            let (at, align) = (self.addresses(header), header.p_align.max(4) as usize);
            let holds = |range: &Range<usize>| range.start <= at.start && at.end <= range.end;
            if !self.constant.iter().any(holds) {
                return None;
            }
            // SAFETY: the notes lie in a read-only segment of the executable.
            let mut notes: &[u8] =
                unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(at.start), at.len()) };
            loop {
                let [name_len, len, kind]: [u32; 3] =
                    bytemuck::pod_read_unaligned(notes.get(..12)?);
                let name = 12..12 + name_len as usize;
                let start = name.end.next_multiple_of(align);
                let end = start + len as usize;
                if kind == NT_GNU_BUILD_ID && notes.get(name)? == b"GNU\0" {
                    return notes.get(start..end);
                }
                notes = notes.get(end.next_multiple_of(align)..)?;
            }
        })
    }
}
