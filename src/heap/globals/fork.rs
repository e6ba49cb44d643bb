//! Gives a forked child its own copy of the program's variables.
//!
//! They are in a shared mapping, which `fork` does not copy. So the parent copies them to private
//! memory just before it forks, and the child moves that copy into their place. `system` and
//! `posix_spawn` need none of this: their child writes nothing before it executes.

use std::cell::Cell;
use std::ffi::c_void;
use std::ops::Range;
use std::sync::{Once, OnceLock};
use std::{process, ptr};

use crate::heap::file::MemoryFile;
use crate::sys::process::exit_now;

struct Shared {
    /// The process whose variables are shared. Its descendants' are private.
    process: u32,
    file: MemoryFile,
    /// Each run of pages, and its offset in the file.
    parts: Vec<(Range<usize>, usize)>,
}

static SHARED: OnceLock<Shared> = OnceLock::new();

thread_local! {
    /// The private copy of all parts, end to end, while this thread forks.
    static COPY: Cell<*mut c_void> = const { Cell::new(ptr::null_mut()) };
}

/// Registers the fork handlers. The first ones registered run closest to the fork on both sides, so
/// calling this before the program can register any lets its handlers use its variables.
pub(crate) fn watch_forks() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        // SAFETY: the handlers stay loaded for the life of the process.
        unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
    });
}

pub(super) fn keep_private(file: MemoryFile, parts: Vec<(Range<usize>, usize)>) {
    SHARED.get_or_init(|| Shared {
        process: process::id(),
        file,
        parts,
    });
    watch_forks();
}

impl Shared {
    fn len(&self) -> usize {
        self.parts.iter().map(|part| part.0.len()).sum()
    }
}

extern "C" fn before() {
    let Some(shared) = SHARED
        .get()
        .filter(|shared| shared.process == process::id())
    else {
        return;
    };
    let protection = libc::PROT_READ | libc::PROT_WRITE;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: this makes a new mapping and touches no other.
    let copy = unsafe { libc::mmap(ptr::null_mut(), shared.len(), protection, flags, -1, 0) };
    COPY.set(copy);
    if copy == libc::MAP_FAILED {
        return;
    }
    let mut part_copy = copy;
    for (pages, offset) in &shared.parts {
        for data in shared.file.data(*offset..offset + pages.len()) {
            for at in (data.start - offset..data.end - offset).step_by(size_of::<u64>()) {
                let from = ptr::with_exposed_provenance::<u64>(pages.start + at);
                // SAFETY: `at` is an aligned offset within both the part and its copy.
                unsafe {
                    part_copy
                        .byte_add(at)
                        .cast::<u64>()
                        .write(from.read_volatile())
                };
            }
        }
        part_copy = part_copy.wrapping_byte_add(pages.len());
    }
}

extern "C" fn in_parent() {
    let copy = COPY.replace(ptr::null_mut());
    if let Some(shared) = SHARED
        .get()
        .filter(|_| !copy.is_null() && copy != libc::MAP_FAILED)
    {
        // SAFETY: `before` made this mapping, and only the child needs it.
        unsafe { libc::munmap(copy, shared.len()) };
    }
}

extern "C" fn in_child() {
    let mut copy = COPY.replace(ptr::null_mut());
    let Some(shared) = SHARED.get().filter(|_| !copy.is_null()) else {
        return;
    };
    for (pages, _) in &shared.parts {
        let (len, flags) = (pages.len(), libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED);
        // SAFETY: the copy holds what these pages held at the fork, and the child has one thread.
        let install = || unsafe { libc::mremap(copy, len, len, flags, pages.start) };
        if copy == libc::MAP_FAILED || install() == libc::MAP_FAILED {
            let message = b"symheap: no memory for a forked child's copy of the global variables\n";
            // SAFETY: the message is valid.
            unsafe { libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len()) };
            // Going on would write to the parent's variables.
            exit_now(1);
        }
        copy = copy.wrapping_byte_add(len);
    }
}
