//! The stages of a PE's life. `transport::life` moves it through them.
//!
//! ```text
//! Running ──> Draining ──> Leaving ──> Closed
//!  │  ^                                  ^
//!  v  │                                  │
//! Suspended ─────────────────────────────┘
//! ```

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) enum Stage {
    /// Any thread may start operations. That includes the time in finalisation's barrier.
    Running,
    /// Every PE is past C's last `shmem_finalize`. It may start again, or end at any moment.
    Suspended,
    /// Every PE has entered finalisation. New operations are refused, and those under way finish.
    Draining,
    /// Nothing of this PE's is in flight. It serves the others until the same holds for all.
    Leaving,
    /// The network is closed. Memory stays mapped.
    Closed,
}

impl Stage {
    const ALL: [Self; 5] = [
        Self::Running,
        Self::Suspended,
        Self::Draining,
        Self::Leaving,
        Self::Closed,
    ];

    /// Whether other PEs may have ended, so that a broken connection is no fault.
    pub fn expects_disconnections(self) -> bool {
        !matches!(self, Self::Running | Self::Draining)
    }
}

/// It changes only under the progress engine's lock, so whoever holds that has the final word.
#[derive(Default)]
pub(crate) struct AtomicStage(AtomicU8);

impl AtomicStage {
    pub fn get(&self) -> Stage {
        Stage::ALL[usize::from(self.0.load(Relaxed))]
    }

    #[inline(always)]
    pub fn has_reached(&self, stage: Stage) -> bool {
        self.0.load(Relaxed) >= stage as u8
    }

    pub fn set(&self, stage: Stage) {
        self.0.store(stage as u8, Relaxed);
    }
}
