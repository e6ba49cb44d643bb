//! How a wait spends its time.
//!
//! A plain store wakes nobody, so a wait spins, then yields, then sleeps in steps that are short
//! beside the time that it has already waited. A doorbell cuts the sleep short if it waits for a
//! neighbour, and the provider's wait object otherwise. Waking takes many round trips' time, so a
//! wait that serves requests stays awake for twice the gap between the last two.

use super::on::{On, Wait};
use super::starvation;
use super::watchdog::Watchdog;
use crate::trace;
use crate::transport::base::doorbell::Armed;
use crate::transport::base::stats;
use crate::transport::progress::thread::BUSY_POLL;
use crate::transport::progress::transport::{self, Transport, is_networked};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// How long a wait keeps its core after the last sign of life.
const YIELD_FOR: Duration = Duration::from_millis(5);
/// Requests that come at most this far apart keep a wait on a core of its own awake for the next.
const LONGEST_GAP: Duration = Duration::from_millis(250);
const SHORTEST_SLEEP: Duration = Duration::from_micros(20);
const LONGEST_SLEEP: Duration = Duration::from_millis(1);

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
    // A wait that is over at once never polls.
    transport::flush();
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
    let transport = transport::get();
    let (busy, ready) = (transport.poll(), ready());
    if !ready && !busy && transport.topology.is_oversubscribed() {
        std::thread::yield_now();
    }
    ready
}

/// The state of one wait.
struct Backoff<'a> {
    wait: Wait<'a>,
    transport: &'static Transport,
    /// Pauses left that neither poll nor yield.
    bare_spins: u32,
    /// Pauses left that do not yield.
    spins: u32,
    /// Read only once the spins are over, or for statistics.
    started: Option<Duration>,
    idle_since: Option<Duration>,
    served_at: Option<Duration>,
    awake_until: Duration,
    /// The doorbell that the next pause sleeps on. The caller tests its condition before then.
    armed: Option<Armed>,
    /// The doorbell has rung for others, as it may all the time, so the next sleep ignores it.
    is_disturbed: bool,
    /// A poll has found work since the wait last gave way.
    has_served: bool,
    watchdog: Watchdog,
}

impl<'a> Backoff<'a> {
    #[inline]
    fn new(wait: Wait<'a>) -> Self {
        let transport = transport::get();
        let topology = transport.topology;
        // Polling the network takes a system call, and a neighbour's store may be 100 ns away.
        let expects_store = matches!(wait.on, On::Neighbour(..)) && !topology.is_oversubscribed();
        Self {
            wait,
            transport,
            bare_spins: if expects_store { 64 } else { 0 },
            spins: Self::spins(transport),
            started: trace::is_on().then(|| transport.now()),
            idle_since: None,
            served_at: None,
            awake_until: Duration::ZERO,
            armed: None,
            has_served: false,
            is_disturbed: false,
            watchdog: Watchdog::new(),
        }
    }

    /// About 30 µs of polls.
    #[inline]
    fn spins(transport: &Transport) -> u32 {
        match (transport.topology.is_oversubscribed(), is_networked()) {
            (true, _) => 0,
            (false, true) => 128,
            (false, false) => 1024,
        }
    }

    #[inline]
    fn pause(&mut self) {
        if self.bare_spins > 0 {
            self.bare_spins -= 1;
        } else if self.spins > 0 {
            self.spins -= 1;
            let busy = self.transport.poll();
            self.has_served |= busy;
            if busy || is_networked() {
                return;
            }
        } else {
            return self.give_way();
        }
        std::hint::spin_loop();
    }

    /// Notes that the wait got somewhere, so that the next pauses are short again.
    #[inline]
    fn stir(&mut self) {
        self.spins = Self::spins(self.transport);
        self.idle_since = None;
    }

    #[inline]
    fn finish(&self) {
        self.transport.note_end_of_wait();
        if let Some(started) = self.started.filter(|_| trace::is_on()) {
            self.record(started);
        }
    }

    #[cold]
    fn record(&self, started: Duration) {
        let time = self.transport.now() - started;
        stats::WAITED_NANOS.fetch_add(time.as_nanos() as usize, Relaxed);
        let (On::Neighbour(pe, _) | On::Sender(pe)) = self.wait.on else {
            return trace::waited(time, None);
        };
        trace::waited(time, Some(pe));
    }

    #[cold]
    fn give_way(&mut self) {
        let (transport, now) = (self.transport, self.transport.now());
        let waited = now - *self.started.get_or_insert(now);
        self.watchdog.check(transport, &self.wait, waited);
        let has_served = std::mem::take(&mut self.has_served);
        let (armed, polled) = (self.armed.take(), transport.now());
        let busy = transport.poll();
        if busy || has_served {
            self.note_service(now);
        }
        let idle = now - *self.idle_since.get_or_insert(now);
        if busy || (is_networked() && transport.now() - polled > BUSY_POLL) {
            self.stir();
        } else if (idle < YIELD_FOR || now < self.awake_until)
            && starvation::try_yield(transport.topology.pes_per_core, polled, || transport.now())
        {
            self.spins = Self::spins(transport) / 8;
        } else if has_served {
            // The next request is probably on its way.
            self.stir();
        } else {
            self.sleep(armed, (idle / 64).clamp(SHORTEST_SLEEP, LONGEST_SLEEP));
        }
    }

    fn note_service(&mut self, now: Duration) {
        self.idle_since = None;
        let gap = self.served_at.replace(now).map(|then| now - then);
        if let Some(gap) = gap.filter(|&gap| gap <= LONGEST_GAP)
            && !self.transport.topology.is_oversubscribed()
        {
            self.awake_until = self.awake_until.max(now + 2 * gap);
        }
    }

    fn sleep(&mut self, armed: Option<Armed>, step: Duration) {
        let doorbell = match self.wait.on {
            On::Neighbour(_, doorbell) => Some(doorbell),
            On::Sender(pe) => self.transport.topology.doorbell(pe),
            _ => None,
        };
        if let Some(armed) = armed {
            // Other hosts ring no bell, so a job that has any keeps its short steps.
            let has_rung = armed.sleep(if is_networked() { step } else { LONGEST_SLEEP });
            self.is_disturbed = has_rung && step > SHORTEST_SLEEP;
        } else if let Some(doorbell) = doorbell.filter(|_| !std::mem::take(&mut self.is_disturbed))
        {
            self.armed = Some(doorbell.arm());
        } else {
            self.transport.sleep(step);
        }
    }
}
