//! Gather and scatter of long parts, by messages. Members of another host than the root's form
//! *bundles*, whose parts cross the network as one message, by way of the bundle's first member.
//!
//! **Cost.** One message between hosts for each bundle, and one more copy of each part that shares one.

use super::buffers::Scratch;
use super::{Parts, SEGMENT};
use crate::heap::{Region, Source, copy_slice};
use crate::team::Team;
use crate::team::group::{Group, Swap};
use std::ops::Range;

/// A longer part travels alone: it costs more to copy again than to send by itself.
const BUNDLED: usize = 128 << 10;

struct Bundle<'a> {
    /// Ascending. The first carries the bundle.
    ranks: &'a [usize],
    parts: &'a Parts,
    len: usize,
}

impl Bundle<'_> {
    /// Its place in the root's buffer, if no other part lies in between.
    fn span(&self) -> Option<Range<usize>> {
        let last = self.ranks[self.ranks.len() - 1];
        let span = self.parts.edge(self.ranks[0])..self.parts.edge(last + 1);
        (span.len() == self.len).then_some(span)
    }

    /// Each member, with its part's place in the bundle.
    fn places(&self) -> impl Iterator<Item = (usize, Range<usize>)> {
        self.ranks.iter().scan(0, |end, &rank| {
            let start = *end;
            *end += self.parts.of(rank).len();
            Some((rank, start..*end))
        })
    }
}

/// The bundles of all members but the root.
pub(super) struct Bundles<'a> {
    all: Vec<Bundle<'a>>,
    root: usize,
}

impl<'a> Bundles<'a> {
    pub fn new(team: &'a Team, parts: &'a Parts, root: usize) -> Self {
        let mut all = Vec::new();
        for host in &team.0.hosts.ranks {
            let (is_remote, mut rest) = (!host.contains(&root), &host[..]);
            let may_share = |&&rank: &&usize| is_remote && parts.of(rank).len() <= BUNDLED;
            while let Some(&first) = rest.first() {
                let (mut count, mut len) = (0, 0);
                for &rank in rest.iter().take_while(may_share) {
                    if len + parts.of(rank).len() > SEGMENT {
                        break;
                    }
                    (count, len) = (count + 1, len + parts.of(rank).len());
                }
                let (ranks, len) = (&rest[..count.max(1)], len.max(parts.of(first).len()));
                all.extend((first != root).then_some(Bundle { ranks, parts, len }));
                rest = &rest[ranks.len()..];
            }
        }
        Self { all, root }
    }

    /// This member's bundle, and the member that its part goes to or comes from, unless it has
    /// others' parts to carry.
    fn of(&self, me: usize) -> (&Bundle<'a>, Option<usize>) {
        let bundle = self.all.iter().find(|bundle| bundle.ranks.contains(&me));
        let bundle = bundle.expect("only the root has none");
        match *bundle.ranks {
            [_] => (bundle, Some(self.root)),
            _ => (bundle, Some(bundle.ranks[0]).filter(|&first| first != me)),
        }
    }

    /// The carriers of the bundles that the root's buffer holds in one piece, with their places.
    fn whole(&self) -> impl Iterator<Item = (usize, Range<usize>)> {
        (self.all.iter()).filter_map(|bundle| Some((bundle.ranks[0], bundle.span()?)))
    }

    fn scattered(&self) -> impl Iterator<Item = &Bundle<'a>> {
        self.all.iter().filter(|bundle| bundle.span().is_none())
    }

    /// Fills in the others' parts of the root's destination.
    pub async fn gather(&self, team: Group<'_>, source: &[u8], destination: Region<'_>) {
        if team.me == self.root {
            team.swap_all(
                (self.whole()).map(|(from, at)| Swap::receive(from, destination.slice(at))),
            )
            .await;
            for bundle in self.scattered() {
                let mut bytes = Scratch::new(bundle.len);
                team.receive(bundle.ranks[0], &mut bytes).await;
                for (rank, at) in bundle.places() {
                    (destination.slice(bundle.parts.of(rank))).copy_from(&bytes[at]);
                }
            }
            return;
        }
        let bundle = match self.of(team.me) {
            (_, Some(to)) => return team.send(to, source).await,
            (bundle, None) => bundle,
        };
        let mut scratch = Scratch::new(bundle.len);
        let bytes = Region::from(&mut scratch[..]);
        bytes.slice(0..source.len()).copy_from(source);
        let others = bundle.places().skip(1);
        team.swap_all(others.map(|(from, at)| Swap::receive(from, bytes.slice(at))))
            .await;
        team.send(self.root, &scratch).await;
    }

    /// Fills the destination of every member but the root.
    pub async fn scatter(&self, team: Group<'_>, source: Source<'_>, destination: &mut [u8]) {
        if team.me == self.root {
            team.swap_all((self.whole()).map(|(to, at)| Swap::send(to, source.slice(at))))
                .await;
            for bundle in self.scattered() {
                let mut bytes = Scratch::new(bundle.len);
                for (rank, at) in bundle.places() {
                    Region::from(&mut bytes[at]).copy_from(source.slice(bundle.parts.of(rank)));
                }
                team.send(bundle.ranks[0], &bytes).await;
            }
            return;
        }
        let bundle = match self.of(team.me) {
            (_, Some(from)) => return team.receive(from, destination).await,
            (bundle, None) => bundle,
        };
        let mut bytes = Scratch::new(bundle.len);
        team.receive(self.root, &mut bytes).await;
        let others = bundle.places().skip(1);
        team.swap_all(others.map(|(to, at)| Swap::send(to, bytes[at].into())))
            .await;
        let own = &bytes[..destination.len()];
        copy_slice(destination, own);
    }
}
