//! The regions that this PE holds.
//!
//! Every operation looks its region up, because a PE outside a region's group has other data at the
//! same offset. Each thread remembers the regions that it used last, so that it seldom takes the
//! table's lock.

use crate::error::Refusal;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::RwLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use symheap::bridge::{Object, Team};

/// PEs that allocate together.
pub struct Group {
    pub team: Team,
    /// Ascending; `None` for all.
    pub pes: Option<Vec<usize>>,
}

#[derive(Clone, Copy)]
pub struct Region {
    pub start: usize,
    pub len: usize,
    pub group: &'static Group,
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
    pub fn around(address: usize) -> Option<Self> {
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
