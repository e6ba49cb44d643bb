//! Keeps senders from getting too far ahead.
//!
//! A sender has a fixed credit of unread bytes at each receiver. Beyond it even a short message
//! goes by rendezvous, so that its send ends only when it is received.
//!
//! A tiny message takes about as much of the receiver's memory as its request to send would, so
//! holding its bytes back saves nothing. It has as much credit as a scope's requests could take.

use super::control::Control;
use super::router::Router;
use crate::job::Pe;

/// The longest message that travels with its envelope on any channel and transport.
pub(super) const EAGER: usize = 8 << 10;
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
    limit: usize,
    tiny_limit: usize,
    /// By world rank.
    accounts: Box<[Account]>,
}

impl Credit {
    pub fn new(n_pes: usize) -> Self {
        let share = ((64 << 20) / n_pes).max(4 * EAGER);
        Self {
            limit: share.min(256 << 10),
            tiny_limit: share.min(MOST_SENDS * (TINY + OVERHEAD)),
            accounts: vec![Account::default(); n_pes].into(),
        }
    }

    /// Whether only a lack of credit keeps a message from being eager.
    pub fn is_short(&self, to: Pe, len: usize) -> bool {
        len <= EAGER && !self.can_afford(to, len)
    }

    /// Whether a message that needs credit may be eager.
    #[inline]
    pub fn can_afford(&self, to: Pe, len: usize) -> bool {
        let limit = if len <= TINY {
            self.tiny_limit
        } else {
            self.limit
        };
        len <= EAGER && self.accounts[to.index()].spent as usize + len + OVERHEAD <= limit
    }

    #[inline]
    pub fn spend(&mut self, to: Pe, len: usize) {
        self.accounts[to.index()].spent += (len + OVERHEAD) as u32;
    }

    /// Gives back the credit of an eager message that has been received, in lots.
    #[inline]
    pub fn repay(&mut self, router: &mut Router, source: Pe, len: usize) {
        let owed = &mut self.accounts[source.index()].owed;
        *owed += (len + OVERHEAD) as u32;
        if *owed as usize >= self.limit / 4 {
            Control::Credit(std::mem::take(owed) as usize).send(router, source, None);
        }
    }

    /// `None` if that much was never spent.
    pub(super) fn regain(&mut self, from: Pe, bytes: usize) -> Option<()> {
        let spent = &mut self.accounts[from.index()].spent;
        *spent = spent.checked_sub(bytes.try_into().ok()?)?;
        Some(())
    }
}
