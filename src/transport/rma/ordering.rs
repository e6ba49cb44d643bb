//! Contexts, and waiting for operations to complete.
//!
//! A context is one bit. The network stamps what it has in flight with the bits of the contexts
//! that contributed, so a context owns nothing, and one that is forgotten loses nothing.

use crate::heap::table::Entry;
use crate::transport::net::{Protocol, Ticket};
use crate::transport::wait::{self, On, Wait};
use crate::transport::{Peer, Transport, is_networked};
use std::collections::VecDeque;
use std::panic::Location;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{self, AtomicUsize};

/// A stream of operations that can be completed on its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Ctx(pub(crate) u8);

/// A set of contexts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Contexts(pub(crate) u64);

impl Ctx {
    pub const DEFAULT: Self = Self(0);

    /// Another context. Two that are 63 apart share a bit, and wait for each other's operations.
    pub fn fresh() -> Self {
        static MADE: AtomicUsize = AtomicUsize::new(0);
        Self((1 + MADE.fetch_add(1, Relaxed) % 63) as u8)
    }

    /// The context as a number, for storage.
    #[cfg(feature = "bridge")]
    pub fn number(self) -> u8 {
        self.0
    }

    #[cfg(feature = "bridge")]
    #[inline(always)]
    pub fn from_number(number: u8) -> Self {
        Self(number % 64)
    }

    #[inline(always)]
    pub fn alone(self) -> Contexts {
        Contexts(1 << self.0)
    }
}

impl Contexts {
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self(!0);
}

/// Counts the bytes of the caller's memory that the network is still using.
#[derive(Default)]
pub(crate) struct Completion(AtomicUsize);

impl Completion {
    /// Counts `bytes` more, and returns the pointer by which the network will count them off.
    #[inline]
    pub(crate) fn expect(this: Option<&Self>, bytes: usize) -> *const Self {
        this.map_or(std::ptr::null(), |this| {
            this.0.fetch_add(bytes, Relaxed);
            this
        })
    }

    /// # Safety
    /// `this` is null, or came from [`expect`](Self::expect) and still counts these bytes. Its
    /// owner may free it the moment that the count is 0.
    #[inline]
    pub(crate) unsafe fn count_off(this: *const Self, bytes: usize) {
        if !this.is_null() {
            // SAFETY: the owner waits for this. Release pairs with Acquire in `is_done`.
            unsafe { (*this).0.fetch_sub(bytes, Release) };
        }
    }

    #[inline]
    pub fn is_done(&self) -> bool {
        // Pairs with Release in `count_off`.
        self.0.load(Acquire) == 0
    }

    /// `what` names the operations, for the report of a stuck wait.
    #[inline]
    #[track_caller]
    pub fn wait(&self, what: impl std::fmt::Display) {
        self.wait_at(what, Location::caller());
    }

    #[inline]
    pub fn wait_at(&self, what: impl std::fmt::Display, caller: &Location) {
        wait::until(
            Wait::new(On::Network, &|| format!("{what} at {caller}")),
            || self.is_done(),
        );
    }
}

/// Completes these contexts' operations, and is a full memory fence.
#[inline(always)]
#[track_caller]
pub(crate) fn quiet(contexts: Contexts) {
    quiet_network(contexts);
    // Pairs with the same fence on another PE: of two that put, quiet and get, one sees the other.
    atomic::fence(SeqCst);
}

/// The part of [`quiet`] that waits.
#[inline(always)]
#[track_caller]
pub(crate) fn quiet_network(contexts: Contexts) {
    if is_networked() {
        crate::transport::get().settle(contexts);
    }
}

/// Orders the writes that came before ahead of those that follow, for each destination.
#[inline(always)]
pub(crate) fn fence() {
    // Pairs with the Acquire load by which the destination sees a later write.
    atomic::fence(Release);
    if is_networked() {
        crate::transport::get().with_protocol(Protocol::fence);
    }
}

/// Sends what is buffered for a PE, because it is probably waiting for it.
#[inline(always)]
pub(crate) fn flush_to(peer: &Peer) {
    if !peer.is_same_host() {
        crate::transport::get().with_protocol(|protocol| protocol.flush_to(peer.pe()));
    }
}

/// Sends all that is buffered. A wait starts with it, since one that is over at once never polls.
#[inline(always)]
pub(crate) fn flush() {
    if is_networked() {
        crate::transport::get().with_protocol(Protocol::send_all);
    }
}

/// What waits for earlier operations to complete.
#[derive(Default)]
pub(crate) struct Settling {
    quiets: Vec<(Ticket, *const Completion)>,
    /// Ledger words to clear, with the value to find there; oldest first.
    drops: VecDeque<(Ticket, Entry<'static>, u64)>,
}

impl Settling {
    pub fn resolve(&mut self, protocol: &Protocol) {
        // Drops come first, so that a quiet that returns has seen to those made before it.
        while let Some((_, word, id)) = self.drops.pop_front_if(|drop| protocol.has_settled(drop.0))
        {
            word.clear(id);
        }
        self.quiets.retain(|&(ticket, done)| {
            let settled = protocol.has_settled(ticket);
            if settled {
                // SAFETY: `settle` is waiting for this.
                unsafe { Completion::count_off(done, 1) };
            }
            !settled
        });
    }
}

impl Transport {
    #[inline(never)]
    #[track_caller]
    fn settle(&self, contexts: Contexts) {
        self.assert_open();
        let done = Completion::default();
        self.in_engine(|engine| {
            let ticket = engine.protocol().ticket(contexts);
            if !engine.protocol().has_settled(ticket) {
                let counted = Completion::expect(Some(&done), 1);
                engine.settling.quiets.push((ticket, counted));
            }
        });
        done.wait("quiet");
    }

    /// Clears a ledger word that holds `id` once all of this PE's operations so far are complete.
    /// It waits for no other PE.
    pub fn clear_when_quiet(&self, word: Entry<'static>, id: u64) {
        if !is_networked() {
            return word.clear(id);
        }
        self.in_engine(|engine| {
            if !self.is_closed() {
                let ticket = engine.protocol().ticket(Contexts::ALL);
                engine.settling.drops.push_back((ticket, word, id));
            }
        });
    }

    /// Gives the protocol work that follows all that threads have logged, and waits while its
    /// queues are over their limit.
    #[track_caller]
    pub(crate) fn with_protocol(&self, work: impl FnOnce(&mut Protocol)) {
        self.assert_open();
        let has_room = self.in_engine(|engine| {
            let protocol = engine.protocol();
            protocol.drain_rings();
            work(protocol);
            protocol.has_room()
        });
        if !has_room {
            let has_room = || self.in_engine(|engine| engine.protocol().has_room());
            wait::until(
                Wait::new(On::Network, &|| "room in the network's queues".into()),
                has_room,
            );
        }
    }
}
