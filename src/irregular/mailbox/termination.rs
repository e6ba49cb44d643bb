//! The termination detector finds out that no item is left, by Mattern's four-counter method.
//!
//! Sums run up a tree and back down in *waves*, which never block, since a member must go on
//! handling items. It adds to a wave only while it is idle: its producer has returned, and it holds
//! no item. It adds the blocks that it has sent, less those that it had handled at the wave before.
//!
//! **Invariant.** At any moment between two waves, at least as many blocks have been handled as the
//! first counted, and at most as many begun as the second counts. So a sum of 0 shows that none
//! was left then, and only a block can cause another.
//!
//! **Cost.** Two waves after the last item, of 2 log₈ n messages in a row each.

use super::rings::{Totals, own_word};
use crate::{Result, SymSlice, Team, transport};
use std::ops::Range;
use std::sync::atomic::Ordering::Acquire;

/// A member has a word for each child, and then one for its parent.
const CHILDREN: usize = 8;
const FROM_PARENT: usize = CHILDREN;
/// A word has the wave's number in this many low bits, under a sum that wraps.
const WAVE_BITS: u32 = 8;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Progress {
    Waiting,
    Moved,
    Ended,
}

pub(crate) struct TerminationDetector {
    words: SymSlice<u64>,
    /// A word is never more than one wave behind, so the number may wrap.
    wave: u8,
    /// This member has added to the wave, and waits for its result.
    added: bool,
    /// The blocks that it had handled when it last added.
    handled: u64,
}

impl TerminationDetector {
    #[track_caller]
    pub fn new(team: &Team) -> Result<Self> {
        Ok(Self {
            words: team.alloc_slice(CHILDREN + 1)?,
            wave: 1,
            added: false,
            handled: 0,
        })
    }

    /// The same on every member, and different for each detector that a PE holds.
    #[cfg(feature = "serde")]
    pub fn name(&self) -> usize {
        self.words.object.offset().0
    }

    /// Takes the wave as far as it can go. Only an idle member may call it.
    pub fn advance(&mut self, totals: Totals) -> Progress {
        let me = self.words.team().my_pe();
        if self.added {
            return match self.read(FROM_PARENT) {
                Some(sum) => self.conclude(sum),
                None => Progress::Waiting,
            };
        }
        let own = totals.sent.wrapping_sub(self.handled) << WAVE_BITS;
        let Some(sum) = (0..self.children().len())
            .try_fold(own, |sum, child| Some(sum.wrapping_add(self.read(child)?)))
        else {
            return Progress::Waiting;
        };
        self.handled = totals.handled;
        let Some(place) = me.checked_sub(1) else {
            return self.conclude(sum);
        };
        self.write(place / CHILDREN, place % CHILDREN, sum);
        self.added = true;
        Progress::Moved
    }

    fn conclude(&mut self, sum: u64) -> Progress {
        for child in self.children() {
            self.write(child, FROM_PARENT, sum);
        }
        (self.wave, self.added) = (self.wave.wrapping_add(1), false);
        if sum == 0 {
            Progress::Ended
        } else {
            Progress::Moved
        }
    }

    fn children(&self) -> Range<usize> {
        let team = self.words.team();
        let first = team.my_pe() * CHILDREN + 1;
        first..team.n_pes().min(first + CHILDREN)
    }

    fn read(&self, index: usize) -> Option<u64> {
        // Pairs with the store in `write`, so that each wave's counts are taken after the last's.
        let word = own_word(&self.words, index).load(Acquire);
        (word as u8 == self.wave).then_some(word >> WAVE_BITS << WAVE_BITS)
    }

    fn write(&self, pe: usize, index: usize, sum: u64) {
        let word = self.words.on(pe).at(index);
        word.store(sum | u64::from(self.wave));
        transport::flush_to(self.words.team().peer(pe));
    }
}
