//! The one wait loop: it drives progress and backs off.
//!
//! A plain store wakes nobody, so a wait spins, then yields, then sleeps in steps that are short
//! beside the time that it has already waited.

pub(crate) mod finalize;
pub(crate) mod request;
mod watchdog;

pub(crate) use watchdog::listen_for_report_signal;

use super::{Peer, Transport, is_networked, stats};
use crate::job::Pe;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use watchdog::Watch;

/// How long a wait keeps its core after the last sign of life.
pub(crate) const YIELD_FOR: Duration = Duration::from_millis(5);
const LONGEST_SLEEP: Duration = Duration::from_millis(1);
/// Serving another PE's RMA yields no completion; only the time that the poll took shows it.
pub(crate) const BUSY_POLL: Duration = Duration::from_micros(15);

/// Who can end a wait.
#[derive(Clone, Copy)]
pub(crate) enum On<'a> {
    /// The library on other PEs, whatever their programs do.
    Network,
    /// The program on a PE of this host, by a store.
    Neighbour(Pe),
    /// The program on one PE, by a message.
    Sender(Pe),
    /// The program on any of these PEs, or on this one.
    Members(&'a [&'static Peer]),
    /// The program on the PE that holds this lock.
    Holder(finalize::LockId),
    /// The program on any PE.
    Anyone,
}

pub(crate) struct Wait<'a> {
    on: On<'a>,
    /// Completes "has waited 5 s for ...".
    describe: &'a dyn Fn() -> String,
}

impl<'a> Wait<'a> {
    #[inline(always)]
    pub fn new(on: On<'a>, describe: &'a dyn Fn() -> String) -> Self {
        Self { on, describe }
    }
}

/// Returns when `ready` does.
#[inline(always)]
pub(crate) fn until(wait: Wait, mut ready: impl FnMut() -> bool) {
    if ready() {
        return;
    }
    let mut backoff = Backoff::new(wait);
    loop {
        backoff.pause();
        if ready() {
            return backoff.finish();
        }
    }
}

/// Waits for the program on any PE, until `found` returns something.
#[inline(always)]
pub(crate) fn for_value<R>(
    describe: &dyn Fn() -> String,
    mut found: impl FnMut() -> Option<R>,
) -> R {
    let mut result = None;
    super::flush();
    until(Wait::new(On::Anyone, describe), || {
        result = found();
        result.is_some()
    });
    result.expect("the wait has ended")
}

/// Makes progress and tries once. A program that loops on this is waiting, so where PEs outnumber
/// cores a failure lets another one run.
#[inline]
pub(crate) fn test(ready: impl FnOnce() -> bool) -> bool {
    let transport = super::get();
    let (busy, ready) = (transport.poll(), ready());
    if !ready && !busy && transport.topology.oversubscribed {
        std::thread::yield_now();
    }
    ready
}

/// The state of one wait, for loops that do work of their own between pauses.
pub(crate) struct Backoff<'a> {
    wait: Wait<'a>,
    transport: &'static Transport,
    /// Pauses left that neither poll nor yield.
    bare_spins: u32,
    /// Pauses left that do not yield.
    spins: u32,
    /// Read only once the spins are over, or for statistics.
    started: Option<Instant>,
    idle_since: Option<Instant>,
    watch: Watch,
}

impl<'a> Backoff<'a> {
    #[inline]
    pub fn new(wait: Wait<'a>) -> Self {
        let transport = super::get();
        let topology = transport.topology;
        // Polling the network takes a system call, and a neighbour's store may be 100 ns away.
        let expects_store = matches!(wait.on, On::Neighbour(_)) && !topology.oversubscribed;
        Self {
            wait,
            transport,
            bare_spins: if expects_store { 64 } else { 0 },
            spins: Self::spins(transport),
            started: topology.settings.stats.then(Instant::now),
            idle_since: None,
            watch: Watch::new(),
        }
    }

    /// About 30 µs of polls.
    #[inline]
    fn spins(transport: &Transport) -> u32 {
        match (transport.topology.oversubscribed, is_networked()) {
            (true, _) => 0,
            (false, true) => 128,
            (false, false) => 1024,
        }
    }

    #[inline]
    pub fn pause(&mut self) {
        if self.bare_spins > 0 {
            self.bare_spins -= 1;
        } else if self.spins > 0 {
            self.spins -= 1;
            if self.transport.poll() || is_networked() {
                return;
            }
        } else {
            return self.give_way();
        }
        std::hint::spin_loop();
    }

    /// Notes that the caller got somewhere, so that the next pauses are short again.
    #[inline]
    pub fn stir(&mut self) {
        self.spins = Self::spins(self.transport);
        self.idle_since = None;
    }

    #[inline]
    pub fn finish(&self) {
        if let Some(started) = self
            .started
            .filter(|_| self.transport.topology.settings.stats)
        {
            stats::WAITED_NANOS.fetch_add(started.elapsed().as_nanos() as usize, Relaxed);
        }
    }

    #[cold]
    fn give_way(&mut self) {
        let now = Instant::now();
        let waited = now - *self.started.get_or_insert(now);
        let idle = now - *self.idle_since.get_or_insert(now);
        self.watch.check(self.transport, &self.wait, waited);
        let polled = Instant::now();
        if self.transport.poll() || (is_networked() && polled.elapsed() > BUSY_POLL) {
            self.stir();
        } else if idle < YIELD_FOR {
            std::thread::yield_now();
            self.spins = Self::spins(self.transport) / 8;
        } else {
            std::thread::sleep((idle / 64).min(LONGEST_SLEEP));
        }
    }
}
