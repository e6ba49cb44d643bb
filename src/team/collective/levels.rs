//! The two levels of a team: the members on this host, and one *head* for each host.

use super::Parts;
use crate::team::Team;
use crate::team::group::Group;
use crate::team::round::Collective;
use std::borrow::Cow;
use std::ops::Range;

pub(super) struct Levels<'a> {
    pub host: Group<'a>,
    /// The index of this host's head in `host`.
    pub head: usize,
    /// The heads, by host, if this PE is one.
    pub heads: Option<Group<'a>>,
    /// The index of the root's host.
    pub root: usize,
}

impl Collective<'_> {
    /// Runs `body` on levels whose heads are the hosts' leaders, but `root` on its own host.
    pub(super) fn in_levels(&self, root: usize, body: impl FnOnce(&Levels)) {
        let hosts = &self.team.0.hosts;
        let (root_host, root_position) = (hosts.ranks.iter().enumerate())
            .find_map(|(host, ranks)| Some((host, ranks.binary_search(&root).ok()?)))
            .expect("the root is a member");
        let mut heads = Cow::Borrowed(&*hosts.leaders);
        if root_position != 0 {
            heads.to_mut()[root_host] = self.team.peer(root).pe();
        }
        let head = if root_host == hosts.mine {
            root_position
        } else {
            0
        };
        self.in_group(&hosts.neighbours, hosts.position, |host| {
            body(&Levels {
                host,
                head,
                heads: (hosts.position == head).then_some(Group {
                    pes: &heads,
                    me: hosts.mine,
                    ..host
                }),
                root: root_host,
            });
        });
    }

    /// Runs `body` on all members, by rank.
    pub(super) fn in_team(&self, body: impl FnOnce(Group)) {
        let pes: Vec<_> = self.team.0.peers.iter().map(|peer| peer.pe()).collect();
        self.in_group(&pes, self.team.my_pe(), body);
    }
}

impl Team {
    pub(crate) fn is_on_one_host(&self) -> bool {
        self.0.hosts.leaders.len() == 1
    }

    /// The ranks, host by host.
    fn by_host(&self) -> impl Iterator<Item = usize> {
        self.0.hosts.ranks.iter().flatten().copied()
    }

    /// Whether each host's members have consecutive ranks.
    #[inline]
    pub(super) fn is_in_host_order(&self) -> bool {
        self.0.hosts.are_consecutive
    }
}

/// A staging buffer in which the members' parts lie host by host, so that a host's are one message.
pub(super) struct Staging<'a> {
    team: &'a Team,
    parts: &'a Parts,
    /// Where each host's parts start, and where the last end.
    hosts: Vec<usize>,
    /// The same for the members on this host.
    neighbours: Vec<usize>,
}

impl<'a> Staging<'a> {
    pub fn new(team: &'a Team, parts: &'a Parts) -> Self {
        let (mut hosts, mut neighbours, mut end) = (vec![0], Vec::new(), 0);
        for (host, ranks) in team.0.hosts.ranks.iter().enumerate() {
            let mine = host == team.0.hosts.mine;
            neighbours.extend(mine.then_some(end));
            for &rank in ranks {
                end += parts.of(rank).len();
                neighbours.extend(mine.then_some(end));
            }
            hosts.push(end);
        }
        Self {
            team,
            parts,
            hosts,
            neighbours,
        }
    }

    pub fn host_edge(&self) -> impl Fn(usize) -> usize {
        |host| self.hosts[host]
    }

    pub fn neighbour_edge(&self) -> impl Fn(usize) -> usize {
        |position| self.neighbours[position]
    }

    /// This PE's part.
    pub fn mine(&self) -> Range<usize> {
        let position = self.team.0.hosts.position;
        self.neighbours[position]..self.neighbours[position + 1]
    }

    /// Each part's place here, and in a buffer by rank.
    fn places(&self) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
        self.team.by_host().scan(0, |end, rank| {
            let (start, part) = (*end, self.parts.of(rank));
            *end += part.len();
            Some((start..*end, part))
        })
    }

    pub fn fill(&self, staged: &mut [u8], by_rank: &[u8]) {
        (self.places()).for_each(|(here, there)| staged[here].copy_from_slice(&by_rank[there]));
    }

    pub fn empty(&self, staged: &[u8], by_rank: &mut [u8]) {
        (self.places()).for_each(|(here, there)| by_rank[there].copy_from_slice(&staged[here]));
    }
}
