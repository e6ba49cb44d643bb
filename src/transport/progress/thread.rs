//! The thread that serves other hosts, and sends what is buffered, while the program computes.
//!
//! It sleeps in steps that grow while nothing happens, and stays out of the way while the program
//! polls. It blocks on the provider's wait object only after a quiet spell: otherwise every message
//! would wake it, even those that the program is about to handle.

use super::engine::Engine;
use super::transport::{Activity, Transport};
use crate::error::{Result, error};
use crate::job::NoUnwind;
use crate::sys;
use crate::transport::base::stage::Stage;
use crate::transport::fabric::endpoint::Endpoint;
use std::os::fd::RawFd;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

const SHORTEST_NAP: Duration = Duration::from_micros(20);
/// The longest that a request waits for this thread.
const LONGEST_NAP: Duration = Duration::from_millis(3);
/// How long it keeps polling after a request, in case the next is already on its way.
const LINGER: Duration = Duration::from_micros(60);
const BLOCK_AFTER: Duration = Duration::from_millis(50);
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

pub(crate) fn is_running() -> bool {
    RUNNING.load(Relaxed)
}

/// Ends the thread, and waits for it.
pub(crate) fn stop() {
    if let Some(running) = THREAD.lock().unwrap().take() {
        RUNNING.store(false, Relaxed);
        running.thread().unpark();
        let _ = running.join();
    }
}

fn serve(transport: &Transport) {
    let (mut nap, mut quickest) = (SHORTEST_NAP, Duration::MAX);
    let [mut checked, mut flushed, mut quiet_since] = [Instant::now(); 3];
    let mut armed = None::<Vec<RawFd>>;
    while is_running() {
        let mut stirred = match &armed {
            Some(descriptors) => sys::fd::poll_readable(descriptors, BLOCK_FOR),
            None => {
                thread::park_timeout(nap);
                false
            }
        };
        nap = (2 * nap).min(LONGEST_NAP);
        let activity = transport.take_activity();
        if activity != Activity::Nothing {
            (nap, stirred) = (LONGEST_NAP, true);
        } else if serve_burst(transport, &mut quickest) || stirred {
            (nap, stirred) = (SHORTEST_NAP, true);
        }
        let now = Instant::now();
        if activity == Activity::Polled {
            flushed = now;
        } else if now - flushed > FLUSH_EVERY {
            // A program that streams to one PE may hold the engine whenever this thread tries it.
            flushed = now;
            stirred |= transport.with_engine(Engine::poll);
        }
        if stirred {
            (quiet_since, armed) = (now, None);
        } else if armed.is_none() && now - quiet_since > BLOCK_AFTER {
            // A schedule may wait for a neighbour's message, which would not wake this thread.
            let arm = |engine: &mut Engine| {
                (engine.schedules.is_empty()).then(|| engine.network().endpoint().arm())?
            };
            (quiet_since, armed) = (now, transport.with_engine(arm));
        }
        if now - checked >= CHECK_PEERS_EVERY {
            // Time in which this PE was stopped itself counts against nobody.
            let elapsed = (now - std::mem::replace(&mut checked, now)).min(5 * CHECK_PEERS_EVERY);
            transport.with_engine(|engine| {
                if transport.stage.get() != Stage::Suspended {
                    engine.network().pass_time(elapsed);
                    engine.poll();
                }
            });
        }
    }
}

/// Polls until things go quiet, the program takes over, or it is time for the thread's other
/// duties. Says whether anything happened. `quickest` is the shortest poll so far.
fn serve_burst(transport: &Transport, quickest: &mut Duration) -> bool {
    let (started, mut last_busy) = (Instant::now(), None);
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
            last_busy = Some(now);
        }
        if last_busy.is_none_or(|then| now - then > LINGER)
            || now - started > CHECK_PEERS_EVERY
            || transport.is_program_active()
        {
            return last_busy.is_some();
        }
    }
}
