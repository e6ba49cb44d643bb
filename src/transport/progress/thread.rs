//! The thread that serves other hosts, sends what is buffered and advances schedules while the program
//! computes. A job on one host has none until a schedule needs it.
//!
//! While the program polls, the thread only [looks in](super::lookout) now and then. Otherwise it
//! blocks on the provider's wait object. Where there is none, and after a neighbour's control
//! message, which wakes nobody, it sleeps in steps that grow while nothing happens.

use super::engine::Engine;
use super::linger::Linger;
use super::lookout::{LONGEST_NAP, Lookout};
use super::schedule;
use super::transport::{Activity, Transport, is_networked};
use crate::error::{Result, error};
use crate::job::{self, NoUnwind};
use crate::sys;
use crate::transport::base::stage::Stage;
use crate::transport::base::stats::FABRIC_MESSAGES;
use std::os::fd::RawFd;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

const SHORTEST_NAP: Duration = Duration::from_micros(20);
/// How long it [lingers](Linger) after a request.
const LINGER: Duration = Duration::from_micros(60);
/// When nothing has happened for this long, it blocks for longer than a nap.
const IDLE_AFTER: Duration = Duration::from_millis(50);
/// The longest that a buffered operation waits, since submitting one wakes nobody. A wake-up can
/// cost a virtual machine 0.1 ms.
const BLOCK_FOR: Duration = Duration::from_millis(20);
/// How long the program may go on without a flush before this thread insists on one.
const FLUSH_EVERY: Duration = Duration::from_millis(8);
const CHECK_PEERS_EVERY: Duration = Duration::from_millis(100);
/// Serving another PE's RMA yields no completion; only a poll that takes this long shows it.
pub(crate) const BUSY_POLL: Duration = Duration::from_micros(15);

static THREAD: Mutex<Option<JoinHandle<()>>> = Mutex::new(None);
/// It is set for as long as the thread should go on.
static RUNNING: AtomicBool = AtomicBool::new(false);

/// Starts the thread, unless it is running.
pub(crate) fn start(transport: &'static Transport) -> Result<()> {
    let mut running = THREAD.lock().unwrap();
    if running.is_none() {
        RUNNING.store(true, Relaxed);
        let builder = thread::Builder::new().name("symheap".into());
        // The thread inherits the mask, so the program's signals go to the program's threads.
        let spawned = sys::signal::with_all_blocked(|| {
            builder.spawn(|| NoUnwind("the progress thread").run(|| serve(transport)))
        });
        *running = Some(
            spawned.map_err(|cause| error!(System, "cannot start the progress thread: {cause}"))?,
        );
    }
    Ok(())
}

impl Transport {
    /// Has the schedules advance although the program now computes, unless it has asked for no thread.
    #[inline]
    pub fn leave_schedules_to_thread(&'static self) {
        self.note(Activity::Left);
        if !is_running() && !self.topology.settings.manual_progress {
            start(self).unwrap_or_else(|error| job::fatal(error));
        }
    }
}

pub(crate) fn is_running() -> bool {
    RUNNING.load(Relaxed)
}

/// Ends the thread, and waits for it.
pub(crate) fn stop() {
    // The lock is released before the join, which a signal handler may interrupt to exit.
    let running = THREAD.lock().unwrap().take();
    if let Some(running) = running {
        RUNNING.store(false, Relaxed);
        running.thread().unpark();
        let _ = running.join();
    }
}

fn serve(transport: &Transport) {
    sys::thread::prefer_short_slices();
    let (mut nap, mut quickest, mut lookout) = (SHORTEST_NAP, Duration::MAX, Lookout::default());
    let [mut checked, mut flushed, mut quiet_since] = [Instant::now(); 3];
    let (mut may_block, mut expects_neighbour) = (false, false);
    let mut linger = Linger::new(16);
    while is_running() {
        let mut stirred = match may_block.then(|| arm(transport, nap)).flatten() {
            Some((descriptors, limit)) => {
                let is_idle = quiet_since.elapsed() > IDLE_AFTER;
                sys::fd::poll_readable(&descriptors, if is_idle { limit } else { LONGEST_NAP })
            }
            None => {
                thread::park_timeout(nap);
                false
            }
        };
        nap = (2 * nap).min(LONGEST_NAP);
        let activity = transport.take_activity();
        if activity != Activity::Nothing {
            (nap, stirred) = (lookout.saw_program(transport.now(), may_block), true);
        }
        if [Activity::Nothing, Activity::Left].contains(&activity) {
            expects_neighbour |= transport.has_same_host_work();
            let (sent, has_schedules) = (FABRIC_MESSAGES.load(Relaxed), schedule::any());
            let has_served = serve_burst(transport, &mut quickest, &mut linger);
            stirred |= has_served;
            if FABRIC_MESSAGES.load(Relaxed) != sent && !transport.is_program_active() {
                lookout.answered(transport.now());
            }
            if (stirred && activity == Activity::Nothing) || (has_served && has_schedules) {
                nap = SHORTEST_NAP;
            }
        }
        let now = Instant::now();
        if [Activity::Polled, Activity::Left].contains(&activity) {
            flushed = now;
        } else if now - flushed > FLUSH_EVERY {
            // A program that streams to one PE may hold the engine whenever this thread tries it.
            flushed = now;
            stirred |= transport.with_engine(Engine::poll);
        }
        if stirred {
            quiet_since = now;
        }
        expects_neighbour &= nap < LONGEST_NAP;
        may_block = lookout.may_block(activity, transport.now()) && !expects_neighbour;
        if now - checked >= CHECK_PEERS_EVERY {
            job::exit_notice::heed();
            // Time in which this PE was stopped itself counts against nobody.
            let elapsed = (now - std::mem::replace(&mut checked, now)).min(5 * CHECK_PEERS_EVERY);
            transport.with_engine(|engine| {
                let is_over = [Stage::Suspended, Stage::Closed].contains(&transport.stage.get());
                if is_networked() && !is_over {
                    engine.network().pass_time(elapsed);
                    engine.poll();
                }
            });
        }
    }
}

/// The descriptors to block on, and the longest that an idle thread may do so; `None` if it should
/// take its nap instead.
fn arm(transport: &Transport, nap: Duration) -> Option<(Vec<RawFd>, Duration)> {
    // A schedule may wait for a neighbour.
    let limit = match schedule::any() {
        false => BLOCK_FOR,
        true if nap == LONGEST_NAP => LONGEST_NAP,
        true => return None,
    };
    Some((transport.arm()?, limit))
}

/// Polls until things go quiet, the program takes over, or it is time for the thread's other
/// duties. Says whether anything happened. `quickest` is the shortest poll so far.
fn serve_burst(transport: &Transport, quickest: &mut Duration, linger: &mut Linger) -> bool {
    let (started, mut last_busy) = (Instant::now(), None);
    let (mut has_lingered, mut has_paid) = (false, false);
    loop {
        let before = Instant::now();
        let busy = transport.try_poll();
        let now = Instant::now();
        // Every poll is slow where system calls are, and the first after a sleep has cold caches.
        // A poll that found the engine taken says nothing about that, so the figure drifts upwards.
        *quickest =
            (now - before).min(quickest.saturating_add(*quickest / 8 + Duration::from_nanos(100)));
        let slow = 3 * *quickest
            + if last_busy.is_some() {
                BUSY_POLL
            } else {
                4 * BUSY_POLL
            };
        if busy || now - before > slow {
            (last_busy, has_paid) = (Some(now), has_lingered);
        } else {
            has_lingered = true;
        }
        let Some(then) = last_busy else { return false };
        if now - then
            > if linger.is_due() {
                LINGER
            } else {
                Duration::ZERO
            }
            || now - started > CHECK_PEERS_EVERY
            || transport.is_program_active()
        {
            linger.note(has_paid);
            return true;
        }
    }
}
