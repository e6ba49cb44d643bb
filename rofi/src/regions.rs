//! The regions that this PE holds, and the check that an operation stays inside one.
//!
//! The check matters because a PE outside a region's group has other data at the same offset. Each
//! thread remembers the regions that it used last, so that it seldom takes the table's lock.

use crate::{Job, Refusal};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::RwLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use symheap::bridge::{Object, Place, Stream, Team};

/// PEs that allocate together.
pub struct Group {
    pub team: Team,
    /// Ascending; `None` for all.
    pes: Option<Vec<usize>>,
}

#[derive(Clone, Copy)]
struct Region {
    start: usize,
    len: usize,
    group: &'static Group,
}

/// By start.
static HELD: RwLock<BTreeMap<usize, (Region, Object)>> = RwLock::new(BTreeMap::new());
/// What a thread remembers is good until this changes. A program that uses a region while another
/// thread releases it is wrong anyway, so the program's own synchronisation orders it.
static RELEASES: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// Newest first, each with the value of `RELEASES` when it was looked up.
    static RECENT: [Cell<Option<(Region, u64)>>; 4] = const { [const { Cell::new(None) }; 4] };
}

impl Group {
    pub fn new(team: Team, pes: Option<Vec<usize>>) -> Self {
        Self { team, pes }
    }
}

impl Region {
    #[inline]
    fn contains(&self, address: usize) -> bool {
        address.wrapping_sub(self.start) < self.len
    }

    #[inline]
    fn around(address: usize) -> Option<Self> {
        let releases = RELEASES.load(Relaxed);
        let fits = |&(region, seen): &(Self, u64)| seen == releases && region.contains(address);
        RECENT.with(|recent| {
            if let Some((region, _)) = recent.iter().find_map(|cell| cell.get().filter(fits)) {
                return Some(region);
            }
            let held = HELD.read().unwrap();
            let (_, &(region, _)) = held.range(..=address).next_back()?;
            let found = Some((region, releases)).filter(fits)?;
            let mut newer = Some(found);
            recent.iter().for_each(|cell| newer = cell.replace(newer));
            Some(region)
        })
    }
}

pub fn hold(object: Object, len: usize, group: &'static Group) {
    let start = object.address().addr();
    HELD.write()
        .unwrap()
        .insert(start, (Region { start, len, group }, object));
}

pub fn release(start: usize) -> Result<(), Refusal> {
    let held = HELD.write().unwrap().remove(&start);
    RELEASES.fetch_add(1, Relaxed);
    let unknown = || format!("{start:#x} is not the start of a region that this PE holds").into();
    held.map(drop).ok_or_else(unknown)
}

impl Job {
    /// The heap offset of `len` bytes at this PE's `address`, if `pe` has them too.
    #[inline]
    pub fn offset(&self, address: usize, len: usize, pe: usize) -> Result<usize, Refusal> {
        let Some(region) = Region::around(address) else {
            return Err(format!(
                "{address:#x} lies in no region that this PE holds; use an address from rofi_alloc"
            )
            .into());
        };
        let room = region.start + region.len - address;
        if len > room {
            return Err(format!(
                "{len} bytes at {address:#x} pass the end of their region, which leaves {room}"
            )
            .into());
        }
        if let Some(pes) = &region.group.pes
            && pes.binary_search(&pe).is_err()
        {
            return Err(format!(
                "PE {pe} has no copy of {address:#x}, which was allocated on PEs {pes:?}"
            )
            .into());
        }
        Ok(address - self.core.heap.addresses.start)
    }

    #[inline]
    pub fn place(&self, address: usize, len: usize, pe: u32) -> Result<Place, Refusal> {
        let pe = self.rank(pe.into())?;
        Ok(self.core.peers[pe].at(Stream::DEFAULT, self.offset(address, len, pe)?))
    }
}
