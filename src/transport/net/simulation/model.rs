//! The ordering table, as a check of what one thread's puts have left in one PE's memory.
//!
//! Puts are numbered from 1, and each writes its number to all its words. So a word shows which put
//! came last, and the numbers that can be seen say which others must have arrived.

use crate::heap::{Offset, Region};
use crate::job::Pe;
use crate::transport::base::context::{Contexts, Ctx};
use std::ops::Range;

/// The words that puts go to. One more, behind them, takes signals.
pub(super) const WORDS: usize = 40;

struct Put {
    words: Range<usize>,
    ctx: Ctx,
    /// It must not land before those with a lower number than this.
    follows: u64,
    /// A quiet has promised that it has arrived.
    is_complete: bool,
}

/// Words of one PE that only one thread writes to.
pub(super) struct Area {
    pub target: Pe,
    pub start: Offset,
    memory: Region<'static>,
    puts: Vec<Put>,
    /// The number of the first put after the last fence.
    fenced: u64,
    /// Those with a lower number than this must have arrived, because a later one has been seen.
    implied: u64,
    checked: [u64; WORDS + 1],
}

impl Area {
    pub const BYTES: usize = 8 * (WORDS + 1);

    pub fn new(target: Pe, start: Offset, segment: Region<'static>) -> Self {
        let memory = segment.slice(start.0..start.0 + Self::BYTES);
        Self {
            target,
            start,
            memory,
            puts: Vec::new(),
            fenced: 1,
            implied: 1,
            checked: [0; _],
        }
    }

    /// The number of the next put.
    pub fn next(&self) -> u64 {
        self.puts.len() as u64 + 1
    }

    /// Records a put, and returns its number.
    pub fn put(&mut self, words: Range<usize>, ctx: Ctx) -> u64 {
        self.puts.push(Put {
            words,
            ctx,
            follows: self.fenced,
            is_complete: false,
        });
        self.next() - 1
    }

    /// Records an atomic write, which follows all earlier puts with or without a fence.
    pub fn signal(&mut self, ctx: Ctx) -> u64 {
        let (words, follows) = (WORDS..WORDS + 1, self.next());
        self.puts.push(Put {
            words,
            ctx,
            follows,
            is_complete: false,
        });
        follows
    }

    pub fn fence(&mut self) {
        self.fenced = self.next();
    }

    /// Checks the end of a quiet that began when `next` was the next number.
    pub fn quiet(&mut self, next: u64, contexts: Contexts) {
        for put in &mut self.puts[..next as usize - 1] {
            put.is_complete |= contexts.overlap(put.ctx.alone());
        }
        if contexts == Contexts::ALL {
            self.fenced = self.fenced.max(next);
        }
        self.check(true);
    }

    pub fn check_all_arrived(&mut self) {
        self.quiet(self.next(), Contexts::ALL);
    }

    /// Checks a word of a get that began when `next` was the next number: it sees the puts before it.
    pub fn check_get(&self, word: usize, value: u64, next: u64) {
        self.check_word(word, value, "get", |number, _| number < next);
    }

    /// Panics unless a word may hold `value` once the puts that `has_arrived` picks have.
    fn check_word(
        &self,
        word: usize,
        value: u64,
        what: &str,
        has_arrived: impl Fn(u64, &Put) -> bool,
    ) {
        let is_due = |&(index, put): &(usize, &Put)| {
            put.words.contains(&word) && has_arrived(index as u64 + 1, put)
        };
        // Of puts with no fence between them, any may be the last to land.
        let oldest = self
            .puts
            .iter()
            .enumerate()
            .rfind(is_due)
            .map_or(0, |(_, put)| put.follows);
        let writer = value
            .checked_sub(1)
            .map(|index| self.puts.get(index as usize));
        assert!(
            value >= oldest
                && writer.is_none_or(|put| put.is_some_and(|put| put.words.contains(&word))),
            "{what}: word {word} on {} holds put {value}, and must hold {oldest} or a later one",
            self.target
        );
    }

    /// Checks the memory as it is now, if it has changed or `anyway`.
    pub fn check(&mut self, anyway: bool) {
        let mut now = [0; WORDS + 1];
        Region::from(&mut now[..]).copy_from(self.memory);
        if std::mem::replace(&mut self.checked, now) == now && !anyway {
            return;
        }
        let seen = now
            .iter()
            .filter_map(|&value| self.puts.get((value as usize).checked_sub(1)?));
        self.implied = seen.map(|put| put.follows).fold(self.implied, u64::max);
        for (word, value) in now.into_iter().enumerate() {
            self.check_word(word, value, "order", |number, put| {
                put.is_complete || number < self.implied
            });
        }
    }
}
