//! Holds back every member's producers while any member has a long backlog.
//!
//! Handlers never wait, so only this keeps what they forward to a slow member bounded.

use super::rings::own_word;
use crate::{Result, SymSlice, Team, transport};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

pub(crate) struct Throttle {
    /// How many members are holding the producers back.
    holds: SymSlice<u64>,
    /// Whether this member is one of them.
    is_holding: AtomicBool,
}

impl Throttle {
    #[track_caller]
    pub fn new(team: &Team) -> Result<Self> {
        Ok(Self {
            holds: team.alloc_slice(1)?,
            is_holding: AtomicBool::new(false),
        })
    }

    /// Holds the producers from when this member's backlog is `long` until it is half that, and says
    /// whether it does. One thread at a time may call it.
    #[inline]
    pub fn follow(&self, backlog: usize, long: usize) -> bool {
        let was_holding = self.is_holding.load(Relaxed);
        let holds = backlog > if was_holding { long / 2 } else { long };
        if holds != was_holding {
            self.tell_all(holds);
        }
        holds
    }

    #[cold]
    fn tell_all(&self, holds: bool) {
        self.is_holding.store(holds, Relaxed);
        for pe in 0..self.holds.team().n_pes() {
            (self.holds.on(pe).at(0)).add(if holds { 1 } else { u64::MAX });
        }
        transport::flush();
    }

    pub fn holds_producers(&self) -> bool {
        own_word(&self.holds, 0).load(Relaxed) != 0
    }
}
