//! The thread that serves other hosts, and sends what is buffered, while the program computes.
//!
//! It sleeps in steps that grow while nothing happens, and stays out of the way while the program
//! polls. It blocks on the provider's wait object only after a quiet spell: otherwise every message
//! would wake it, even those that the program is about to handle.

use crate::error::{Result, error};
use crate::transport::Transport;
use crate::transport::progress::engine::Engine;
use crate::transport::wait::BUSY_POLL;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

const SHORTEST_NAP: Duration = Duration::from_micros(20);
/// The longest that a request waits for this thread.
const LONGEST_NAP: Duration = Duration::from_millis(3);
/// How long it keeps polling after a request, in case the next is already on its way.
const LINGER: Duration = Duration::from_micros(60);
const BLOCK_AFTER: Duration = Duration::from_millis(50);
/// The longest that a buffered operation waits, since logging one wakes nobody. A wake-up can cost
/// a virtual machine 0.1 ms.
const BLOCK_FOR_MILLIS: libc::c_int = 20;
const CHECK_PEERS_EVERY: Duration = Duration::from_millis(100);

static THREAD: Mutex<Option<JoinHandle<()>>> = Mutex::new(None);

/// Starts the thread, unless it is running.
pub(crate) fn start(transport: &'static Transport) -> Result<()> {
    let mut running = THREAD.lock().unwrap();
    if running.is_none() {
        let builder = thread::Builder::new().name("symheap".into());
        let spawned = with_signals_blocked(|| {
            builder.spawn(|| crate::job::NoUnwind("the progress thread").run(|| serve(transport)))
        });
        *running = Some(
            spawned.map_err(|cause| error!(System, "cannot start the progress thread: {cause}"))?,
        );
    }
    Ok(())
}

pub(crate) fn is_running() -> bool {
    THREAD.lock().unwrap().is_some()
}

/// Waits for the thread, which ends once the transport is closed.
pub(crate) fn join() {
    let running = THREAD.lock().unwrap().take();
    if let Some(running) = running {
        running.thread().unpark();
        let _ = running.join();
    }
}

/// A new thread inherits the mask, so the program's signals go to the program's threads.
fn with_signals_blocked<R>(spawn: impl FnOnce() -> R) -> R {
    // SAFETY: zeros are a valid signal set, and both pointers are valid or null.
    unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, &mut before);
        let result = spawn();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        result
    }
}

fn serve(transport: &Transport) {
    let (mut nap, mut checked) = (SHORTEST_NAP, Instant::now());
    let mut quickest = Duration::MAX;
    let (mut quiet_since, mut armed) = (Instant::now(), None::<Vec<libc::pollfd>>);
    while !transport.is_closed() {
        let mut stirred = match &mut armed {
            // SAFETY: the array has that length, and the protocol stays open while this thread runs.
            Some(fds) => unsafe {
                libc::poll(fds.as_mut_ptr(), fds.len() as _, BLOCK_FOR_MILLIS) != 0
            },
            None => {
                thread::park_timeout(nap);
                false
            }
        };
        nap = (2 * nap).min(LONGEST_NAP);
        if transport.polled.swap(false, Relaxed) {
            (nap, stirred) = (LONGEST_NAP, true);
        } else if serve_burst(transport, &mut quickest) || stirred {
            (nap, stirred) = (SHORTEST_NAP, true);
        }
        if stirred {
            (quiet_since, armed) = (Instant::now(), None);
        } else if armed.is_none() && quiet_since.elapsed() > BLOCK_AFTER {
            // A schedule may wait for a neighbour's note, which would not wake this thread.
            let arm = |engine: &mut Engine| {
                engine
                    .schedules
                    .is_empty()
                    .then(|| engine.protocol().arm())?
            };
            (quiet_since, armed) = (Instant::now(), transport.in_engine(arm));
        }
        let elapsed = checked.elapsed();
        if elapsed >= CHECK_PEERS_EVERY {
            checked += elapsed;
            transport.in_engine(|engine| {
                // Time in which this PE was stopped itself counts against nobody.
                engine
                    .protocol()
                    .check_peers(elapsed.min(5 * CHECK_PEERS_EVERY));
                // A program that only ever fills its log polls without flushing.
                engine.poll();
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
        let busy = transport.poll_engine();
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
            || transport.polled.load(Relaxed)
        {
            return last_busy.is_some();
        }
    }
}
