//! The algorithms of all-to-all by messages.
//!
//! | parts | algorithm | messages between h hosts of k members |
//! | --- | --- | --- |
//! | short | [padded](Exchange::padded) to one length, and forwarded in [Bruck's pattern](bruck) | h log h |
//! | middling | [bundled](Exchange::bundled) for each pair of hosts | h² |
//! | long | swapped [pairwise](Exchange::pairwise) | h² k² |

use super::algorithm::{bruck, tree};
use super::buffers::Scratch;
use super::levels::Members;
use super::spread::Exchange;
use super::{SEGMENT, pieces, whole};
use crate::heap::{Region, Source};
use crate::team::group::{Group, Swap};
use std::ops::Range;

/// Up to this length, a part costs less to forward several times than to send by itself.
const SHORT: usize = 256;
/// The same where hosts of one member each share cores, and so cannot work on their messages at once.
const SHORT_IF_CROWDED: usize = 8 << 10;
/// Up to this length, a part costs less to copy into a bundle and out of it than to send by itself.
const BUNDLED: usize = 32 << 10;

impl Exchange<'_> {
    /// The parts have at most `widest` bytes, and `total` over all members.
    pub(super) async fn by_messages(&self, members: Members<'_>, widest: usize, total: usize) {
        let (n, hosts) = (members.team.n_pes(), &members.team.0.hosts.ranks);
        let largest = hosts.iter().map(Vec::len).max().unwrap_or(1);
        // Padding is at most three quarters of all.
        let is_dense = n * n * widest / 4 <= total;
        // A bundle holds an element of each part.
        let suits_bundles = (2..n).contains(&hosts.len())
            && widest <= BUNDLED
            && largest * largest * self.from.size <= SEGMENT
            && is_dense;
        let short = match members.all().is_crowded() && is_dense && hosts.len() == n {
            true => SHORT_IF_CROWDED,
            false => SHORT,
        };
        if widest <= short && n > 3 && n * widest <= SEGMENT {
            self.padded(members, widest).await;
        } else if suits_bundles {
            self.bundled(members, widest, largest).await;
        } else {
            let ranks: Vec<_> = (0..n).collect();
            self.pairwise(members.all(), &ranks, widest).await;
        }
    }

    /// Each part gets a slot of `len` bytes. The slots of a host are gathered on its leader.
    async fn padded(&self, members: Members<'_>, len: usize) {
        let (n, hosts) = (members.team.n_pes(), &members.team.0.hosts.ranks);
        let pack = |rank, slot: &mut [u8]| self.pack(rank, &(0..len), slot.into());
        let unpack = |rank, slot: &[u8]| self.unpack(rank, &(0..len), slot.into());
        // On two levels, every host gets as many slots as the largest needs.
        let seats = hosts.iter().map(Vec::len).max().unwrap_or(1);
        let row = hosts.len() * seats * len;
        if hosts.len() == 1 || seats == 1 || seats * row > SEGMENT {
            let mut slots = Scratch::new(n * len);
            (0..n).for_each(|rank| pack(rank, &mut slots[rank * len..]));
            bruck::all_to_all(members.all(), &mut slots).await;
            return (0..n).for_each(|rank| unpack(rank, &slots[rank * len..]));
        }
        let levels = members.levels(0);
        let slots = || {
            hosts.iter().enumerate().flat_map(|(host, ranks)| {
                let first = levels.host.me * row + host * seats * len;
                ranks.iter().copied().zip((first..).step_by(len))
            })
        };
        let mut rows = Scratch::new(seats * row);
        slots().for_each(|(rank, at)| pack(rank, &mut rows[at..]));
        tree::gather(levels.host, &mut rows, &|seat| seat * row, levels.head).await;
        if let Some(heads) = levels.heads() {
            // A host's block is indexed by the sender's seat, then by the receiver's.
            let mut blocks = Scratch::new(rows.len());
            let in_rows = |host, here, there| here * row + (host * seats + there) * len;
            let cells = || {
                (0..heads.len() * seats * seats)
                    .map(|cell| (cell / seats / seats, cell / seats % seats, cell % seats))
            };
            for (slot, (host, sender, receiver)) in blocks.chunks_mut(len).zip(cells()) {
                slot.copy_from_slice(&rows[in_rows(host, sender, receiver)..][..len]);
            }
            bruck::all_to_all(heads, &mut blocks).await;
            for (slot, (host, sender, receiver)) in blocks.chunks(len).zip(cells()) {
                rows[in_rows(host, receiver, sender)..][..len].copy_from_slice(slot);
            }
        }
        tree::scatter(levels.host, &mut rows, &|seat| seat * row, levels.head).await;
        slots().for_each(|(rank, at)| unpack(rank, &rows[at..]));
    }

    /// Each pair of hosts swaps one bundle: all the parts between them, padded to `widest` bytes.
    /// Where that would exceed a segment, they swap one for each piece of the parts. No host has
    /// more than `largest` members.
    ///
    /// In step `s` the hosts whose indices add up to `s` swap, and on each the member whose position
    /// is `s` modulo their number is the *carrier*. So a host of k members does k steps at once. It
    /// waits for others only in those steps, and the lowest step that is left can always be done.
    async fn bundled(&self, members: Members<'_>, widest: usize, largest: usize) {
        let hosts = &members.team.0.hosts;
        let (h, here) = (hosts.ranks.len(), &hosts.ranks[hosts.mine][..]);
        let step = whole(SEGMENT / (largest * largest), self.from.size).min(widest);
        let mut scratch = [(); 2].map(|()| Scratch::new(here.len() * largest * step));
        let scratch = scratch.each_mut().map(|bytes| Region::from(&mut bytes[..]));
        let (team, host) = (members.all(), members.host());
        for piece in pieces(widest, step) {
            for steps in pieces(h, here.len()) {
                let partner = |s: usize| &hosts.ranks[(s + h - hosts.mine) % h][..];
                let partners = (steps.clone().map(partner))
                    .map(|ranks| if ranks == here { &[] } else { ranks });
                let wave = Wave {
                    team,
                    host,
                    first: steps.start,
                    partners: partners.collect(),
                    piece: piece.clone(),
                    width: largest * piece.len(),
                };
                wave.run(self, scratch).await;
            }
        }
        self.pairwise(host, here, widest).await;
    }

    /// Exchanges the parts among the members of `group`, whose ranks are `ranks`. In step `s`, those
    /// whose indices add up to `s` swap parts, which also works in place.
    async fn pairwise(&self, group: Group<'_>, ranks: &[usize], widest: usize) {
        let (n, me, Self { from, to, .. }) = (group.len(), group.me, self);
        let step = whole(SEGMENT, from.size).min(widest);
        let steps = (0..n).map(|sum| (sum + n - me) % n);
        let is_packed = self.is_in_place || from.stride > 1;
        let mut scratch = [is_packed, to.stride > 1].map(|is| Scratch::new(usize::from(is) * step));
        let [packed, arrived] = scratch.each_mut().map(|bytes| Region::from(&mut bytes[..]));
        let swap = |partner: usize, piece: &Range<usize>| {
            if partner == me {
                self.keep(ranks[me], piece, packed);
                return Swap::NOTHING;
            }
            let rank = ranks[partner];
            let (giving, getting) = (from.dense(rank, piece), to.dense(rank, piece));
            let out = if is_packed {
                self.pack(rank, piece, packed);
                packed.slice(0..giving.len()).source()
            } else {
                self.input.slice(giving)
            };
            let into = match to.stride {
                1 => self.output.slice(getting),
                _ => arrived.slice(0..getting.len()),
            };
            Swap::with(partner, out, into)
        };
        for piece in pieces(widest, step) {
            if self.is_plain() {
                group
                    .swap_all(steps.clone().map(|partner| swap(partner, &piece)))
                    .await;
                continue;
            }
            for partner in steps.clone() {
                group.perform(swap(partner, &piece)).await;
                if to.stride > 1 && partner != me {
                    self.unpack(ranks[partner], &piece, arrived.into());
                }
            }
        }
    }
}

/// The steps of [`Exchange::bundled`] that a host does at once.
struct Wave<'a> {
    team: Group<'a>,
    host: Group<'a>,
    /// The number of the first step.
    first: usize,
    /// For each carrier, the ranks on the host that it swaps with; none if that is its own.
    partners: Vec<&'a [usize]>,
    piece: Range<usize>,
    /// The room for a *row*: the parts between one member here and all those of another host.
    width: usize,
}

impl Wave<'_> {
    /// Each buffer has room for a row for each member of this host.
    async fn run(&self, exchange: &Exchange<'_>, [rows, bundle]: [Region<'_>; 2]) {
        let (k, me, len) = (self.host.len(), self.host.me, self.piece.len());
        let there = self.partner_of(me);
        let slots = self
            .partners
            .iter()
            .enumerate()
            .flat_map(|(carrier, ranks)| {
                let slot = move |index| cell(self.own_row(rows, carrier), index, len);
                ranks
                    .iter()
                    .enumerate()
                    .map(move |(index, &rank)| (rank, slot(index)))
            });
        (slots.clone()).for_each(|(rank, slot)| exchange.pack(rank, &self.piece, slot));
        self.trade(
            |carrier| self.own_row(rows, carrier).source(),
            |member| self.carried_row(bundle, member),
        )
        .await;
        if !there.is_empty() {
            let carrier = there[(self.first + me) % there.len()];
            let [out, into] = [bundle, rows].map(|bytes| bytes.slice(0..k * there.len() * len));
            self.team
                .perform(Swap::with(carrier, out.source(), into))
                .await;
            // It came row by row of the senders, and leaves row by row of the receivers.
            for (sender, member) in (0..there.len() * k).map(|index| (index / k, index % k)) {
                let part = cell(into, sender * k + member, len);
                cell(self.carried_row(bundle, member), sender, len).copy_from(part);
            }
        }
        self.trade(
            |member| self.carried_row(bundle, member).source(),
            |carrier| self.own_row(rows, carrier),
        )
        .await;
        slots.for_each(|(rank, slot)| exchange.unpack(rank, &self.piece, slot.source()));
    }

    fn partner_of(&self, carrier: usize) -> &[usize] {
        self.partners.get(carrier).copied().unwrap_or_default()
    }

    /// This member's row for a carrier.
    fn own_row<'b>(&self, rows: Region<'b>, carrier: usize) -> Region<'b> {
        cell(rows, carrier, self.width).slice(0..self.partner_of(carrier).len() * self.piece.len())
    }

    /// A member's row in the bundle that this one carries.
    fn carried_row<'b>(&self, bundle: Region<'b>, member: usize) -> Region<'b> {
        cell(
            bundle,
            member,
            self.partner_of(self.host.me).len() * self.piece.len(),
        )
    }

    /// Sends a row to each member of this host, and gets one from each.
    async fn trade<'b>(
        &self,
        out: impl Fn(usize) -> Source<'b>,
        into: impl Fn(usize) -> Region<'b>,
    ) {
        let (k, me) = (self.host.len(), self.host.me);
        into(me).copy_from(out(me));
        self.host
            .swap_all((1..k).map(|distance| {
                let (to, from) = ((me + distance) % k, (me + k - distance) % k);
                let (out, into) = (out(to), into(from));
                Swap {
                    to,
                    out,
                    from,
                    into,
                }
            }))
            .await;
    }
}

/// One of the equal cells of `bytes`.
fn cell(bytes: Region<'_>, index: usize, len: usize) -> Region<'_> {
    bytes.slice(index * len..(index + 1) * len)
}
