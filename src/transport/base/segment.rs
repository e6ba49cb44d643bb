//! A segment: a range of offsets that every PE backs with one kind of memory.

use crate::heap::{Layout, Mapping, MemoryFile, Offset, Pool, Region};
use crate::job::Pe;
use crate::sys::valgrind;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

/// What a segment's memory is.
#[derive(Clone, Copy)]
pub(crate) enum MemoryKind {
    /// A mapped file, which the CPU loads from and stores to.
    Host,
}

/// Each rail of the fabric registers a segment once, and keeps every PE's key for it.
pub(crate) struct Segment {
    pub kind: MemoryKind,
    pub layout: Layout,
    /// This PE's part.
    pub mapping: &'static Mapping,
    /// What is behind this PE's part.
    file: MemoryFile,
    /// The allocator of the library's own blocks. Teams allocate the heap.
    pub pool: Pool,
    /// Each PE's part as this process sees it, by world rank; `None` on other hosts.
    mappings: Box<[Option<&'static Mapping>]>,
    under_valgrind: bool,
}

impl Segment {
    /// `mappings` has an entry for each PE, which is `Some` for this one and its neighbours.
    pub fn host(me: Pe, layout: Layout, file: MemoryFile, mappings: Vec<Option<Mapping>>) -> Self {
        let keep = |mapping: Option<Mapping>| Some(&*Box::leak(Box::new(mapping?)));
        let mappings: Box<[_]> = mappings.into_iter().map(keep).collect();
        let mapping = mappings[me.index()].expect("a PE maps its own memory");
        let segment = Self {
            under_valgrind: valgrind::is_running(),
            kind: MemoryKind::Host,
            pool: Pool::new(mapping.region(), layout.pool.clone()),
            file,
            mappings,
            layout,
            mapping,
        };
        let layout = &segment.layout;
        segment.mark(layout.heap.end..layout.pool.end, valgrind::mark_used);
        segment
    }

    /// Tells Valgrind that an object has these bytes of the heap, here and on the neighbours.
    #[inline]
    pub fn mark_used(&self, at: Offset, len: usize) {
        if self.under_valgrind {
            let Offset(entry) = self.layout.table_entry(at);
            self.mark(at.0..at.0 + len, valgrind::mark_used);
            self.mark(entry..entry + 8, valgrind::mark_used);
        }
    }

    /// Keeps Valgrind's leak check, which would fill their pages, out of these bytes of the heap.
    #[inline]
    pub fn mark_unused(&self, at: Offset, len: usize) {
        if self.under_valgrind {
            self.mark(at.0..at.0 + len, valgrind::mark_unused);
        }
    }

    #[cold]
    fn mark(&self, range: Range<usize>, request: fn(Range<usize>)) {
        for mapping in self.mappings.iter().flatten() {
            request(mapping.addresses(range.clone()));
        }
    }

    /// All of a PE's part, if this CPU can reach it.
    #[inline]
    pub fn of(&self, pe: Pe) -> Option<Region<'static>> {
        match self.kind {
            MemoryKind::Host => self.mappings[pe.index()].map(Mapping::region),
        }
    }

    /// Bytes of this PE's part.
    ///
    /// # Panics
    /// If they lie outside it.
    #[inline]
    pub fn local(&self, at: Offset, len: usize) -> Region<'static> {
        self.mapping.region().slice(at.0..at.0 + len)
    }

    /// Copies `len` bytes of this PE's part to a range that holds zeros. A long copy touches only
    /// the pages that hold anything else.
    pub fn copy_onto_zeros(&self, from: Offset, to: Offset, len: usize) {
        const SPARSE_FROM: usize = 1 << 20;
        const PAGE: usize = 4096;
        if len < SPARSE_FROM {
            return self.local(to, len).copy_from(self.local(from, len));
        }
        for data in self.file.data(from.0..from.0 + len) {
            for start in data.clone().step_by(PAGE) {
                let page = self.local(Offset(start), PAGE.min(data.end - start));
                if !is_zero(page) {
                    self.local(to + (start - from.0), page.len())
                        .copy_from(page);
                }
            }
        }
    }

    /// What the network may reach of this PE's part.
    #[inline]
    pub fn registered(&self) -> Region<'static> {
        self.local(Offset(0), self.layout.registered_len())
    }
}

/// The region starts on a word.
fn is_zero(region: Region) -> bool {
    let whole = region.len() / 8 * 8;
    let (words, mut rest) = (region.slice(0..whole).words(), [0u8; 8]);
    Region::from(&mut rest[..region.len() - whole]).copy_from(region.slice(whole..region.len()));
    rest == [0; 8] && words.iter().all(|word| word.load(Relaxed) == 0)
}
