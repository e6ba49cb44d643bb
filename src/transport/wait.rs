//! The one wait loop: it drives progress, backs off, and reports a wait that is stuck.
//!
//! A plain store wakes nobody, so a wait spins, then yields, then sleeps in steps that are short
//! beside the time that it has already waited.

use super::{Transport, is_networked, stats};
use crate::job::{self, Pe};
use std::cell::Cell;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// How long a wait keeps its core after the last sign of life.
const YIELD_FOR: Duration = Duration::from_millis(5);
const LONGEST_SLEEP: Duration = Duration::from_millis(1);
/// When a wait starts to ask whether those that it depends on have finished.
const SUSPECT_AFTER: Duration = Duration::from_millis(200);
/// Serving another PE's RMA yields no completion; only the time that the poll took shows it.
pub(super) const BUSY_POLL: Duration = Duration::from_micros(15);

/// Raised by `SIGUSR1`: each wait that sees a new value reports itself.
static REPORTS_ASKED: AtomicU32 = AtomicU32::new(0);

thread_local! {
    /// Describing a wait may need the network, and those waits must not describe themselves.
    static REPORTING: Cell<bool> = const { Cell::new(false) };
}

/// Who can end a wait.
#[derive(Clone, Copy)]
pub(crate) enum On {
    /// The library on other PEs, whatever their programs do.
    Network,
    /// The program on a PE of this host, by a store.
    Neighbour(Pe),
    /// The program on one PE, by a message.
    Sender(Pe),
    /// The program on any PE.
    Anyone,
}

pub(crate) struct Wait<'a> {
    on: On,
    /// Completes "has waited 5 s for ...".
    describe: &'a dyn Fn() -> String,
}

impl<'a> Wait<'a> {
    #[inline(always)]
    pub fn new(on: On, describe: &'a dyn Fn() -> String) -> Self {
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

/// Makes progress and tries once. A program that loops on this is waiting, so where PEs outnumber
/// cores a failure lets another one run.
#[inline]
pub(crate) fn test(ready: impl FnOnce() -> bool) -> bool {
    let transport = super::get();
    let (busy, ready) = (transport.poll(), ready());
    if !ready && !busy && transport.site.crowded {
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
    reports_seen: u32,
    /// For [`On::Anyone`]: the PEs below this one have finished.
    finished_below: u32,
    /// Nobody is left to end the wait, unless it ended just before that was found out.
    hopeless: bool,
}

impl<'a> Backoff<'a> {
    #[inline]
    pub fn new(wait: Wait<'a>) -> Self {
        let transport = super::get();
        let site = transport.site;
        // Polling the network takes a system call, and a neighbour's store may be 100 ns away.
        let expects_store = matches!(wait.on, On::Neighbour(_)) && !site.crowded;
        Self {
            wait,
            transport,
            bare_spins: if expects_store { 64 } else { 0 },
            spins: Self::spins(transport),
            started: site.settings.stats.then(Instant::now),
            idle_since: None,
            reports_seen: REPORTS_ASKED.load(Relaxed),
            finished_below: 0,
            hopeless: false,
        }
    }

    /// About 30 µs of polls.
    #[inline]
    fn spins(transport: &Transport) -> u32 {
        match (transport.site.crowded, is_networked()) {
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
        if let Some(started) = self.started.filter(|_| self.transport.site.settings.stats) {
            stats::WAITED_NANOS.fetch_add(started.elapsed().as_nanos() as usize, Relaxed);
        }
    }

    #[cold]
    fn give_way(&mut self) {
        let now = Instant::now();
        let waited = now - *self.started.get_or_insert(now);
        let idle = now - *self.idle_since.get_or_insert(now);
        self.watch(waited);
        let polled = Instant::now();
        if self.transport.poll() || (is_networked() && polled.elapsed() > BUSY_POLL) {
            self.stir();
        } else if idle < YIELD_FOR {
            std::thread::yield_now();
        } else {
            std::thread::sleep((idle / 64).min(LONGEST_SLEEP));
        }
    }

    fn watch(&mut self, waited: Duration) {
        if self.transport.is_closed() {
            job::fatal(format_args!(
                "symheap was finalised during the wait for {}",
                self.describe()
            ));
        }
        if REPORTING.get() {
            return;
        }
        if self.hopeless {
            let who = match self.wait.on {
                On::Neighbour(pe) | On::Sender(pe) => pe.to_string(),
                _ if self.transport.site.peers.len() == 2 => {
                    Pe(1 - self.transport.site.me.0).to_string()
                }
                _ => "every other PE".into(),
            };
            job::fatal(format_args!(
                "{who} has finished, so this wait cannot end: {}",
                self.describe()
            ));
        }
        let timed_out = self
            .transport
            .site
            .settings
            .timeout
            .is_some_and(|limit| waited > limit);
        let asked = REPORTS_ASKED.load(Relaxed);
        if std::mem::replace(&mut self.reports_seen, asked) != asked || timed_out {
            job::report(format_args!(
                "has waited {:.1} s for {}",
                waited.as_secs_f64(),
                self.describe()
            ));
        }
        if timed_out {
            // The other PEs' reports are due at about the same time, and may need this one's help.
            let end = Instant::now() + Duration::from_secs(1);
            aside(|| {
                until(Wait::new(On::Network, &String::new), || {
                    Instant::now() > end
                })
            });
            job::fatal("ending the job, as SYMHEAP_TIMEOUT has passed");
        }
        self.hopeless = waited > SUSPECT_AFTER && self.is_hopeless();
    }

    fn describe(&self) -> String {
        aside(self.wait.describe)
    }

    fn is_hopeless(&mut self) -> bool {
        let transport = self.transport;
        if transport.finishing.load(Relaxed) {
            return false;
        }
        match self.wait.on {
            On::Network => false,
            On::Neighbour(pe) | On::Sender(pe) => transport.has_finished(pe),
            On::Anyone => {
                let others = self.finished_below..transport.site.peers.len() as u32;
                let running = |&pe: &Pe| pe != transport.site.me && !transport.has_finished(pe);
                match others.map(Pe).find(running) {
                    Some(pe) => self.finished_below = pe.0,
                    // This thread's own operations on its PE are complete already.
                    None => return is_only_thread(),
                }
                false
            }
        }
    }
}

/// Runs `body` with its waits unwatched.
fn aside<R>(body: impl FnOnce() -> R) -> R {
    let before = REPORTING.replace(true);
    let result = body();
    REPORTING.set(before);
    result
}

fn is_only_thread() -> bool {
    let ours = 1 + usize::from(super::ofi::progress::is_running());
    std::fs::read_dir("/proc/self/task").is_ok_and(|threads| threads.count() <= ours)
}

/// Takes `SIGUSR1`, unless the program has a use for it.
pub(super) fn listen_for_report_signal() {
    extern "C" fn ask(_: libc::c_int) {
        REPORTS_ASKED.fetch_add(1, Relaxed);
    }
    // SAFETY: zeros are a valid `sigaction`, and the handler only touches an atomic.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGUSR1, std::ptr::null(), &mut action);
        if action.sa_sigaction == libc::SIG_DFL {
            action.sa_sigaction = ask as extern "C" fn(libc::c_int) as usize;
            action.sa_flags = libc::SA_RESTART;
            libc::sigaction(libc::SIGUSR1, &action, std::ptr::null_mut());
        }
    }
}
