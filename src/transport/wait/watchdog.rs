//! Watches a wait that goes on: reports it when asked, and ends the job if it cannot end.

use super::finalize::{self, has_finished};
use super::on::{On, Wait};
use crate::job::{self, Pe};
use crate::transport::base::peer::Peer;
use crate::transport::base::stage::Stage;
use crate::transport::progress::thread;
use crate::transport::progress::transport::Transport;
use crate::{sys, trace};
use std::cell::Cell;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

/// When a wait starts to ask whether those that it depends on have finished or died.
const SUSPECT_AFTER: Duration = Duration::from_millis(200);
/// How often it looks for each neighbour's process. A look takes as long as a round trip.
const LOOK_EVERY: Duration = Duration::from_millis(200);
/// The time that a launcher gets to end the job itself, since it knows why a PE died.
const LAUNCHERS_TURN: Duration = Duration::from_secs(1);

/// What else a long wait does now and then, for a layer above that may know why it cannot end.
pub(crate) static ALSO_CHECK: OnceLock<fn()> = OnceLock::new();

thread_local! {
    /// Describing a wait may need the network, and those waits must not describe themselves.
    static REPORTING: Cell<bool> = const { Cell::new(false) };
}

/// Who has finished without ending a wait.
#[derive(Clone, Copy)]
enum Deserter {
    One(Pe),
    Holder(Pe),
    /// All the others of these.
    Every(&'static str),
}

pub(super) struct Watchdog {
    reports_seen: u32,
    /// Of several PEs that could end the wait, those before this position have finished.
    finished_below: usize,
    /// Nobody is left to end the wait, unless it ended just before that was found out.
    deserted: Option<Deserter>,
    /// The neighbour whose process was looked for last.
    checked: u32,
    /// How long the wait will have lasted at the next look.
    next_look: Duration,
    /// How long the wait had lasted when that process was found missing.
    missing_since: Option<Duration>,
}

impl Watchdog {
    #[inline]
    pub fn new() -> Self {
        let reports_seen = job::reports_asked();
        Self {
            reports_seen,
            finished_below: 0,
            deserted: None,
            checked: 0,
            next_look: Duration::ZERO,
            missing_since: None,
        }
    }

    /// The caller tests its condition between two calls.
    pub fn check(&mut self, transport: &Transport, wait: &Wait, waited: Duration) {
        job::exit_notice::heed();
        let describe = || aside(wait.describe);
        if transport.stage.has_reached(Stage::Closed) {
            transport.give_way_to_exit();
            job::fatal(format_args!(
                "symheap was finalised during the wait for {}",
                describe()
            ));
        }
        if REPORTING.get() {
            return;
        }
        let topology = transport.topology;
        if let Some(deserter) = self.deserted {
            let who = match deserter {
                Deserter::One(pe) => pe.to_string(),
                Deserter::Holder(pe) => format!("{pe}, which holds the lock,"),
                Deserter::Every(kind) => format!("every other {kind}"),
            };
            let how = match topology.segment.layout.globals.is_empty() {
                true => "",
                // Only a C program has symmetric variables.
                false => " (by shmem_finalize or exit)",
            };
            job::fatal(format_args!(
                "{who} has finished{how}, so this wait cannot end: {}",
                describe()
            ));
        }
        if self
            .missing_since
            .is_some_and(|since| waited > since + LAUNCHERS_TURN)
        {
            job::fatal(format_args!(
                "{} has died during the wait for {}",
                topology.name(Pe(self.checked)),
                describe()
            ));
        }
        let timed_out = topology
            .settings
            .timeout
            .is_some_and(|limit| waited > limit);
        let asked = job::reports_asked();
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
            while Instant::now() < end {
                transport.poll();
                std::thread::sleep(Duration::from_millis(1));
            }
            job::fatal("ending the job, as SYMHEAP_TIMEOUT has passed");
        }
        if waited > SUSPECT_AFTER && !transport.is_closed() {
            finalize::attend(transport);
            trace::flush(false);
            ALSO_CHECK.get().inspect(|check| aside(check));
            self.deserted = self.deserter(transport, wait.on);
            self.look_for_a_neighbour(transport, waited);
        }
    }

    fn deserter(&mut self, transport: &Transport, on: On) -> Option<Deserter> {
        if finalize::is_inside() {
            return None;
        }
        let world = || transport.topology.peers.iter().map(Peer::pe);
        match on {
            On::Network => None,
            On::Neighbour(pe, _) | On::Sender(pe) => {
                has_finished(transport, pe).then_some(Deserter::One(pe))
            }
            On::Members(peers) => {
                self.all_of(transport, peers.iter().map(|peer| peer.pe()), "member")
            }
            On::Holder(lock) => finalize::holder_of(lock)
                .map(Deserter::Holder)
                .or_else(|| self.all_of(transport, world(), "PE")),
            On::Anyone => self.all_of(transport, world(), "PE"),
        }
    }

    /// Whether the others of `pes` have finished, and no thread here could end the wait instead.
    fn all_of(
        &mut self,
        transport: &Transport,
        pes: impl Iterator<Item = Pe> + Clone,
        kind: &'static str,
    ) -> Option<Deserter> {
        let me = transport.topology.me;
        let done = |&pe: &Pe| pe == me || has_finished(transport, pe);
        let rest = pes.clone().skip(self.finished_below);
        self.finished_below += rest.take_while(done).count();
        // Of this thread's own operations on its PE, only messages may still be under way.
        if pes.clone().nth(self.finished_below).is_some()
            || transport.has_same_host_work()
            || !is_only_thread()
        {
            return None;
        }
        let mut others = pes.filter(|&pe| pe != me);
        Some(match (others.next(), others.next()) {
            (Some(pe), None) => Deserter::One(pe),
            _ => Deserter::Every(kind),
        })
    }

    /// Some launchers let the other PEs run on when one is killed. Each look checks one more.
    fn look_for_a_neighbour(&mut self, transport: &Transport, waited: Duration) {
        if self.missing_since.is_some() || waited < self.next_look {
            return;
        }
        let peers = &transport.topology.peers;
        let neighbours = peers.iter().filter_map(Peer::process).count();
        self.next_look = waited + LOOK_EVERY / neighbours as u32;
        let later = peers.iter().cycle().skip(self.checked as usize + 1);
        let (pe, process) = later
            .filter_map(|peer| Some((peer.pe(), peer.process()?)))
            .next()
            .expect("this PE is on its own host");
        self.checked = pe.0;
        self.missing_since = (!sys::process::exists(process)).then_some(waited);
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
    sys::thread::count().is_some_and(|threads| threads <= 1 + usize::from(thread::is_running()))
}
