//! The two ways in which the members of a team on one host reach each other's data.
//!
//! **Directly**, if the buffers are symmetric. It costs two rounds, and each byte is copied once.
//! The first round shows that every member has entered the same call, with buffers of the same
//! length at the same offset of its mapping. Each lends them to the others until the second.
//!
//! **Through windows** in the members' pools otherwise. The data passes in pieces that stay in the
//! cache, at one round for each piece and one more. A member has two windows and uses them in turn,
//! so the three [phases](Phase) of consecutive pieces overlap:
//!
//! ```text
//! fill 0 | work 0, fill 1 | drain 0, work 1, fill 2 | drain 1, work 2 | drain 2
//! ```
//!
//! One short piece that is only filled and read takes a [kept window](KeptWindows), and so a single
//! round. Where that saves more than the second copy costs, symmetric buffers go this way too.
//!
//! **Invariant.** Between two rounds, a range that one member writes is touched by no other.

use crate::heap::{Block, Offset, Region, Source};
use crate::team::Team;
use crate::team::kept_windows::KeptWindows;
use crate::team::round::Collective;
use crate::transport;
use bytemuck::{cast_slice, cast_slice_mut};
use std::ops::Range;

/// In place of an offset: the buffer cannot be lent, or the members' offsets differ.
pub const NONE: usize = usize::MAX;
/// In place of an offset: this member has no such buffer.
pub const ANY: usize = usize::MAX - 1;

/// The offset by which neighbours reach `bytes`, or [`NONE`]. They use their own mappings, so the
/// pointer counts as exposed.
pub fn lend(bytes: Source) -> usize {
    let segment = &transport::get().topology.segment;
    bytes.as_ptr().expose_provenance();
    let symmetric = segment.local(Offset(0), segment.layout.symmetric_len());
    symmetric.position_of(bytes).unwrap_or(NONE)
}

/// How a collective's data would pass through windows. The lengths are the same on every member.
pub struct Pieces {
    /// The pieces cover `0..len`, which is not empty.
    pub len: usize,
    /// The length of a piece.
    pub step: usize,
    /// How many pieces fit side by side in a window.
    pub slots: usize,
    /// Whether this member has anything to put in a window.
    pub fills: bool,
    /// Whether members write to each other's windows, and so have something to drain.
    pub drains: bool,
    /// Whether this member would rather have messages than windows.
    pub declines: bool,
}

/// What a member does with one piece.
pub enum Phase {
    /// It writes to its own window.
    Fill,
    /// It uses any member's window.
    Work,
    /// It reads what others have left in its own window.
    Drain,
}

/// The members' windows for one piece.
pub struct Windows<'a> {
    team: &'a Team,
    parity: usize,
    /// Where a window starts in its owner's block.
    start: usize,
    step: usize,
    pub piece: Range<usize>,
}

impl Windows<'_> {
    /// The room for the piece in a member's window.
    pub fn slot(&self, rank: usize, slot: usize) -> Region<'static> {
        let at = self.team.0.areas.windows(rank, self.parity).0 + self.start + slot * self.step;
        self.team.lent(rank, at, self.piece.len())
    }
}

// The state of a member's first window. A round finds the greatest.
/// It is a kept one, or the member has nothing to fill it with.
const KEPT: usize = 0;
const FILLED: usize = 1;
const NO_WINDOWS: usize = 2;
const NOT_TRIED: usize = 3;

/// Up to this length, a copy between two cores costs less than a round of members that have a core each.
const SHORTER_THAN_ROUND: usize = 1 << 10;
/// The same for members that take turns on their cores.
const SHORTER_THAN_CROWDED_ROUND: usize = 16 << 10;

impl Collective<'_> {
    /// Runs a collective in one of the two ways, and says whether it could.
    ///
    /// `offers` are what this member would [`lend`]. `directly` gets each on which all agree. It
    /// returns `None` at once if those are not enough, as it must without the first. Then
    /// `through_windows` gets each phase of each piece.
    #[inline]
    pub(super) async fn by_copies(
        &mut self,
        mut offers: [usize; 2],
        directly: impl FnOnce([Option<usize>; 2]) -> Option<()>,
        pieces: Pieces,
        mut through_windows: impl FnMut(Phase, &Windows),
    ) -> bool {
        if !self.team.is_on_one_host() || self.team.n_pes() == 1 {
            return false;
        }
        self.state.window_parity ^= 1;
        let mut pipeline = Pipeline {
            team: self.team,
            parity: self.state.window_parity,
            state: match (pieces.declines, pieces.fills) {
                (true, _) => NO_WINDOWS,
                (false, true) => NOT_TRIED,
                (false, false) => KEPT,
            },
            pieces,
            run: &mut through_windows,
            block: None,
        };
        let short = match transport::get().topology.is_oversubscribed() {
            true => SHORTER_THAN_CROWDED_ROUND,
            false => SHORTER_THAN_ROUND,
        };
        if pipeline.fits_kept_window() && pipeline.width() <= short {
            offers = [NONE; 2];
        }
        // If all members know already that they need windows, this saves a round.
        if offers[0] == NONE {
            pipeline.start();
        }
        let (agreed, mut state) = self.agree(offers, pipeline.state).await;
        if directly(agreed).is_some() {
            self.carry(0, |_, _| {}).await;
            return true;
        }
        if state == NOT_TRIED {
            pipeline.start();
            (_, state) = self.agree(offers, pipeline.state).await;
        }
        match state {
            KEPT => pipeline.phase(Phase::Work, 0),
            FILLED => pipeline.finish(self).await,
            _ => return false,
        }
        true
    }

    /// A round that returns each offer on which the members agree, and the greatest state.
    async fn agree(&mut self, offers: [usize; 2], state: usize) -> ([Option<usize>; 2], usize) {
        let common = |ours, theirs| match (ours, theirs) {
            (ANY, offer) | (offer, ANY) => offer,
            _ if ours == theirs => ours,
            _ => NONE,
        };
        let mut words = [offers[0], offers[1], state];
        let len = size_of_val(&words);
        self.payload(len).copy_from_slice(cast_slice(&words));
        self.carry(len, |ours, theirs| {
            let (ours, theirs): (&mut [usize], &[usize]) =
                (cast_slice_mut(ours), cast_slice(theirs));
            ours[0] = common(ours[0], theirs[0]);
            ours[1] = common(ours[1], theirs[1]);
            ours[2] = ours[2].max(theirs[2]);
        })
        .await;
        cast_slice_mut(&mut words).copy_from_slice(self.payload(len));
        let offer = |word| (word < ANY).then_some(word);
        ([offer(words[0]), offer(words[1])], words[2])
    }
}

/// One member's side of the way through windows.
struct Pipeline<'a> {
    team: &'a Team,
    parity: usize,
    pieces: Pieces,
    run: &'a mut dyn FnMut(Phase, &Windows),
    state: usize,
    /// This member's windows, unless it uses a kept one.
    block: Option<Block>,
}

impl Pipeline<'_> {
    fn count(&self) -> usize {
        self.pieces.len.div_ceil(self.pieces.step)
    }

    fn step(&self) -> usize {
        self.pieces.step.min(self.pieces.len)
    }

    /// The length of a window.
    fn width(&self) -> usize {
        (self.step() * self.pieces.slots).next_multiple_of(128)
    }

    fn fits_kept_window(&self) -> bool {
        let Pieces {
            len,
            step,
            drains,
            declines,
            ..
        } = self.pieces;
        len <= step && !drains && !declines && self.width() <= KeptWindows::LEN
    }

    /// Takes the windows and fills the first, unless that has been tried.
    fn start(&mut self) {
        if self.state != NOT_TRIED {
            return;
        }
        let (areas, pool) = (&self.team.0.areas, &transport::get().topology.segment.pool);
        let at;
        if let Some(kept) = self
            .fits_kept_window()
            .then(|| areas.kept_windows())
            .flatten()
        {
            (at, self.state) = (kept.offset(self.parity), KEPT);
        } else if let Ok(block) = pool.take(self.width() * self.count().min(2)) {
            (at, self.state) = (self.block.insert(block).offset(), FILLED);
        } else {
            return self.state = NO_WINDOWS;
        }
        areas.set_windows(self.parity, at);
        self.phase(Phase::Fill, 0);
    }

    /// Does the rest, once a round has shown that all have started.
    async fn finish(&mut self, collective: &mut Collective<'_>) {
        for index in 0..self.count() {
            self.phase(Phase::Work, index);
            if self.pieces.fills && index + 1 < self.count() {
                self.phase(Phase::Fill, index + 1);
            }
            collective.carry(0, |_, _| {}).await;
            self.phase(Phase::Drain, index);
        }
    }

    fn phase(&mut self, phase: Phase, index: usize) {
        let step = self.step();
        let windows = Windows {
            team: self.team,
            parity: self.parity,
            start: index % 2 * self.width(),
            step,
            piece: index * step..self.pieces.len.min((index + 1) * step),
        };
        (self.run)(phase, &windows);
    }
}

impl Team {
    /// Bytes that a member has lent.
    pub(super) fn lent(&self, rank: usize, at: usize, len: usize) -> Region<'static> {
        let region = self.peer(rank).region(Offset(at), len);
        region.expect("the team is on one host")
    }

    /// The other ranks, starting at different ones on different members.
    pub(super) fn others(&self) -> impl Iterator<Item = usize> + use<> {
        (self.my_pe() + 1..self.n_pes()).chain(0..self.my_pe())
    }

    /// The bytes in a window. They grow with the team, as the cost of a round does.
    pub(super) fn window(&self) -> usize {
        (64 << 10) * self.n_pes().min(4)
    }
}

#[cfg(test)]
mod tests {
    use crate::op::Sum;
    use crate::testing::{Job, Layout};

    #[test]
    fn one_member_without_room_for_windows_sends_all_to_messages() {
        Job::new().layouts([Layout::OneHost]).run(|world| {
            let (me, pool) = (
                world.my_pe(),
                &crate::transport::get().topology.segment.pool,
            );
            let lens = (7..31).rev().filter(|_| me == 1);
            let _all: Vec<_> = lens
                .flat_map(|bits| std::iter::from_fn(move || pool.take(1 << bits).ok()))
                .collect();
            let mut values = [me; 600];
            world.all_to_all_in_place(&mut values);
            assert!((0..600).all(|index| values[index] == index / 200));
            world.reduce_in_place(&mut values, Sum);
            assert!((0..600).all(|index| values[index] == 3 * (index / 200)));
            values.fill(me);
            world.broadcast_in_place(&mut values, 1);
            assert_eq!(values, [1; 600]);
        });
    }
}
