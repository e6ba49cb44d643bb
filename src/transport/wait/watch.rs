//! Watches a wait that goes on: reports it when asked, and ends the job if it cannot end.

use super::{On, Wait};
use crate::job::{self, Pe};
use crate::transport::Transport;
use std::cell::Cell;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// When a wait starts to ask whether those that it depends on have finished or died.
const SUSPECT_AFTER: Duration = Duration::from_millis(200);
/// The time that a launcher gets to end the job itself, since it knows why a PE died.
const LAUNCHERS_TURN: Duration = Duration::from_secs(1);

/// Raised by `SIGUSR1`: each wait that sees a new value reports itself.
static REPORTS_ASKED: AtomicU32 = AtomicU32::new(0);

thread_local! {
    /// Describing a wait may need the network, and those waits must not describe themselves.
    static REPORTING: Cell<bool> = const { Cell::new(false) };
}

pub(super) struct Watch {
    reports_seen: u32,
    /// For [`On::Anyone`]: the PEs below this one have finished.
    finished_below: u32,
    /// Nobody is left to end the wait, unless it ended just before that was found out.
    hopeless: bool,
    /// The neighbour whose process was looked for last.
    checked: u32,
    /// How long the wait had lasted when that process was found missing.
    missing_since: Option<Duration>,
}

impl Watch {
    #[inline]
    pub fn new() -> Self {
        let reports_seen = REPORTS_ASKED.load(Relaxed);
        Self {
            reports_seen,
            finished_below: 0,
            hopeless: false,
            checked: 0,
            missing_since: None,
        }
    }

    /// The caller tests its condition between two calls.
    pub fn check(&mut self, transport: &Transport, wait: &Wait, waited: Duration) {
        let describe = || aside(wait.describe);
        if transport.is_closed() {
            job::fatal(format_args!(
                "symheap was finalised during the wait for {}",
                describe()
            ));
        }
        if REPORTING.get() {
            return;
        }
        let site = transport.site;
        if self.hopeless {
            let who = match wait.on {
                On::Neighbour(pe) | On::Sender(pe) => pe.to_string(),
                _ if site.peers.len() == 2 => Pe(1 - site.me.0).to_string(),
                _ => "every other PE".into(),
            };
            job::fatal(format_args!(
                "{who} has finished, so this wait cannot end: {}",
                describe()
            ));
        }
        if self
            .missing_since
            .is_some_and(|since| waited > since + LAUNCHERS_TURN)
        {
            job::fatal(format_args!(
                "{} has died during the wait for {}",
                site.name(Pe(self.checked)),
                describe()
            ));
        }
        let timed_out = site.settings.timeout.is_some_and(|limit| waited > limit);
        let asked = REPORTS_ASKED.load(Relaxed);
        if std::mem::replace(&mut self.reports_seen, asked) != asked || timed_out {
            job::report(format_args!(
                "has waited {:.1} s for {}",
                waited.as_secs_f64(),
                describe()
            ));
        }
        if timed_out {
            // The other PEs' reports are due at about the same time, and may need this one's help.
            let end = Instant::now() + Duration::from_secs(1);
            aside(|| {
                super::until(Wait::new(On::Network, &String::new), || {
                    Instant::now() > end
                })
            });
            job::fatal("ending the job, as SYMHEAP_TIMEOUT has passed");
        }
        if waited > SUSPECT_AFTER {
            self.hopeless = self.is_hopeless(transport, wait.on);
            self.look_for_a_neighbour(transport, waited);
        }
    }

    fn is_hopeless(&mut self, transport: &Transport, on: On) -> bool {
        if transport.finishing.load(Relaxed) {
            return false;
        }
        match on {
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

    /// Some launchers let the other PEs run on when one is killed. Each call checks one more.
    fn look_for_a_neighbour(&mut self, transport: &Transport, waited: Duration) {
        if self.missing_since.is_some() {
            return;
        }
        let peers = &transport.site.peers;
        let later = peers.iter().cycle().skip(self.checked as usize + 1);
        let (pe, process) = later
            .filter_map(|peer| Some((peer.pe(), peer.process()?)))
            .next()
            .expect("this PE is near");
        self.checked = pe.0;
        // SAFETY: signal 0 only asks whether the process exists.
        let missing = unsafe { libc::kill(process as libc::pid_t, 0) } != 0;
        self.missing_since = missing.then_some(waited);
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
    let ours = 1 + usize::from(crate::transport::ofi::progress::is_running());
    std::fs::read_dir("/proc/self/task").is_ok_and(|threads| threads.count() <= ours)
}

/// Takes `SIGUSR1`, unless the program has a use for it.
pub(in crate::transport) fn listen_for_report_signal() {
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
