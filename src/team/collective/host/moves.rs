//! Broadcast, gather, scatter and all-to-all on one host. Through windows, the sender of a part
//! fills its own window, and each receiver copies from there.

use super::access::{ANY, NONE, Phase, Pieces, Windows, lend};
use crate::heap::{Region, Source};
use crate::team::Team;
use crate::team::collective::spread::Exchange;
use crate::team::collective::{Buffers, Parts, whole, within};
use crate::team::round::Collective;
use std::ops::Range;

/// Up to this length, a round or a control message costs about as much as a copy.
const SHORT: usize = 16 << 10;

/// Whether parts that have one receiver each are better sent as messages, which cross-memory access
/// copies only once.
fn suit_messages(team: &Team, len: usize) -> bool {
    len >= 2 * SHORT * team.n_pes()
}

/// Copies as much of `from` as `to` has room for, or all of it.
fn copy(to: Region, from: Source) {
    let len = to.len().min(from.len());
    to.slice(0..len).copy_from(from.slice(0..len));
}

/// What `bytes` has of a piece.
fn piece_of<'a, const W: bool>(bytes: Region<'a, W>, piece: &Range<usize>) -> Region<'a, W> {
    bytes.slice(within(0..bytes.len(), piece))
}

/// Two members swap a piece, half of it in each one's window. The answer overwrites what has just been
/// read, so a cache line carries data on both of its trips between the cores, and not on one alone.
fn swap_in_windows(phase: Phase, windows: &Windows, me: usize, out: Source, into: Region) {
    let (Range { start, end }, other) = (windows.piece.clone(), 1 - me);
    let halves = [start..start.midpoint(end), start.midpoint(end)..end];
    let give = |owner: usize| copy(windows.slot(owner, 0), piece_of(out, &halves[owner]));
    let take = |owner: usize| {
        copy(
            piece_of(into, &halves[owner]),
            windows.slot(owner, 0).into(),
        )
    };
    match phase {
        Phase::Fill => give(me),
        Phase::Work => {
            take(other);
            give(other);
        }
        Phase::Drain => take(me),
    }
}

impl Collective<'_> {
    /// Members read the root's input. If it has no copy of its own to make, it writes the last n-th
    /// of each symmetric destination.
    pub(in crate::team::collective) async fn broadcast_on_host(
        &mut self,
        buffers: &mut Buffers<'_>,
        root: usize,
    ) -> bool {
        let (team, is_root) = (self.team, self.team.my_pe() == root);
        let receives = !is_root || (buffers.source.is_some() && !buffers.destination.is_empty());
        let (input, output) = buffers.regions();
        let len = input.len();
        let offers = match is_root {
            true => [lend(input), if receives { NONE } else { ANY }],
            false => [ANY, lend(output.source())],
        };
        let directly = |[from, to]: [Option<usize>; 2]| {
            let pushed = to.map_or(0, |_| len / team.n_pes() / 64 * 64);
            let (data, pulled) = (team.lent(root, from?, len), len - pushed);
            if receives {
                output.slice(0..pulled).copy_from(data.slice(0..pulled));
            } else if let Some(to) = to {
                for rank in team.others() {
                    (team.lent(rank, to + pulled, pushed)).copy_from(data.slice(pulled..len));
                }
            }
            Some(())
        };
        let pieces = Pieces {
            len,
            step: team.window(),
            slots: 1,
            fills: is_root,
            drains: false,
            declines: team.n_pes() == 2 && suit_messages(team, len),
        };
        self.by_copies(offers, directly, pieces, |phase, windows| {
            let piece = windows.piece.clone();
            match phase {
                Phase::Fill => windows.slot(root, 0).copy_from(input.slice(piece)),
                Phase::Work if receives => output.slice(piece).copy_from(windows.slot(root, 0)),
                _ => {}
            }
        })
        .await
    }

    /// Gathers on `root`, or on all members if there is none. Each writes its part to the symmetric
    /// destinations. A member that receives has no source if its part is in place.
    pub(in crate::team::collective) async fn gather_on_host(
        &mut self,
        buffers: &mut Buffers<'_>,
        parts: &Parts,
        root: Option<usize>,
    ) -> bool {
        let (team, me) = (self.team, self.team.my_pe());
        let receives = |rank| root.is_none_or(|root| root == rank);
        let keeps = receives(me) && buffers.source.is_some();
        let (output, mine) = (Region::from(&mut *buffers.destination), parts.of(me));
        let own =
            (buffers.source).map_or_else(|| output.slice(mine.clone()).source(), Source::from);
        let offer = match receives(me) {
            true => lend(output.source()),
            // The root's destination is probably private too, and saying so now saves a round.
            false if (1..=SHORT).contains(&own.len()) && lend(own) == NONE => NONE,
            false => ANY,
        };
        let directly = |[to, _]: [Option<usize>; 2]| {
            let (at, others) = (
                to? + mine.start,
                team.others().filter(|&rank| receives(rank)),
            );
            for rank in others.chain(keeps.then_some(me)) {
                team.lent(rank, at, own.len()).copy_from(own);
            }
            Some(())
        };
        let pieces = Pieces {
            len: parts.longest(),
            step: team.window(),
            slots: 1,
            fills: root != Some(me),
            drains: root.is_none() && team.n_pes() == 2 && parts.longest() > SHORT,
            declines: root.is_some() && suit_messages(team, parts.longest()),
        };
        if pieces.drains {
            return self
                .by_copies([offer, ANY], directly, pieces, |phase, windows| {
                    if keeps && matches!(phase, Phase::Work) {
                        let place = output.slice(within(parts.of(me), &windows.piece));
                        place.copy_from(piece_of(own, &windows.piece));
                    }
                    swap_in_windows(phase, windows, me, own, output.slice(parts.of(1 - me)));
                })
                .await;
        }
        self.by_copies([offer, ANY], directly, pieces, |phase, windows| {
            let own = piece_of(own, &windows.piece);
            let place = |rank| output.slice(within(parts.of(rank), &windows.piece));
            match phase {
                Phase::Fill => copy(windows.slot(me, 0), own),
                Phase::Work if receives(me) => {
                    if keeps {
                        place(me).copy_from(own);
                    }
                    (team.others())
                        .for_each(|rank| copy(place(rank), windows.slot(rank, 0).into()));
                }
                _ => {}
            }
        })
        .await
    }

    /// Members read their parts from the root's source. The root's destination may be empty.
    pub(in crate::team::collective) async fn scatter_on_host(
        &mut self,
        source: &[u8],
        destination: &mut [u8],
        parts: &Parts,
        root: usize,
    ) -> bool {
        let (team, me) = (self.team, self.team.my_pe());
        let (input, output) = (Source::from(source), Region::from(destination));
        let offer = if me == root { lend(input) } else { ANY };
        let directly = |[from, _]: [Option<usize>; 2]| {
            output.copy_from(team.lent(root, from? + parts.edge(me), output.len()));
            Some(())
        };
        let pieces = Pieces {
            len: parts.longest(),
            step: (2 * team.window() / team.n_pes()).next_multiple_of(64),
            slots: team.n_pes(),
            fills: me == root,
            drains: false,
            declines: suit_messages(team, parts.longest()),
        };
        self.by_copies([offer, ANY], directly, pieces, |phase, windows| {
            let part = |rank| input.slice(within(parts.of(rank), &windows.piece));
            let output = piece_of(output, &windows.piece);
            match phase {
                Phase::Fill => (team.others()).for_each(|to| copy(windows.slot(me, to), part(to))),
                Phase::Work if me == root => copy(output, part(me)),
                Phase::Work => copy(output, windows.slot(root, me).into()),
                Phase::Drain => {}
            }
        })
        .await
    }

    /// No part is longer than `widest`. Members write equal parts to the symmetric destinations,
    /// unless any has strides or works in place.
    pub(in crate::team::collective) async fn all_to_all_on_host(
        &mut self,
        exchange: &Exchange<'_>,
        widest: usize,
    ) -> bool {
        let (team, me) = (self.team, self.team.my_pe());
        let is_plain = exchange.is_plain() && matches!(exchange.from.parts, Parts::Equal(_));
        let offer = match is_plain {
            true => lend(exchange.output.source()),
            false => NONE,
        };
        let directly = |[to, _]: [Option<usize>; 2]| {
            let at = to? + me * widest;
            for rank in team.others().chain([me]) {
                exchange.pack(rank, &(0..widest), team.lent(rank, at, widest));
            }
            Some(())
        };
        let pieces = Pieces {
            len: widest,
            step: whole(
                (team.window() / team.n_pes()).next_multiple_of(64),
                exchange.from.size,
            ),
            slots: team.n_pes(),
            fills: true,
            drains: false,
            // A message from symmetric memory needs no system call either.
            declines: exchange.is_plain()
                && (suit_messages(team, widest)
                    || (widest > SHORT && lend(exchange.input) != NONE)),
        };
        self.by_copies(
            [offer, ANY],
            directly,
            pieces,
            |phase, windows: &Windows| {
                let piece = &windows.piece;
                match phase {
                    Phase::Fill => {
                        (team.others())
                            .for_each(|to| exchange.pack(to, piece, windows.slot(me, to)));
                    }
                    Phase::Work => {
                        exchange.keep(me, piece, windows.slot(me, me));
                        for from in team.others() {
                            exchange.unpack(from, piece, windows.slot(from, me).into());
                        }
                    }
                    Phase::Drain => {}
                }
            },
        )
        .await
    }
}
