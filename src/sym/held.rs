//! Which of C's locks this PE holds. If it finishes with one, those that wait for it are told.

use crate::heap::Offset;
use crate::job::Pe;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

const SLOTS: usize = 16;

/// Tokens, or zeros. A lock that finds its slot in use displaces the other, whose waiters are then
/// not told.
static HELD: [AtomicU64; SLOTS] = [const { AtomicU64::new(0) }; SLOTS];

pub(crate) fn tokens() -> Vec<u64> {
    let slots = HELD.iter().map(|slot| slot.load(Relaxed));
    slots.filter(|&token| token != 0).collect()
}

/// A lock's offset and home, in one word that is not 0: its token.
#[derive(Clone, Copy)]
pub(crate) struct LockId(pub(super) u64);

impl LockId {
    /// An offset has 48 bits, of which alignment fixes three.
    const OFFSET_BITS: u32 = 45;

    #[inline]
    pub fn new(home: Pe, offset: Offset) -> Self {
        Self(((u64::from(home.0) + 1) << Self::OFFSET_BITS) | (offset.0 as u64 / 8))
    }
}

#[cfg(feature = "bridge")]
impl LockId {
    #[inline]
    fn slot(self) -> &'static AtomicU64 {
        &HELD[(self.0.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SLOTS.ilog2())) as usize]
    }

    /// Notes that this PE has taken the lock.
    #[inline]
    pub fn hold(self) {
        self.slot().store(self.0, Relaxed);
    }

    /// Notes that this PE is about to release it.
    #[inline]
    pub fn let_go(self) {
        if self.slot().load(Relaxed) == self.0 {
            self.slot().store(0, Relaxed);
        }
    }

    /// Forgets the locks in memory that is being freed, where others may come to lie.
    pub fn forget_within(start: Offset, len: usize) {
        for slot in &HELD {
            let offset = (slot.load(Relaxed) % (1 << Self::OFFSET_BITS)) as usize * 8;
            if (start.0..start.0 + len).contains(&offset) {
                slot.store(0, Relaxed);
            }
        }
    }
}
