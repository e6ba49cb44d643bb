//! A team, as the routines use it.

use std::ffi::c_int;

use symheap::bridge::{self, Peer};

use crate::error::{Routine, fail};

/// `shmem_team_config_t`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct TeamConfig {
    /// Only remembered: a team can have any number of contexts.
    num_contexts: c_int,
}

pub struct Team {
    pub core: bridge::Team,
    pub peers: Box<[&'static Peer]>,
    pub config: TeamConfig,
}

impl Team {
    pub fn new(core: bridge::Team, config: TeamConfig) -> Self {
        Self {
            peers: core.peers().collect(),
            core,
            config,
        }
    }

    /// The member numbered `pe`. Ends the job if there is none.
    pub fn peer(&self, routine: Routine, pe: c_int) -> &'static Peer {
        let last = self.peers.len() - 1;
        let found = self.peers.get(pe as usize);
        found.unwrap_or_else(|| {
            fail!(
                routine,
                "PE {pe} is out of range: the team has PEs 0 to {last}"
            )
        })
    }
}
