//! The word by which the two ends of a same-host message settle who copies what.

use crate::heap::{Block, Offset};
use crate::job::Pe;
use crate::transport::base::topology::Topology;
use crate::transport::shm::cross_memory::mapped;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

const OFFERED: u64 = 0;
/// The receiver is reading the first half, and the second is anyone's.
const READING: u64 = 1;
/// The bytes have moved elsewhere, or their second half is spoken for.
const CLOSED: u64 = 2;

/// A word in the sender's pool. It only excludes, so its operations are relaxed: the control
/// messages order the bytes.
#[derive(Clone, Copy)]
pub(super) struct Claim(&'static AtomicU64);

impl Claim {
    /// A new claim of this PE's, if the pool has room.
    pub fn offer(topology: &'static Topology) -> Option<(Block, Self)> {
        let block = topology.segment.pool.take(8).ok()?;
        let word = &block.region().words()[0];
        word.store(OFFERED, Relaxed);
        Some((block, Self(word)))
    }

    /// The claim that a sender has named.
    pub fn of(topology: &Topology, sender: Pe, Offset(at): Offset) -> Option<Self> {
        let word = mapped(topology, sender, at, 8).filter(|_| at.is_multiple_of(8))?;
        Some(Self(&word.words()[0]))
    }

    fn change(self, from: u64, to: u64) -> bool {
        self.0.compare_exchange(from, to, Relaxed, Relaxed).is_ok()
    }

    /// The receiver wins the right to read the bytes where they are.
    pub fn start_reading(self) -> bool {
        self.change(OFFERED, READING)
    }

    /// The sender takes its bytes back before the receiver has started.
    pub fn withdraw(self) -> bool {
        self.change(OFFERED, CLOSED)
    }

    /// Either end wins the second half.
    pub fn take_second_half(self) -> bool {
        self.change(READING, CLOSED)
    }
}

/// Where the second half of a message starts.
pub(super) fn middle(len: usize) -> usize {
    (len / 2) & !63
}
