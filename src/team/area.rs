//! The sync area: the shared words that each member keeps for a team, and their reuse.
//!
//! Areas come from the private pool, so teams take nothing from the symmetric heap. A neighbour may
//! still be reading an area after its owner has dropped the team. So an area starts with a token,
//! new for each team, for as long as the owner has the team. It is freed when none of the
//! neighbours' areas shows its token any more.

use super::call::OriginWords;
use super::kept_windows::KeptWindows;
use super::slots::{self, Signature, SyncSlots};
use crate::Result;
use crate::heap::{self, Offset};
use crate::job::Pe;
use crate::transport::wait::{self, On, Wait};
use crate::transport::{self, Completion, Ctx, Doorbell, Peer, Topology};
use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

// Others seldom read what comes before the slots, so it stays in its owner's cache.
const TOKEN: usize = 0;
/// The first word of the signature that the owner last entered: its epoch, detail and kind.
const ENTERED: usize = 1;
/// In the leader's area, the host's doorbell. It has its cache lines to itself.
const DOORBELL: usize = 16;
/// Where the call of each parity was made.
const ORIGINS: usize = 32;
/// Where in its pool the owner has the windows of its last two collectives that had any.
const WINDOWS: usize = ORIGINS + 2 * size_of::<OriginWords>() / 8;
/// The owner's record of its last exchange with [partners](super::partners).
const EXCHANGE: usize = WINDOWS + 16;
const SLOTS: usize = EXCHANGE + 32;
const WORDS: usize = (SLOTS + slots::WORDS).next_multiple_of(16);

type Area = &'static [AtomicU64];
/// This PE's area of a dropped team and its kept windows, and the neighbours' areas with their tokens.
type Retired = (
    (Option<heap::Block>, Option<KeptWindows>),
    Box<[(Area, u64)]>,
);

/// Where a member's area is, and its token.
pub(super) type Address = (Offset, u64);

static RETIRED: Mutex<VecDeque<Retired>> = Mutex::new(VecDeque::new());

fn area(peer: &Peer, at: Offset) -> Option<Area> {
    Some(peer.region(at, 8 * WORDS)?.words())
}

/// The world's area needs no exchange: it ends the inbox's region, which starts as zeros. The
/// world is never dropped, so it needs no token.
pub(super) fn of_world(topology: &Topology) -> Address {
    (Offset(topology.segment.layout.inbox.end - 8 * WORDS), 0)
}

/// An area that is ready for a new team. `token` is not 0, and this PE has not used it before.
pub(super) fn prepare(topology: &'static Topology, token: u64) -> Result<heap::Block> {
    /// More than one, so that the backlog shrinks.
    const CHECKS: usize = 4;
    let mut retired = RETIRED.lock().unwrap();
    for _ in 0..CHECKS.min(retired.len()) {
        let (own, neighbours) = retired.pop_front().expect("there are that many");
        // Pairs with Release in `drop`. An area that has been reused can at worst delay this.
        if neighbours
            .iter()
            .any(|(area, token)| area[TOKEN].load(Acquire) == *token)
        {
            retired.push_back((own, neighbours));
        }
    }
    let at = topology.segment.pool.take(8 * WORDS)?;
    let words = at.region().words();
    words[ENTERED].store(0, Relaxed);
    (words[EXCHANGE..SLOTS].iter()).for_each(|word| word.store(0, Relaxed));
    // Release passes on that this PE is done with the team that had the area before.
    words[TOKEN].store(token, Release);
    SyncSlots(&words[SLOTS..][..slots::WORDS]).clear();
    Ok(at)
}

/// How far a member has come in the team's calls.
pub(super) struct Standing {
    /// The first word of the signature of its last round, and where that was called.
    pub round: (u64, OriginWords),
    pub exchange: [u64; SLOTS - EXCHANGE],
}

pub(super) struct SyncAreas {
    /// Every member's, by rank.
    addresses: Box<[Address]>,
    own: (Option<heap::Block>, Area),
    /// Those of the members on this host, in order.
    neighbours: Box<[(Area, u64)]>,
    pub slots: Box<[SyncSlots<'static>]>,
    pub doorbell: Doorbell,
    kept: OnceLock<KeptWindows>,
}

impl SyncAreas {
    pub fn new(
        peers: &[&Peer],
        me: usize,
        addresses: Box<[Address]>,
        pooled: Option<heap::Block>,
    ) -> Self {
        let same_host = |(peer, &(at, token)): (&&Peer, &Address)| Some((area(peer, at)?, token));
        let neighbours: Box<[_]> = peers.iter().zip(&addresses).filter_map(same_host).collect();
        let (at, _) = addresses[me];
        let own = (
            pooled,
            area(peers[me], at).expect("a PE maps its own memory"),
        );
        let slots = neighbours
            .iter()
            .map(|(area, _)| SyncSlots(&area[SLOTS..][..slots::WORDS]))
            .collect();
        Self {
            addresses,
            own,
            doorbell: Doorbell::at(neighbours[0].0[DOORBELL..].into()),
            neighbours,
            slots,
            kept: OnceLock::new(),
        }
    }

    #[inline]
    pub fn enter(&self, signature: &Signature) {
        self.own.1[ENTERED].store(signature[0], Relaxed);
    }

    /// The first word of the signature that this PE last entered.
    pub fn entered(&self) -> u64 {
        self.own.1[ENTERED].load(Relaxed)
    }

    fn origin_place(area: Area, epoch: u32) -> Area {
        let len = size_of::<OriginWords>() / 8;
        &area[ORIGINS + epoch as usize % 2 * len..][..len]
    }

    /// The next post in a slot publishes the origin.
    pub fn set_origin(&self, epoch: u32, origin: &OriginWords) {
        Self::origin_place(self.own.1, epoch)
            .iter()
            .zip(origin)
            .for_each(|(place, &word)| place.store(word, Relaxed));
    }

    pub fn origin(&self, neighbour: usize, epoch: u32) -> OriginWords {
        let place = Self::origin_place(self.neighbours[neighbour].0, epoch);
        std::array::from_fn(|word| place[word].load(Relaxed))
    }

    /// The next post in a slot publishes the offset. It seldom changes, and then neighbours keep
    /// its line in their caches.
    pub fn set_windows(&self, parity: usize, Offset(at): Offset) {
        if self.own.1[WINDOWS + parity].load(Relaxed) != at as u64 {
            self.own.1[WINDOWS + parity].store(at as u64, Relaxed);
        }
    }

    pub fn windows(&self, neighbour: usize, parity: usize) -> Offset {
        Offset(self.neighbours[neighbour].0[WINDOWS + parity].load(Relaxed) as usize)
    }

    /// This PE's kept windows, if it has them or can get them.
    #[inline]
    pub fn kept_windows(&self) -> Option<&KeptWindows> {
        let take = || KeptWindows::take().map(|new| self.kept.get_or_init(|| new));
        self.kept.get().or_else(take)
    }

    /// This PE's record of its last exchange.
    #[inline]
    pub fn exchange(&self) -> Area {
        &self.own.1[EXCHANGE..SLOTS]
    }

    /// Reads the standing of the member `rank`, unless it has dropped the team.
    pub fn standing(&self, peer: &Peer, rank: usize) -> Option<Standing> {
        let ((at, token), mut words) = (self.addresses[rank], [0u64; SLOTS]);
        // SAFETY: the words lie in the member's pool, where every access is atomic or raw.
        let token_afterwards: u64 = unsafe {
            peer.get(Ctx::DEFAULT, at, (&mut words[..]).into());
            std::sync::atomic::fence(Acquire);
            peer.observe(Ctx::DEFAULT, at + 8 * TOKEN)
        };
        let origin = ORIGINS + (words[ENTERED] >> 32) as usize % 2 * (size_of::<OriginWords>() / 8);
        (token_afterwards == token).then(|| Standing {
            round: (words[ENTERED], std::array::from_fn(|at| words[origin + at])),
            exchange: std::array::from_fn(|at| words[EXCHANGE + at]),
        })
    }

    /// The members that have not entered `epoch`, or do not say within half a second.
    pub fn absent(&self, peers: &[&Peer], epoch: u32) -> Vec<Pe> {
        if transport::get().is_closed() {
            return Vec::new();
        }
        // An answer may come after this has given up, so the room for it is never freed.
        let entered: &[AtomicU64] = Vec::leak(
            peers
                .iter()
                .map(|_| AtomicU64::new(u64::from(epoch.wrapping_sub(1)) << 32))
                .collect(),
        );
        let done = &*Box::leak(Box::<Completion>::default());
        for ((peer, &(at, _)), answer) in peers.iter().zip(&self.addresses).zip(entered) {
            // SAFETY: the word lies in the member's area, and the answer's place lasts for good.
            unsafe {
                peer.get_nb(
                    Ctx::DEFAULT,
                    at + 8 * ENTERED,
                    std::slice::from_ref(answer).into(),
                    Some(done),
                )
            };
        }
        let end = Instant::now() + Duration::from_millis(500);
        wait::until(Wait::new(On::Network, &String::new), || {
            done.is_done() || Instant::now() > end
        });
        let behind = |answer: &AtomicU64| {
            (((answer.load(Relaxed) >> 32) as u32).wrapping_sub(epoch) as i32) < 0
        };
        peers
            .iter()
            .zip(entered)
            .filter(|(_, answer)| behind(answer))
            .map(|(peer, _)| peer.pe())
            .collect()
    }
}

impl Drop for SyncAreas {
    fn drop(&mut self) {
        // Pairs with Acquire in `prepare`: this PE has finished reading its neighbours' areas.
        self.own.1[TOKEN].store(0, Release);
        let own = (self.own.0.take(), self.kept.take());
        (RETIRED.lock().unwrap()).push_back((own, std::mem::take(&mut self.neighbours)));
    }
}
