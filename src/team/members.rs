//! The `Team` type: its members, and how they lie on hosts.

use super::area::{self, SyncAreas};
use super::group::{Group, Traffic};
use super::queue::Queue;
use super::state::State;
use crate::job::Pe;
use crate::lock::Lock;
use crate::transport::tagged::Channel;
use crate::transport::{self, Ctx, Peer, Topology};
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// An ordered set of PEs that allocate, synchronise and run collectives together.
///
/// A team numbers its members from 0, and so do the handles that it allocates. Every member must
/// make the same *collective* calls in the same order, one thread at a time; if not, the job ends
/// with a message that names both calls. Different teams may be used from different threads at once.
///
/// A clone is the same team. Dropping is local and never waits, and a handle keeps its team alive.
#[derive(Clone)]
pub struct Team(pub(super) Arc<Shared>);

pub(super) struct Shared {
    /// The same on every member, and different from every other team's. The world's is 0.
    id: u64,
    /// This PE's rank.
    me: usize,
    /// By rank.
    pub peers: Arc<[&'static Peer]>,
    pub pes: Box<[Pe]>,
    /// Each member's rank, sorted by PE.
    ranks: Box<[(Pe, u32)]>,
    pub hosts: Hosts,
    pub areas: SyncAreas,
    /// Held for the length of a collective.
    pub rounds: Lock<State>,
    pub queue: Arc<Queue>,
}

/// How a team's members lie on hosts. A host's first member is its leader.
pub(super) struct Hosts {
    /// The ranks on each host, ascending; hosts are in the order of their leaders.
    pub ranks: Box<[Vec<usize>]>,
    pub leaders: Box<[Pe]>,
    /// The members on this host.
    pub neighbours: Box<[Pe]>,
    /// This host's index in `ranks` and `leaders`.
    pub mine: usize,
    /// This PE's index in `neighbours`.
    pub position: usize,
    /// Whether each host's members have consecutive ranks.
    pub are_consecutive: bool,
}

impl Hosts {
    fn new(peers: &[&Peer], me: usize) -> Self {
        let (mut indices, mut ranks) = (BTreeMap::new(), Vec::<Vec<usize>>::new());
        for (rank, peer) in peers.iter().enumerate() {
            let index = *indices.entry(peer.host()).or_insert(ranks.len());
            ranks.resize_with(ranks.len().max(index + 1), Vec::new);
            ranks[index].push(rank);
        }
        let mine = indices[&peers[me].host()];
        Self {
            leaders: ranks.iter().map(|ranks| peers[ranks[0]].pe()).collect(),
            neighbours: ranks[mine].iter().map(|&rank| peers[rank].pe()).collect(),
            position: ranks[mine].partition_point(|&rank| rank < me),
            are_consecutive: ranks.iter().flatten().copied().eq(0..peers.len()),
            mine,
            ranks: ranks.into(),
        }
    }
}

impl Team {
    /// `areas` says where each member keeps its words; this PE's must have been prepared.
    pub(super) fn new(
        id: u64,
        peers: Arc<[&'static Peer]>,
        me: usize,
        areas: Box<[area::Address]>,
        pooled: Option<crate::heap::Block>,
    ) -> Self {
        let mut ranks: Box<[_]> = peers.iter().map(|peer| peer.pe()).zip(0..).collect();
        ranks.sort_unstable();
        let hosts = Hosts::new(&peers, me);
        let areas = SyncAreas::new(&peers, me, areas, pooled);
        Self(Arc::new(Shared {
            id,
            me,
            pes: peers.iter().map(|peer| peer.pe()).collect(),
            peers,
            ranks,
            hosts,
            areas,
            rounds: Lock::default(),
            queue: Arc::default(),
        }))
    }

    pub(crate) fn world(topology: &'static Topology) -> Self {
        let areas = vec![area::of_world(topology); topology.peers.len()];
        Self::new(
            0,
            topology.peers.iter().collect(),
            topology.me.index(),
            areas.into(),
            None,
        )
    }

    /// This PE's rank in the team.
    #[inline]
    pub fn my_pe(&self) -> usize {
        self.0.me
    }

    /// The number of members.
    #[inline]
    pub fn n_pes(&self) -> usize {
        self.0.peers.len()
    }

    /// The world rank of member `pe`.
    ///
    /// # Panics
    /// If there is no such member.
    #[inline]
    #[track_caller]
    pub fn world_pe(&self, pe: usize) -> usize {
        self.peer(pe).pe().index()
    }

    /// The rank in this team of the PE with this world rank, if it is a member.
    pub fn team_pe(&self, world_pe: usize) -> Option<usize> {
        let found = self
            .0
            .ranks
            .binary_search_by_key(&world_pe, |(pe, _)| pe.index())
            .ok()?;
        Some(self.0.ranks[found].1 as usize)
    }

    /// The rank in `other` of this team's member `pe`, if it is a member there too.
    ///
    /// # Panics
    /// If this team has no such member.
    #[track_caller]
    pub fn translate(&self, pe: usize, other: &Team) -> Option<usize> {
        other.team_pe(self.world_pe(pe))
    }

    /// Whether member `pe` shares memory with this PE, so that it is reached by loads and stores.
    ///
    /// # Panics
    /// If there is no such member.
    #[inline]
    #[track_caller]
    pub fn shares_host(&self, pe: usize) -> bool {
        self.peer(pe).is_same_host()
    }

    /// Completes the puts and atomics that this PE has made so far on any team, by any thread,
    /// except those on a [`Context`](crate::Context). It is also a full memory fence.
    #[inline]
    #[track_caller]
    pub fn quiet(&self) {
        transport::quiet(Ctx::DEFAULT.alone());
    }

    /// Makes each PE see this one's earlier puts and atomics before its later ones, without waiting.
    #[inline]
    pub fn fence(&self) {
        transport::fence();
    }

    /// Sends what is buffered and serves other PEs' requests. Every wait and test does so too.
    ///
    /// With `SYMHEAP_PROGRESS=manual`, call it now and then during long computations.
    #[inline]
    pub fn progress(&self) {
        transport::get().poll();
    }

    /// By rank.
    #[inline]
    pub(crate) fn peers(&self) -> &[&'static Peer] {
        &self.0.peers
    }

    /// Whether any two members are on one host.
    #[cfg(feature = "ndarray")]
    pub(crate) fn has_shared_host(&self) -> bool {
        self.0.hosts.leaders.len() < self.n_pes()
    }

    /// How many of the team's hosts share a core. Two never count as sharing.
    pub(super) fn hosts_per_core(&self) -> usize {
        let in_job = transport::get().topology.hosts_per_core.load(Relaxed);
        in_job.min(self.0.hosts.leaders.len() / 2).max(1)
    }

    /// Members that lie on all of the team's hosts, as a group in which this PE has index `me`.
    pub(super) fn group<'a>(&self, pes: &'a [Pe], me: usize, tag: u64) -> Group<'a> {
        Group {
            pes,
            me,
            channel: Channel::collective(self.id()),
            tag,
            per_core: self.hosts_per_core(),
            traffic: Traffic::Data,
        }
    }

    pub(crate) fn id(&self) -> u64 {
        self.0.id
    }

    #[inline]
    #[track_caller]
    pub(crate) fn peer(&self, pe: usize) -> &'static Peer {
        member(&self.0.peers, pe)
    }
}

#[inline(always)]
#[track_caller]
pub(super) fn member(peers: &[&'static Peer], pe: usize) -> &'static Peer {
    #[cold]
    #[inline(never)]
    #[track_caller]
    fn no_such_member(pe: usize, n_pes: usize) -> ! {
        panic!("PE {pe} is out of range for a team of {n_pes} PEs")
    }
    match peers.get(pe) {
        Some(peer) => peer,
        None => no_such_member(pe, peers.len()),
    }
}

/// `PE 0, PE 2, PE 4`, cut short if there are many.
pub(super) fn listed(pes: impl ExactSizeIterator<Item = Pe>) -> String {
    const SHOWN: usize = 16;
    let count = pes.len();
    let shown: Vec<_> = pes.take(SHOWN).map(|pe| pe.to_string()).collect();
    shown.join(", ")
        + &if count > SHOWN {
            format!(" and {} more", count - SHOWN)
        } else {
            String::new()
        }
}

/// Names the team by its members' world ranks.
impl fmt::Display for Team {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.id {
            0 => f.write_str("the world"),
            _ => write!(
                f,
                "the team ({})",
                listed(self.0.peers.iter().map(|peer| peer.pe()))
            ),
        }
    }
}

impl fmt::Debug for Team {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Team(rank {} in {self})", self.0.me)
    }
}

/// Two teams are equal if one is a clone of the other.
impl PartialEq for Team {
    fn eq(&self, other: &Self) -> bool {
        self.0.id == other.0.id
    }
}

impl Eq for Team {}
