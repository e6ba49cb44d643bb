//! A segment: a range of offsets that every PE backs with one kind of memory.

use crate::heap::{Layout, Mapping, Offset, Pool, Region};
use crate::job::Pe;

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
    /// The allocator of the library's own blocks. Teams allocate the heap.
    pub pool: Pool,
    /// Each PE's part as this process sees it, by world rank; `None` on other hosts.
    bases: Box<[Option<Region<'static>>]>,
}

impl Segment {
    /// `mappings` has an entry for each PE, which is `Some` for this one and its neighbours.
    pub fn host(me: Pe, layout: Layout, mappings: Vec<Option<Mapping>>) -> Self {
        let keep = |mapping: Option<Mapping>| Some(&*Box::leak(Box::new(mapping?)));
        let mappings: Vec<_> = mappings.into_iter().map(keep).collect();
        let mapping = mappings[me.index()].expect("a PE maps its own memory");
        Self {
            kind: MemoryKind::Host,
            pool: Pool::new(mapping.region(), layout.pool.clone()),
            bases: (mappings.iter().map(|mapping| mapping.map(Mapping::region))).collect(),
            layout,
            mapping,
        }
    }

    /// All of a PE's part, if this CPU can reach it.
    #[inline]
    pub fn of(&self, pe: Pe) -> Option<Region<'static>> {
        match self.kind {
            MemoryKind::Host => self.bases[pe.index()],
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

    /// What the network may reach of this PE's part.
    #[inline]
    pub fn registered(&self) -> Region<'static> {
        self.local(Offset(0), self.layout.registered_len())
    }
}
