//! What a team keeps from one round to the next.

use bytemuck::{Pod, Zeroable};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(super) struct Buffer(pub [u64; 64]);

pub(super) struct State {
    /// The number of the last round.
    pub epoch: u32,
    /// The origins in this member's sync area, by parity.
    pub shown: [(usize, usize); 2],
    /// The payload, this member's part of it, and another member's.
    pub buffers: Box<[Buffer; 3]>,
    /// Objects that the team has allocated.
    pub objects: u64,
}

impl Default for State {
    fn default() -> Self {
        Self {
            epoch: 0,
            shown: [(0, 0); 2],
            buffers: bytemuck::zeroed_box(),
            objects: 0,
        }
    }
}
