//! From a symmetric address, a context and a PE number to a place in that PE's mapping.
//!
//! The inlined path only compares with the bounds in [`QUICK`]. Whatever it does not accept goes to
//! a called path, which explains a mistake or does the operation after all. The bounds are empty
//! outside `shmem_init` and `shmem_finalize`, under `SHMEM_DEBUG` and while the job is recorded, so none
//! of those costs a test.
//! They cover the largest segment of global variables, and none if the PEs' executables differ.

use std::ffi::c_int;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicUsize};
use std::{iter, ptr};

use symheap::bridge::{self, Peer, Place, Segment, Stream};

use crate::callers;
use crate::contexts::Ctx;
use crate::error::{Routine, fail};
use crate::state::library::{self, Library};
use crate::state::team_handle::TeamHandle;
use crate::state::{device, objects};

/// Written only by initialisation and finalisation, which the program orders with its other calls.
#[repr(C, align(64))]
struct Quick {
    heap: AtomicUsize,
    heap_len: AtomicUsize,
    globals: AtomicUsize,
    globals_len: AtomicUsize,
    globals_offset: AtomicUsize,
    peers: AtomicPtr<Peer>,
    n_pes: AtomicUsize,
}

static QUICK: Quick = Quick {
    heap: AtomicUsize::new(0),
    heap_len: AtomicUsize::new(0),
    globals: AtomicUsize::new(0),
    globals_len: AtomicUsize::new(0),
    globals_offset: AtomicUsize::new(0),
    peers: AtomicPtr::new(ptr::null_mut()),
    n_pes: AtomicUsize::new(0),
};

pub fn open(library: &Library) {
    let core = &library.core;
    QUICK.heap.store(core.heap.addresses.start, Relaxed);
    QUICK.peers.store(core.peers.as_ptr().cast_mut(), Relaxed);
    QUICK.n_pes.store(core.peers.len(), Relaxed);
    if bridge::name_callers(callers::find) || library.debug {
        return;
    }
    QUICK.heap_len.store(core.heap.addresses.len(), Relaxed);
    if let Some(globals) = core.globals.iter().max_by_key(|run| run.addresses.len())
        && !library.has_several_executables()
    {
        QUICK.globals.store(globals.addresses.start, Relaxed);
        QUICK.globals_offset.store(globals.offset, Relaxed);
        QUICK.globals_len.store(globals.addresses.len(), Relaxed);
    }
}

pub fn close() {
    QUICK.heap_len.store(0, Relaxed);
    QUICK.globals_len.store(0, Relaxed);
}

/// Memory that a routine names by a symmetric address.
#[derive(Clone, Copy)]
pub struct Span {
    address: usize,
    /// Not 0.
    len: usize,
    /// It is one atomically accessed value, so `address` must be a multiple of `len`.
    is_word: bool,
}

impl Span {
    #[inline(always)]
    pub fn word<T>(at: *const T) -> Self {
        Self {
            address: at.addr(),
            len: size_of::<T>(),
            is_word: true,
        }
    }

    #[inline(always)]
    pub fn bytes<T>(at: *const T, len: usize) -> Self {
        Self {
            address: at.addr(),
            len,
            is_word: false,
        }
    }

    pub fn len(self) -> usize {
        self.len
    }

    /// The offset in the mapping, if the inlined path can tell.
    #[inline(always)]
    pub fn quick_offset(self) -> Option<usize> {
        if self.is_word && !self.address.is_multiple_of(self.len) {
            std::hint::cold_path();
            return None;
        }
        // Segments are whole cache lines, so an aligned word that starts in one ends in it.
        let fits = |at: usize, limit: usize| at < limit && (self.is_word || self.len <= limit - at);
        // The heap is at offset 0.
        let at = self.address.wrapping_sub(QUICK.heap.load(Relaxed));
        if fits(at, QUICK.heap_len.load(Relaxed)) {
            return Some(at);
        }
        let at = self.address.wrapping_sub(QUICK.globals.load(Relaxed));
        fits(at, QUICK.globals_len.load(Relaxed)).then(|| at + QUICK.globals_offset.load(Relaxed))
    }

    /// The offset in the mapping. Ends the job if there is none.
    #[inline]
    pub fn offset(self, routine: Routine) -> usize {
        self.quick_offset()
            .unwrap_or_else(|| self.checked_offset(routine))
    }

    #[cold]
    fn checked_offset(self, routine: Routine) -> usize {
        let Self {
            address,
            len,
            is_word,
        } = self;
        callers::note(routine);
        let library = library::get(routine);
        let Some((segment, name)) = segment_of(library, address) else {
            if self.is_constant(routine) {
                fail!(
                    routine,
                    "address {address:#x} is in the program's read-only data"
                );
            }
            device::refuse(routine, address as *const u8);
            let (heap, globals) = (&library.core.heap.addresses, list(&library.core.globals));
            fail!(
                routine,
                "address {address:#x} is not symmetric: it is neither in the symmetric heap \
                 ({heap:#x?}) nor among the executable's global variables ({globals})"
            );
        };
        let Range { start, end } = segment.addresses;
        if len > end - address {
            fail!(
                routine,
                "{len} bytes at {address:#x} run past the end of the {name} at {end:#x}"
            );
        }
        if is_word && !address.is_multiple_of(len) {
            fail!(
                routine,
                "address {address:#x} is not aligned to {len} bytes"
            );
        }
        if library.debug && ptr::eq(segment, &library.core.heap) {
            objects::check_within_object(routine, address, len);
        }
        segment.offset + (address - start)
    }

    /// Whether this is part of a `const` variable. It is read locally, being the same on every PE
    /// that has it.
    pub fn is_constant(self, routine: Routine) -> bool {
        let holds = |range: &Range<usize>| {
            range.contains(&self.address) && self.len <= range.end - self.address
        };
        library::get(routine).core.constants.iter().any(holds)
    }

    /// As [`offset`](Self::offset), for a read. There is none for a constant.
    #[inline]
    fn source_offset(self, routine: Routine) -> Option<usize> {
        self.quick_offset()
            .or_else(|| (!self.is_constant(routine)).then(|| self.checked_offset(routine)))
    }

    /// The offset of a collective's buffer. There is none for private memory, which serves as well.
    #[inline]
    pub fn buffer_offset(self, routine: Routine, buffer: Buffer) -> Option<usize> {
        self.quick_offset()
            .or_else(|| self.checked_buffer_offset(routine, buffer))
    }

    #[cold]
    fn checked_buffer_offset(self, routine: Routine, buffer: Buffer) -> Option<usize> {
        let Self { address, len, .. } = self;
        if is_executable_or_heap(routine, address) {
            return match buffer {
                Buffer::Source => self.source_offset(routine),
                Buffer::Dest => Some(self.checked_offset(routine)),
            };
        }
        if address == 0 {
            let name = match buffer {
                Buffer::Source => "source",
                Buffer::Dest => "dest",
            };
            fail!(routine, "`{name}` is a null pointer");
        }
        device::refuse(routine, address as *const u8);
        if address.saturating_add(len) > isize::MAX as usize {
            fail!(
                routine,
                "{len} bytes at {address:#x} are more than memory can hold"
            );
        }
        None
    }

    /// Ends the job if this is one of the executable's variables, and `peer` runs another.
    fn check_exists_on(self, routine: Routine, peer: &Peer) {
        if !exists_on(library::get(routine), self.address, peer) {
            fail!(
                routine,
                "address {:#x} is a global variable, and PE {} runs another executable; only the \
                 heap is symmetric between the two",
                self.address,
                peer.world_pe()
            );
        }
    }
}

/// Which of a collective's buffers a span is.
#[derive(Clone, Copy)]
pub enum Buffer {
    Source,
    Dest,
}

fn segment_of(library: &Library, address: usize) -> Option<(&Segment, &'static str)> {
    let globals = library.core.globals.iter();
    iter::once((&library.core.heap, "symmetric heap"))
        .chain(globals.map(|run| (run, "global variables")))
        .find(|(segment, _)| segment.addresses.contains(&address))
}

fn is_executable_or_heap(routine: Routine, address: usize) -> bool {
    let library = library::get(routine);
    let mut constants = library.core.constants.iter();
    segment_of(library, address).is_some() || constants.any(|range| range.contains(&address))
}

/// Whether `peer` has its own copy of what lies at an address of the heap or the executable.
fn exists_on(library: &Library, address: usize, peer: &Peer) -> bool {
    library.core.heap.addresses.contains(&address) || library.shares_globals_with(peer)
}

/// The segments' addresses, for a message.
pub fn list(segments: &[Segment]) -> String {
    let each = |segment: &Segment| format!("{:#x?}", segment.addresses);
    segments.iter().map(each).collect::<Vec<_>>().join(", ")
}

/// The size of `count` elements.
#[inline(always)]
pub fn size_of_many<T>(routine: Routine, count: usize) -> usize {
    #[cold]
    fn too_many(routine: Routine, count: usize, size: usize) -> ! {
        fail!(
            routine,
            "{count} elements of {size} bytes are more than memory can hold"
        )
    }
    count
        .checked_mul(size_of::<T>())
        .unwrap_or_else(|| too_many(routine, count, size_of::<T>()))
}

/// The place of `span` on `pe`, if the inlined path can tell.
#[inline(always)]
pub unsafe fn quick_place(ctx: Ctx, span: Span, pe: c_int) -> Option<Place> {
    let offset = span.quick_offset()?;
    if ctx != Ctx::DEFAULT {
        // SAFETY: the crate's conditions.
        let (peer, stream) = unsafe { ctx.quick_route(pe) }?;
        return Some(peer.at(stream, offset));
    }
    let pe = pe as u32 as usize;
    // SAFETY: `peers` points to `n_pes` peers, which live for ever.
    let peer =
        (pe < QUICK.n_pes.load(Relaxed)).then(|| unsafe { &*QUICK.peers.load(Relaxed).add(pe) })?;
    Some(peer.at(Stream::DEFAULT, offset))
}

/// The place of `span` on `pe`. Ends the job if there is none.
#[inline(never)]
pub unsafe fn place(routine: Routine, ctx: Ctx, span: Span, pe: c_int) -> Place {
    // SAFETY: the crate's conditions.
    unsafe {
        quick_place(ctx, span, pe).unwrap_or_else(|| {
            let (peer, stream) = ctx.route(routine, pe);
            let offset = span.offset(routine);
            span.check_exists_on(routine, peer);
            peer.at(stream, offset)
        })
    }
}

/// As [`place`], for a read. There is none for a constant, which the caller reads here.
#[inline(never)]
pub unsafe fn source_place(routine: Routine, ctx: Ctx, span: Span, pe: c_int) -> Option<Place> {
    // SAFETY: the crate's conditions.
    unsafe {
        quick_place(ctx, span, pe).or_else(|| {
            let (peer, stream) = ctx.route(routine, pe);
            let offset = span.source_offset(routine);
            span.check_exists_on(routine, peer);
            Some(peer.at(stream, offset?))
        })
    }
}

/// The specification asks for both kinds of symmetric object, and so for the same executable.
pub fn pe_accessible(routine: Routine, pe: c_int) -> c_int {
    let library = library::started(routine);
    let peer = library.core.peers.get(pe as usize);
    peer.is_some_and(|peer| library.shares_globals_with(peer))
        .into()
}

pub fn accessible(routine: Routine, address: *const u8, pe: c_int) -> c_int {
    let (library, address) = (library::get(routine), address.addr());
    let peer = library.core.peers.get(pe as usize);
    let on_gpu = |peer| {
        device::find(routine, address as *const u8, 1, |object, _| {
            object.on(peer, 0)
        })
    };
    if let Some(found) = peer.and_then(on_gpu) {
        return found.is_some().into();
    }
    let exists = peer.is_some_and(|peer| exists_on(library, address, peer));
    (exists && is_executable_or_heap(routine, address)).into()
}

pub unsafe fn ptr(routine: Routine, dest: *const u8, pe: c_int) -> *mut u8 {
    // SAFETY: the handle is predefined.
    unsafe { team_ptr(routine, TeamHandle::WORLD, dest, pe) }
}

pub unsafe fn team_ptr(routine: Routine, team: TeamHandle, dest: *const u8, pe: c_int) -> *mut u8 {
    if team == TeamHandle::INVALID {
        return ptr::null_mut();
    }
    let library = library::get(routine);
    // SAFETY: the crate's conditions.
    let team = unsafe { team.get(routine) };
    let peer = team.peers.get(pe as usize);
    if let Some(found) = peer
        .filter(|_| device::is_open())
        .and_then(|peer| device::find(routine, dest, 1, |object, at| object.on(peer, at)?.as_ptr()))
    {
        return found.unwrap_or(ptr::null_mut());
    }
    let Some(peer) = peer.filter(|peer| exists_on(library, dest.addr(), peer)) else {
        return ptr::null_mut();
    };
    let found = match segment_of(library, dest.addr()) {
        // A PE's own variables are mapped twice, and it knows them by their first address.
        Some(_) if pe as usize == team.core.my_pe() => Some(dest.cast_mut()),
        Some((segment, _)) => {
            peer.address(segment.offset + (dest.addr() - segment.addresses.start))
        }
        None => Span::bytes(dest, 1)
            .is_constant(routine)
            .then_some(dest.cast_mut()),
    };
    found.unwrap_or(ptr::null_mut())
}
