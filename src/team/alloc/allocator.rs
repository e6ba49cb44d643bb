//! This PE's free ranges, and the dropped objects whose ranges are not yet free.
//!
//! A range may be reused once every member has dropped its object and completed its operations on
//! it. Nobody is told of a drop. C frees in a barrier; otherwise there are two ways to find out:
//!
//! - **For free, when the team allocates again.** Members compare the sums of the ids that they
//!   still hold. If those agree, whatever one has dropped, all have.
//! - **By asking, at any time.** An object's entry in the allocation [table] holds its id for as
//!   long as a PE has it or operations on it. So a [`sweep`] reads the members' words, and needs nothing of
//!   their programs. It runs when dropped objects pile up, and before the heap is called full.
//!
//! **Cost.** A slow member may hold any number of objects that this PE has dropped. So a routine
//! sweep asks about the new drops, and only a bounded share of the older ones, in turn.

use super::arena::Arena;
use super::spare::SparePages;
use crate::heap::table::{self, Entry};
use crate::heap::{FreeRanges, Offset};
use crate::lock::{Guard, Lock};
use crate::team::Team;
use crate::transport::{self, Completion, Ctx, Peer};
use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

/// How much may be dropped before a sweep, in objects and bytes.
const SWEEP_FROM: [usize; 2] = [64, 4 << 20];

/// A drop of this many bytes has the next barrier give its pages back, in case the program has a
/// use for the memory and allocates nothing more.
const GIVE_BACK_FROM: usize = 64 << 20;
static GIVE_BACK: AtomicBool = AtomicBool::new(false);

/// How many older objects a routine sweep asks about again, beside one for each new drop.
const ASK_AGAIN: usize = 64;

/// Which dropped objects a [`sweep`] asks about.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sweep {
    Routine,
    Full,
}

/// A team's id, and the count of drops on this PE before the object's.
type Key = (u64, u64);

#[derive(Clone, Copy)]
struct Dropped {
    offset: Offset,
    len: usize,
    id: u64,
}

/// One team's objects on this PE.
struct TeamObjects {
    members: Arc<[&'static Peer]>,
    /// The number of objects that this PE holds, and the wrapping sum of their ids.
    held: (usize, u64),
    /// The dropped objects that no sweep has asked about, oldest first.
    new_drops: VecDeque<(Key, Dropped)>,
    /// Whether the team is in [`Allocator::to_sweep`].
    is_listed: bool,
}

/// The members of a team, and objects to ask them about.
type Query = (Arc<[&'static Peer]>, Vec<(Key, Dropped)>);

pub(super) struct Allocator {
    arena: Arena,
    pub free: FreeRanges,
    pub spare: SparePages,
    /// The teams whose members are all searching for a range, and may hold a claim here.
    pub searching: Vec<u64>,
    /// A team is here while it has held or dropped objects, or is in `to_sweep`.
    teams: BTreeMap<u64, TeamObjects>,
    /// The teams that have dropped an object since the last sweep.
    to_sweep: Vec<u64>,
    /// The dropped objects that a sweep has asked about, or is asking about.
    old_drops: BTreeMap<Key, Dropped>,
    /// Where the next routine sweep goes on in `old_drops`.
    cursor: Key,
    drops: u64,
    holds: u64,
    /// The number of dropped objects, and their bytes.
    pending: [usize; 2],
    /// The next sweep is due when `pending` reaches either.
    sweep_at: [usize; 2],
    peak: usize,
}

pub(super) fn lock(arena: Arena) -> Guard<'static, Allocator> {
    static ALLOCATORS: [OnceLock<Lock<Allocator>>; 3] = [const { OnceLock::new() }; 3];
    let allocator = ALLOCATORS[arena as usize].get_or_init(|| {
        Lock::new(Allocator {
            arena,
            free: FreeRanges::new(0..arena.len()),
            spare: SparePages::default(),
            searching: Vec::new(),
            teams: BTreeMap::new(),
            to_sweep: Vec::new(),
            old_drops: BTreeMap::new(),
            cursor: (0, 0),
            drops: 0,
            holds: 0,
            pending: [0; 2],
            sweep_at: SWEEP_FROM,
            peak: 0,
        })
    });
    allocator.lock()
}

fn word(arena: Arena, object: Offset) -> Entry<'static> {
    let segment = &transport::get().topology.segment;
    Entry(&segment.local(arena.table_entry(object), 8).words()[0])
}

/// Shows an id, or none for 0, at a range that this PE has claimed.
pub(super) fn show(arena: Arena, object: Offset, id: u64) {
    word(arena, object).show(id);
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

pub(super) fn drop_object(arena: Arena, team: &Team, offset: Offset, len: usize, id: u64) {
    transport::get().clear_when_quiet(word(arena, offset), id);
    let allocator = &mut *lock(arena);
    let objects = allocator
        .teams
        .get_mut(&team.id())
        .expect("a held object has its team here");
    objects.held = (objects.held.0 - 1, objects.held.1.wrapping_sub(id));
    let key = (team.id(), allocator.drops);
    (objects.new_drops).push_back((key, Dropped { offset, len, id }));
    if !std::mem::replace(&mut objects.is_listed, true) {
        allocator.to_sweep.push(team.id());
    }
    allocator.drops += 1;
    allocator.pending = [allocator.pending[0] + 1, allocator.pending[1] + len];
    if allocator.pending[1] >= GIVE_BACK_FROM.max(allocator.sweep_at[1]) && arena == Arena::Heap {
        GIVE_BACK.store(true, Relaxed);
    }
}

/// Frees the pages of large dropped objects. A barrier calls it at its end.
#[inline]
pub(in crate::team) fn give_back_dropped(team: &Team) {
    if GIVE_BACK.load(Relaxed) {
        GIVE_BACK.store(false, Relaxed);
        sweep(Arena::Heap, team, Sweep::Routine);
    }
}

impl Allocator {
    pub fn hold(&mut self, team: &Team, id: u64) {
        let open = || TeamObjects {
            members: team.0.peers.clone(),
            held: (0, 0),
            new_drops: VecDeque::new(),
            is_listed: false,
        };
        let objects = self.teams.entry(team.id()).or_insert_with(open);
        objects.held = (objects.held.0 + 1, objects.held.1.wrapping_add(id));
        self.holds += 1;
        self.update_peak();
    }

    pub fn update_peak(&mut self) {
        self.peak = self
            .peak
            .max(self.arena.len() - self.free.total() - self.pending[1]);
    }

    /// The sum of the team's ids that this PE holds, and a mark for [`Self::free_dropped_before`].
    pub fn holdings(&self, team: &Team) -> (u64, u64) {
        let objects = self.teams.get(&team.id());
        let sum = objects.map_or(0, |objects| objects.held.1);
        // Members that ask for different sizes may be in different arenas, whose sums must differ.
        (sum.wrapping_add(self.arena as u64), self.drops)
    }

    /// Frees what the team had dropped at `mark`. Every member must have held the same objects at
    /// its mark, and have been quiet since.
    pub fn free_dropped_before(&mut self, team: &Team, mark: u64) {
        let keys = (team.id(), 0)..(team.id(), mark);
        if !self.old_drops.is_empty() {
            while let Some((&key, _)) = self.old_drops.range(keys.clone()).next() {
                self.free_old(key);
            }
        }
        while let Some(objects) = self.teams.get_mut(&team.id())
            && let Some((_, dropped)) = objects.new_drops.pop_front_if(|(key, _)| *key < keys.end)
        {
            self.release(dropped);
        }
        self.sweep_at =
            [0, 1].map(|i| self.sweep_at[i].min(SWEEP_FROM[i].max(2 * self.pending[i])));
    }

    /// Frees an object that this PE has just dropped, and that no member will reach again.
    #[cfg(feature = "bridge")]
    pub fn free_last_drop(&mut self, team: u64, id: u64) {
        let drops = self.teams.get_mut(&team).map(|team| &mut team.new_drops);
        // Another thread's sweep may have taken it over.
        if let Some((_, dropped)) = drops.and_then(|all| all.pop_back_if(|last| last.1.id == id)) {
            self.release(dropped);
        }
    }

    /// Frees an object that no member holds, unless another thread has just done so.
    fn free_old(&mut self, key: Key) {
        if let Some(dropped) = self.old_drops.remove(&key) {
            self.release(dropped);
            self.forget_if_unused(key.0);
        }
    }

    fn forget_if_unused(&mut self, team: u64) {
        let objects = &self.teams[&team];
        let mut old_drops = self.old_drops.range((team, 0)..=(team, u64::MAX));
        if objects.held.0 == 0 && !objects.is_listed && old_drops.next().is_none() {
            self.teams.remove(&team);
        }
    }

    /// Picks the objects of a sweep, after which no drop counts as new.
    fn start_sweep(&mut self, extent: Sweep) -> Vec<Query> {
        let again = match extent {
            Sweep::Routine => ASK_AGAIN + (self.pending[0] - self.old_drops.len()),
            Sweep::Full => usize::MAX,
        };
        let in_turn =
            (self.old_drops.range(self.cursor..)).chain(self.old_drops.range(..self.cursor));
        let mut picked: Vec<_> = in_turn.take(again).map(|(&key, &old)| (key, old)).collect();
        if let Some(&((team, serial), _)) = picked.last() {
            self.cursor = (team, serial + 1);
        }
        for team in std::mem::take(&mut self.to_sweep) {
            let objects = self.teams.get_mut(&team).expect("a listed team stays");
            objects.is_listed = false;
            picked.extend(&objects.new_drops);
            self.old_drops.extend(objects.new_drops.drain(..));
            self.forget_if_unused(team);
        }
        picked.sort_by_key(|&(key, _)| key);
        let query = |objects: &[(Key, Dropped)]| {
            let ((team, _), _) = objects[0];
            (self.teams[&team].members.clone(), objects.to_vec())
        };
        let same_team = |(a, _): &(Key, _), (b, _): &(Key, _)| a.0 == b.0;
        picked.chunk_by(same_team).map(query).collect()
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

    /// Frees an object's range, once every member has dropped it.
    fn release(&mut self, Dropped { offset, len, .. }: Dropped) {
        let range = offset.0..offset.0 + len;
        self.pending = [self.pending[0] - 1, self.pending[1] - len];
        if let Some(segment) = self.arena.host_segment() {
            // SAFETY: this PE has dropped the object, and the range is not yet free for another.
            unsafe { (self.spare).take(range.clone(), &mut self.free, segment.mapping) };
            segment.mark_unused(offset, len);
        }
        self.free.release_for_reuse(range);
    }
}

/// Leaves in `objects` those that none of `members` holds.
fn keep_released(arena: Arena, members: &[&Peer], objects: &mut Vec<(Key, Dropped)>) {
    /// The most words that are being read at once.
    const AT_ONCE: usize = 4096;
    for members in members.chunks(AT_ONCE.div_ceil(objects.len())) {
        let mut words = vec![0u64; objects.len() * members.len()];
        // It comes second, so that a panic drops it before the words.
        let done = Completion::default();
        let places = objects
            .iter()
            .flat_map(|(_, object)| members.iter().map(move |peer| (peer, object.offset)));
        for ((peer, object), word) in places.zip(&mut words) {
            let (entry, word) = (arena.table_entry(object), std::slice::from_mut(word).into());
            // SAFETY: the entry lies in the member's table, and `words` outlives the wait.
            unsafe { peer.get_nb(Ctx::DEFAULT, entry, word, Some(&done)) };
        }
        done.wait("the members' allocation tables");
        let mut answers = words.chunks(members.len());
        objects.retain(|(_, object)| {
            (answers.next()).is_some_and(|words| table::is_released(words, object.id))
        });
    }
}

/// Frees dropped objects that no member holds. Returns whether one of another team than `team` is
/// still held: its holder may be just about to drop it, while `team`'s are in its collective.
pub(super) fn sweep(arena: Arena, team: &Team, extent: Sweep) -> bool {
    let queries = lock(arena).start_sweep(extent);
    let mut held_outside = false;
    for (members, mut objects) in queries {
        let (asked, ((owner, _), _)) = (objects.len(), objects[0]);
        keep_released(arena, &members, &mut objects);
        held_outside |= owner != team.id() && objects.len() < asked;
        let mut allocator = lock(arena);
        objects.iter().for_each(|&(key, _)| allocator.free_old(key));
    }
    let mut allocator = lock(arena);
    allocator.sweep_at = [0, 1].map(|i| SWEEP_FROM[i].max(2 * allocator.pending[i]));
    held_outside
}

/// The most that this PE's objects have taken up at once.
pub(crate) fn heap_peak() -> usize {
    lock(Arena::Heap).peak
}

/// Whether this PE has dropped an object of the heap that is not known to be free.
#[cfg(feature = "bridge")]
pub(crate) fn has_pending_drops() -> bool {
    lock(Arena::Heap).pending_bytes() > 0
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
        sweep(Arena::Heap, self, Sweep::Full);
        let (size, mut allocator) = (Arena::Heap.len(), lock(Arena::Heap));
        let free = allocator.free.total();
        HeapStats {
            size,
            used: size - free,
            free,
            largest_free: allocator.free.longest(),
        }
    }
}
