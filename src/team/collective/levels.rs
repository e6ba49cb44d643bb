//! The two levels of a team: the members on this host, and one *head* for each host.

use super::Parts;
use super::parts::checksum;
use crate::heap::copy_slice;
use crate::job::Pe;
use crate::team::Team;
use crate::team::group::Group;
use crate::team::round::Collective;
use std::borrow::Cow;
use std::ops::Range;

/// The members as the messages of one collective reach them.
#[derive(Clone, Copy)]
pub(in crate::team) struct Members<'a> {
    pub team: &'a Team,
    /// It differs between members whose calls do, and is never the round's.
    tag: u64,
}

pub(super) struct Levels<'a> {
    pub host: Group<'a>,
    /// The index of this host's head in `host`.
    pub head: usize,
    /// The heads, by host, if this PE is one of several.
    heads: Option<Cow<'a, [Pe]>>,
    /// The index of the root's host.
    pub root: usize,
    members: Members<'a>,
}

impl<'a> Collective<'a> {
    pub(in crate::team) fn members(&self) -> Members<'a> {
        let signature = self.call.signature(self.epoch()).map(|word| word as usize);
        Members {
            team: self.team,
            tag: checksum(&signature) as u64 | 1,
        }
    }
}

impl<'a> Members<'a> {
    /// All of them, by rank.
    pub fn all(self) -> Group<'a> {
        (self.team).group(&self.team.0.pes, self.team.my_pe(), self.tag)
    }

    /// Those on this host.
    pub(super) fn host(self) -> Group<'a> {
        let hosts = &self.team.0.hosts;
        Group {
            per_core: 1,
            ..self.team.group(&hosts.neighbours, hosts.position, self.tag)
        }
    }

    /// The levels whose heads are the hosts' leaders, but `root` on its own host.
    pub(super) fn levels(self, root: usize) -> Levels<'a> {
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
        Levels {
            host: self.host(),
            head,
            heads: (hosts.position == head && heads.len() > 1).then_some(heads),
            root: root_host,
            members: self,
        }
    }

    /// One level, as if all were on one host.
    pub(super) fn one_level(self, root: usize) -> Levels<'a> {
        Levels {
            host: self.all(),
            head: root,
            heads: None,
            root: 0,
            members: self,
        }
    }
}

impl Levels<'_> {
    pub fn heads(&self) -> Option<Group<'_>> {
        let Members { team, tag } = self.members;
        Some(team.group(self.heads.as_deref()?, team.0.hosts.mine, tag))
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
        (self.places()).for_each(|(here, there)| copy_slice(&mut staged[here], &by_rank[there]));
    }

    pub fn empty(&self, staged: &[u8], by_rank: &mut [u8]) {
        (self.places()).for_each(|(here, there)| copy_slice(&mut by_rank[there], &staged[here]));
    }
}
