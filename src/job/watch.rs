//! `SIGUSR1`'s requests for reports, and the diagnosis of a wait at the launcher.

use std::ffi::{c_int, c_void};
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::{Duration, Instant};

use super::failure::report;
use crate::boot::Watch;
use crate::config::Settings;
use crate::error::{Result, error};
use crate::sys::signal;

/// The least time that the first exchange is given: processes do not start at the same instant.
const LEAST_FOR_JOINING: Duration = Duration::from_secs(1);
/// The least time for a later one, before which the other PEs may load libfabric and pin memory.
const LEAST_FOR_SETUP: Duration = Duration::from_secs(10);
/// The time between a timeout's report and the job's end, in which the other PEs report too.
const REPORTING_TIME: Duration = Duration::from_secs(1);
/// A report names no more PEs than this.
const MOST_NAMED: usize = 8;

static REPORTS_ASKED: AtomicU32 = AtomicU32::new(0);

/// How often `SIGUSR1` has arrived. Each wait that sees a new value reports itself.
#[inline]
pub(crate) fn reports_asked() -> u32 {
    REPORTS_ASKED.load(Relaxed)
}

/// Takes `SIGUSR1`, unless the program has a use for it.
pub(super) fn listen_for_report_signal() {
    extern "C" fn ask(_: c_int, _: &libc::siginfo_t, _: *mut c_void) {
        REPORTS_ASKED.fetch_add(1, Relaxed);
    }
    signal::handle_if_default(libc::SIGUSR1, ask);
}

/// Watches one exchange through the launcher.
pub(super) struct ExchangeWatch {
    what: &'static str,
    start: Instant,
    limit: Option<Duration>,
    reports_seen: u32,
    /// When the wait reported that its limit had passed.
    timed_out: Option<Instant>,
    pub gave_up: bool,
}

impl ExchangeWatch {
    pub(super) fn new() -> Self {
        static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
        static TIMEOUT: LazyLock<Option<Duration>> =
            LazyLock::new(|| Settings::from_env().ok()?.timeout);
        let (what, least) = match HAS_BEGUN.swap(true, Relaxed) {
            false => ("start-up", LEAST_FOR_JOINING),
            true => ("an exchange through the launcher", LEAST_FOR_SETUP),
        };
        Self {
            what,
            start: Instant::now(),
            limit: TIMEOUT.map(|limit| limit.max(least)),
            reports_seen: reports_asked(),
            timed_out: None,
            gave_up: false,
        }
    }
}

impl Watch for ExchangeWatch {
    fn check(&mut self, absent: &mut dyn FnMut() -> Vec<usize>) -> Result<()> {
        let (waited, asked) = (self.start.elapsed(), reports_asked());
        let times_out = self.timed_out.is_none() && self.limit.is_some_and(|limit| waited > limit);
        if std::mem::replace(&mut self.reports_seen, asked) != asked || times_out {
            let (seconds, what, absent) = (waited.as_secs_f64(), self.what, not_arrived(&absent()));
            report(format_args!("has waited {seconds:.1} s for {what}{absent}"));
        }
        if times_out {
            self.timed_out = Some(Instant::now());
        }
        self.gave_up = self
            .timed_out
            .is_some_and(|since| since.elapsed() > REPORTING_TIME);
        if self.gave_up {
            return Err(error!(
                Launch,
                "ending the job, as SYMHEAP_TIMEOUT has passed"
            ));
        }
        Ok(())
    }
}

fn not_arrived(pes: &[usize]) -> String {
    let names: Vec<_> = pes
        .iter()
        .take(MOST_NAMED)
        .map(|pe| format!("PE {pe}"))
        .collect();
    match (names.join(", "), pes.len() - names.len()) {
        _ if pes.is_empty() => ", which some PE has not reached".into(),
        (names, 0) => format!("; not arrived: {names}"),
        (names, more) => format!("; not arrived: {names} and {more} more"),
    }
}
