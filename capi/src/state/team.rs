//! A team, as the routines use it.

use std::ffi::c_int;
use std::sync::OnceLock;

use symheap::bridge::device::DeviceTeam;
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
    /// Set by the team's first call that needs its GPUs.
    pub gpus: OnceLock<DeviceTeam>,
}

impl Team {
    pub fn new(core: bridge::Team, config: TeamConfig) -> Self {
        Self {
            peers: core.peers().collect(),
            core,
            config,
            gpus: OnceLock::new(),
        }
    }

    /// `count` elements for each member.
    pub fn for_all(&self, routine: Routine, count: usize) -> usize {
        let n = self.peers.len();
        count.checked_mul(n).unwrap_or_else(|| {
            fail!(
                routine,
                "{count} elements for each of {n} PEs are more than memory can hold"
            )
        })
    }

    #[inline]
    pub fn check_root(&self, routine: Routine, root: c_int) -> usize {
        let (root, n) = (root as usize, self.peers.len());
        if root >= n {
            fail!(
                routine,
                "root {} is out of range: the team has PEs 0 to {}",
                root as c_int,
                n - 1
            );
        }
        root
    }

    /// One PE speaks for the team, since all of them get the same error.
    pub fn report(&self, routine: Routine, message: impl std::fmt::Display) {
        if self.core.my_pe() == 0 {
            bridge::report(format_args!("{routine}: {message}"));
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
