//! Keeps senders from getting too far ahead.
//!
//! A sender has a fixed credit of unread bytes at each receiver. Beyond it even a short message
//! goes by rendezvous, so that its send ends only when it is received.
//!
//! A tiny message takes about as much of the receiver's memory as its request to send would, so
//! holding its bytes back saves nothing. It has as much credit as a scope's requests could take.
//!
//! A *medium* message is too long to be promised the eager path, but takes it where it can. It has
//! an account of its own, so that it never uses up the credit on which short ones may count.

use super::control::Control;
use super::router::{EAGER, Router};
use crate::job::Pe;

/// What an unread message costs beside its bytes.
const OVERHEAD: usize = 128;
const TINY: usize = 64;
/// With this many sends unreceived, a scope's next one waits. Each costs the receiver an envelope.
pub(crate) const MOST_SENDS: usize = 16 << 10;

#[derive(Clone, Copy, Default)]
struct Account {
    /// Credit that this PE has used at the other.
    spent: u32,
    /// Credit that this PE has yet to give back.
    owed: u32,
}

pub(crate) struct Credit {
    /// For short messages, and for medium ones.
    limits: [usize; 2],
    tiny_limit: usize,
    /// By world rank, and then like `limits`.
    accounts: Box<[[Account; 2]]>,
}

impl Credit {
    pub fn new(n_pes: usize) -> Self {
        let share = ((64 << 20) / n_pes).max(4 * EAGER);
        Self {
            limits: [share.min(256 << 10), ((16 << 20) / n_pes).min(1 << 20)],
            tiny_limit: share.min(MOST_SENDS * (TINY + OVERHEAD)),
            accounts: vec![[Account::default(); 2]; n_pes].into(),
        }
    }

    /// Whether there is credit for an eager message.
    #[inline]
    pub fn can_afford(&self, to: Pe, len: usize) -> bool {
        let class = usize::from(len > EAGER);
        let limit = if len <= TINY {
            self.tiny_limit
        } else {
            self.limits[class]
        };
        self.accounts[to.index()][class].spent as usize + len + OVERHEAD <= limit
    }

    #[inline]
    pub fn spend(&mut self, to: Pe, len: usize) {
        self.accounts[to.index()][usize::from(len > EAGER)].spent += (len + OVERHEAD) as u32;
    }

    /// Gives back the credit of an eager message that has been received, in lots.
    #[inline]
    pub fn repay(&mut self, router: &mut Router, source: Pe, len: usize) {
        let is_medium = len > EAGER;
        let owed = &mut self.accounts[source.index()][usize::from(is_medium)].owed;
        *owed += (len + OVERHEAD) as u32;
        if *owed as usize >= self.limits[usize::from(is_medium)] / 4 {
            let bytes = std::mem::take(owed) as usize;
            Control::Credit { bytes, is_medium }.send(router, source, None);
        }
    }

    /// `None` if that much was never spent.
    pub(super) fn regain(&mut self, from: Pe, bytes: usize, is_medium: bool) -> Option<()> {
        let spent = &mut self.accounts[from.index()][usize::from(is_medium)].spent;
        *spent = spent.checked_sub(bytes.try_into().ok()?)?;
        Some(())
    }
}
