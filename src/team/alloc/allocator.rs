//! This PE's free ranges, and the dropped objects whose ranges are not yet free.
//!
//! A range may be reused once every member has dropped its object and completed its operations on
//! it. Nobody is told of a drop. There are two ways to find out:
//!
//! - **For free, when the team allocates again.** Members compare the sums of the ids that they
//!   still hold. If those agree, whatever one has dropped, all have.
//! - **By asking, at any time.** An object's entry in the allocation [table] holds its id for as
//!   long as a PE has it or operations on it. So a [`sweep`] reads the members' words, and needs nothing of
//!   their programs. It runs when dropped objects pile up, and before the heap is called full.

use crate::heap::table::{self, Entry};
use crate::heap::{FreeRanges, Offset};
use crate::team::Team;
use crate::transport::{self, Completion, Ctx, Peer};
use spin::mutex::{SpinMutex, SpinMutexGuard};
use spin::relax::Yield;
use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};

/// How much may be dropped before a sweep, in objects and bytes.
const SWEEP_FROM: [usize; 2] = [64, 4 << 20];

/// A drop of this many bytes has the next barrier give its pages back, in case the program has a
/// use for the memory and allocates nothing more.
const GIVE_BACK_FROM: usize = 64 << 20;
static GIVE_BACK: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy)]
struct Dropped {
    /// The count of drops on this PE before this one.
    serial: u64,
    offset: Offset,
    len: usize,
    id: u64,
}

/// One team's objects on this PE. It exists while there are any.
struct TeamObjects {
    members: Arc<[&'static Peer]>,
    /// The number of objects that this PE holds, and the wrapping sum of their ids.
    held: (usize, u64),
    /// Oldest first.
    dropped: VecDeque<Dropped>,
}

pub(super) struct Allocator {
    pub free: FreeRanges,
    /// The teams whose members are all searching for a range, and may hold a claim here.
    pub searching: Vec<u64>,
    accounts: BTreeMap<u64, TeamObjects>,
    drops: u64,
    holds: u64,
    /// All accounts' dropped objects, and their bytes.
    pending: [usize; 2],
    /// The next sweep is due when `pending` reaches either.
    sweep_at: [usize; 2],
    peak: usize,
}

pub(super) fn lock() -> SpinMutexGuard<'static, Allocator, Yield> {
    static ALLOCATOR: LazyLock<SpinMutex<Allocator, Yield>> = LazyLock::new(|| {
        SpinMutex::new(Allocator {
            free: FreeRanges::new(transport::get().topology.segment.layout.heap.clone()),
            searching: Vec::new(),
            accounts: BTreeMap::new(),
            drops: 0,
            holds: 0,
            pending: [0; 2],
            sweep_at: SWEEP_FROM,
            peak: 0,
        })
    });
    ALLOCATOR.lock()
}

fn word(object: Offset) -> Entry<'static> {
    let segment = &transport::get().topology.segment;
    Entry(&segment.local(segment.layout.table_entry(object), 8).words()[0])
}

/// Shows an id, or none for 0, at a range that this PE has claimed.
pub(super) fn show(object: Offset, id: u64) {
    word(object).show(id);
}

/// The id of a team's `serial`th object: never 0, and spread so that sums of ids do not collide.
pub(super) fn object_id(team: u64, serial: u64) -> u64 {
    let mix = |mut x: u64| {
        x = (x ^ x >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        x ^ x >> 31
    };
    mix(mix(team.wrapping_add(1)).wrapping_add(serial)).max(1)
}

pub(super) fn drop_object(team: &Team, offset: Offset, len: usize, id: u64) {
    transport::get().clear_when_quiet(word(offset), id);
    let allocator = &mut *lock();
    let account = allocator
        .accounts
        .get_mut(&team.id())
        .expect("a held object has an account");
    account.held = (account.held.0 - 1, account.held.1.wrapping_sub(id));
    account.dropped.push_back(Dropped {
        serial: allocator.drops,
        offset,
        len,
        id,
    });
    allocator.drops += 1;
    allocator.pending = [allocator.pending[0] + 1, allocator.pending[1] + len];
    if allocator.pending[1] >= GIVE_BACK_FROM.max(allocator.sweep_at[1]) {
        GIVE_BACK.store(true, Relaxed);
    }
}

/// Frees the pages of large dropped objects. A barrier calls it at its end.
#[inline]
pub(in crate::team) fn give_back_dropped(team: &Team) {
    if GIVE_BACK.load(Relaxed) {
        GIVE_BACK.store(false, Relaxed);
        sweep(team);
    }
}

impl Allocator {
    pub fn hold(&mut self, team: &Team, id: u64) {
        let open = || TeamObjects {
            members: team.0.peers.clone(),
            held: (0, 0),
            dropped: VecDeque::new(),
        };
        let account = self.accounts.entry(team.id()).or_insert_with(open);
        account.held = (account.held.0 + 1, account.held.1.wrapping_add(id));
        self.holds += 1;
        self.update_peak();
    }

    pub fn update_peak(&mut self) {
        self.peak = self.peak.max(
            transport::get().topology.segment.layout.heap.len()
                - self.free.total()
                - self.pending[1],
        );
    }

    /// The sum of the team's ids that this PE holds, and a mark for [`Self::free_dropped_before`].
    pub fn holdings(&self, team: &Team) -> (u64, u64) {
        (
            self.accounts
                .get(&team.id())
                .map_or(0, |account| account.held.1),
            self.drops,
        )
    }

    /// For when every member held the same objects at its mark, and has been quiet since.
    pub fn free_dropped_before(&mut self, team: &Team, mark: u64) {
        self.free_dropped(team.id(), |dropped| dropped.serial < mark);
    }

    fn free_dropped(&mut self, team: u64, mut is_dead: impl FnMut(&Dropped) -> bool) {
        let Some(account) = self.accounts.get_mut(&team) else {
            return;
        };
        account.dropped.retain(|dropped| {
            let dead = is_dead(dropped);
            if dead {
                self.pending = [self.pending[0] - 1, self.pending[1] - dropped.len];
                // SAFETY: no member has the object or an operation on it.
                unsafe { release(&mut self.free, dropped.offset, dropped.len) };
            }
            !dead
        });
        if account.held.0 == 0 && account.dropped.is_empty() {
            self.accounts.remove(&team);
        }
        self.sweep_at =
            [0, 1].map(|i| self.sweep_at[i].min(SWEEP_FROM[i].max(2 * self.pending[i])));
    }

    /// Changes whenever an object is allocated or dropped.
    pub fn activity(&self) -> u64 {
        self.holds + self.drops
    }

    pub fn is_sweep_due(&self) -> bool {
        self.pending[0] >= self.sweep_at[0] || self.pending[1] >= self.sweep_at[1]
    }

    /// Whether there would be `len` free bytes if all that this PE has dropped were free.
    pub fn could_fit(&self, len: usize) -> bool {
        self.free.total() + self.pending_bytes() >= len
    }

    /// The bytes that this PE has dropped and cannot reuse yet.
    pub fn pending_bytes(&self) -> usize {
        self.pending[1]
    }
}

/// Frees a range, and its pages if it is large.
///
/// # Safety
/// No PE will reach the range again before it is next allocated.
pub(super) unsafe fn release(free: &mut FreeRanges, offset: Offset, len: usize) {
    // SAFETY: the caller vouches for the range.
    unsafe { transport::get().topology.segment.mapping.punch(offset, len) };
    free.release_for_reuse(offset.0..offset.0 + len);
}

/// Frees the dropped objects that no member holds. Returns whether one of another team than
/// `team` is left: its holder may be just about to drop it, while `team`'s are in its collective.
pub(super) fn sweep(team: &Team) -> bool {
    /// The most words that are being read at once.
    const AT_ONCE: usize = 4096;
    let copy = |(&id, account): (&u64, &TeamObjects)| {
        (
            id,
            account.members.clone(),
            Vec::from(account.dropped.clone()),
        )
    };
    let accounts: Vec<_> = lock()
        .accounts
        .iter()
        .filter(|(_, account)| !account.dropped.is_empty())
        .map(copy)
        .collect();
    let (layout, mut held_outside) = (&transport::get().topology.segment.layout, false);
    for (id, members, mut dead) in accounts {
        let dropped = dead.len();
        for members in members.chunks(AT_ONCE.div_ceil(dead.len())) {
            let (mut words, done) = (
                vec![0u64; dead.len() * members.len()],
                Completion::default(),
            );
            let places = dead
                .iter()
                .flat_map(|object| members.iter().map(move |peer| (peer, object.offset)));
            for ((peer, object), word) in places.zip(&mut words) {
                // SAFETY: the word lies in the member's table, and `words` outlives the wait.
                unsafe {
                    peer.get_nb(
                        Ctx::DEFAULT,
                        layout.table_entry(object),
                        (&raw mut *word).cast(),
                        8,
                        Some(&done),
                    )
                };
            }
            done.wait("the members' word on dropped objects");
            let mut answers = words.chunks(members.len());
            dead.retain(|object| {
                answers
                    .next()
                    .is_some_and(|words| table::is_released(words, object.id))
            });
        }
        held_outside |= id != team.id() && dead.len() < dropped;
        lock().free_dropped(id, |object| {
            dead.binary_search_by_key(&object.serial, |dead| dead.serial)
                .is_ok()
        });
    }
    let mut allocator = lock();
    allocator.sweep_at = [0, 1].map(|i| SWEEP_FROM[i].max(2 * allocator.pending[i]));
    held_outside
}

/// The most that this PE's objects have taken up at once.
pub(crate) fn heap_peak() -> usize {
    lock().peak
}

/// The state of one PE's symmetric heap, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct HeapStats {
    /// The size of the heap.
    pub size: usize,
    /// What objects take up, each rounded up to 64 bytes. It includes those that this PE has
    /// dropped and another member still holds.
    pub used: usize,
    /// The rest.
    pub free: usize,
    /// The largest free range.
    pub largest_free: usize,
}

impl Team {
    /// The state of this PE's heap, which all its teams share. Not collective, but it may read
    /// from other PEs.
    ///
    /// An object counts as free here once every member has dropped it and then met in a barrier.
    pub fn heap_stats(&self) -> HeapStats {
        sweep(self);
        let (size, mut allocator) = (transport::get().topology.segment.layout.heap.len(), lock());
        let free = allocator.free.total();
        HeapStats {
            size,
            used: size - free,
            free,
            largest_free: allocator.free.longest(),
        }
    }
}
