//! What a team keeps from one round to the next.

use super::slots::PAYLOAD;
use bytemuck::{Pod, Zeroable, cast_slice_mut};

/// The words before a buffer's payload: whole cache lines, with room for a leader message's head.
const FRONT: usize = 24;

/// A round's payload, aligned for any operator that a round may run.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(super) struct Buffer([u64; FRONT + PAYLOAD.next_multiple_of(8)]);

impl Buffer {
    #[inline(always)]
    pub fn words(&mut self, count: usize) -> &mut [u64] {
        self.after_head(0, count)
    }

    #[inline(always)]
    pub fn bytes(&mut self, len: usize) -> &mut [u8] {
        &mut cast_slice_mut(&mut self.0[FRONT..])[..len]
    }

    /// The `head` words that come before the payload, and `count` of that.
    #[inline(always)]
    pub fn after_head(&mut self, head: usize, count: usize) -> &mut [u64] {
        &mut self.0[FRONT - head..FRONT + count]
    }
}

pub(super) struct State {
    /// The number of the last round.
    pub epoch: u32,
    /// The origins in this member's sync area, by parity.
    pub shown: [(usize, usize); 2],
    /// The payload, this member's part of it, and another member's.
    pub buffers: Box<[Buffer; 3]>,
    /// Which of two places the last collective with windows used.
    pub window_parity: usize,
    /// Objects that the team has allocated.
    pub objects: u64,
}

impl Default for State {
    fn default() -> Self {
        Self {
            epoch: 0,
            shown: [(0, 0); 2],
            buffers: bytemuck::zeroed_box(),
            window_parity: 0,
            objects: 0,
        }
    }
}
