//! Who works with whom in a test between pairs, and how its operations are grouped.

use super::options::{Direction, Options};
use std::ops::Range;
use symheap::World;

#[derive(Clone, Copy)]
pub struct Shape {
    pub window: usize,
    pub batch: usize,
    /// It is for latency, so messages go to and fro.
    pub alone: bool,
}

impl Shape {
    pub const SINGLE: Self = Self {
        window: 1,
        batch: 1,
        alone: true,
    };

    pub fn new(options: &Options, size: usize) -> Self {
        let fitting = ((16 << 20) / size).clamp(1, 64);
        let batch = options.batch.or(options.window).unwrap_or(fitting);
        let window = options.window.unwrap_or((fitting / batch).max(1) * batch);
        Self {
            window,
            batch,
            alone: false,
        }
    }

    /// How many batches are in flight.
    pub fn depth(self) -> usize {
        self.window / self.batch
    }

    /// The slots of each batch of `count` operations.
    pub fn batches(self, count: usize) -> impl Iterator<Item = Range<usize>> {
        let firsts = (0..self.window).step_by(self.batch).cycle();
        let lefts = (1..=count).rev().step_by(self.batch);
        firsts
            .zip(lefts)
            .map(move |(first, left)| first..first + left.min(self.batch))
    }
}

/// This PE's part in the tests.
#[derive(Clone, Copy)]
pub struct Role {
    pub partner: usize,
    /// It starts operations on its partner.
    pub starts: bool,
    /// Its partner starts operations on it.
    pub serves: bool,
}

impl Role {
    pub fn new(world: &World, pairs: usize, direction: Direction) -> Self {
        let (me, half) = (world.my_pe(), world.n_pes() / 2);
        let (is_first, is_paired) = (me < half, me < 2 * half && me % half < pairs);
        let starts = |is_first| {
            is_paired
                && (direction == Direction::Both || is_first == (direction == Direction::Forward))
        };
        Self {
            partner: if is_first { me + half } else { me - half },
            starts: starts(is_first),
            serves: starts(!is_first),
        }
    }
}
