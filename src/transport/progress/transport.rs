//! The process's one transport, and the ways into its engine.

use super::engine::Engine;
use super::schedule;
use crate::job::{NoUnwind, Pe};
use crate::lock::{Guard, Lock};
use crate::sys;
use crate::transport::base::stage::{AtomicStage, Stage};
use crate::transport::base::topology::Topology;
use crate::transport::fabric::endpoint::Endpoint;
use crate::transport::shm::inbox::Inbox;
use crate::transport::shm::port::inbox_of;
use crate::transport::tagged::rendezvous::{Copied, CopyJob};
use crate::transport::tagged::router::Network;
use std::os::fd::RawFd;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, fence};
use std::time::{Duration, Instant};

static TRANSPORT: OnceLock<Transport> = OnceLock::new();

/// Whether any PE is reached through libfabric. It is apart so that `quiet` tests one byte.
static NETWORKED: AtomicBool = AtomicBool::new(false);

/// The bytes that a long copy moves between two polls of the network.
const COPY_STEP: usize = 1 << 20;
/// How long a thread that meets a closed transport waits for the process to exit.
const EXIT_GRACE: Duration = Duration::from_secs(2);

/// What the program has done since the progress thread last looked.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Activity {
    Nothing,
    /// It has served the network, but left frames that are not full where they were.
    Streamed,
    Polled,
    /// It has polled in a wait, and that has ended.
    Left,
}

pub(crate) struct Transport {
    pub topology: &'static Topology,
    pub(in crate::transport) stage: AtomicStage,
    /// The thread that is finalising on its way out of the process, or 0.
    exiting_thread: AtomicU32,
    /// The origin of the times that the protocol is given.
    started: Instant,
    pub(super) engine: Lock<Engine>,
    pub(super) inbox: Inbox<'static>,
    /// The engine holds control messages that found a neighbour's inbox full.
    backlog: AtomicBool,
    activity: AtomicU8,
}

/// The process's transport.
///
/// # Panics
/// Before it has started. Every handle is made after that.
#[inline]
pub(crate) fn get() -> &'static Transport {
    TRANSPORT.get().expect("symheap has been initialised")
}

#[inline(always)]
pub(crate) fn is_networked() -> bool {
    NETWORKED.load(Relaxed)
}

/// Sends all that is buffered.
#[inline(always)]
pub(crate) fn flush() {
    if is_networked() {
        get().with_open_engine(|engine| engine.network().send_all());
    }
}

impl Transport {
    pub(in crate::transport) fn install(
        topology: &'static Topology,
        network: Option<Network>,
    ) -> &'static Self {
        NETWORKED.store(network.is_some(), Relaxed);
        TRANSPORT.get_or_init(|| Self {
            topology,
            stage: AtomicStage::default(),
            exiting_thread: AtomicU32::new(0),
            started: Instant::now(),
            engine: Lock::new(Engine::new(topology, network)),
            inbox: inbox_of(topology, topology.me).expect("a PE maps its own memory"),
            backlog: AtomicBool::new(false),
            activity: AtomicU8::new(Activity::Nothing as u8),
        })
    }

    pub(in crate::transport) fn now(&self) -> Duration {
        self.started.elapsed()
    }

    /// Runs `work` in the engine, then whatever it set in motion.
    #[inline]
    pub(in crate::transport) fn with_engine<R>(&self, work: impl FnOnce(&mut Engine) -> R) -> R {
        self.work_and_leave(self.engine.lock(), work)
    }

    /// Like [`with_engine`](Self::with_engine), for work that starts something. It panics, before
    /// any memory has been lent, if the PE is closed.
    #[inline]
    #[track_caller]
    pub(in crate::transport) fn with_open_engine<R>(
        &self,
        work: impl FnOnce(&mut Engine) -> R,
    ) -> R {
        let engine = self.engine.lock();
        if self.is_closed() {
            drop(engine);
            self.refuse();
        }
        self.work_and_leave(engine, work)
    }

    /// Says that the calling thread is about to end the process.
    pub fn note_exit(&self) {
        self.exiting_thread.store(sys::thread::id(), Relaxed);
        self.engine.forget_blocked_threads();
    }

    /// Whether the calling thread holds the engine, as it may if it is in a signal handler.
    pub(in crate::transport) fn is_in_engine(&self) -> bool {
        self.engine.is_held_by_this_thread()
    }

    #[inline(always)]
    pub(super) fn work_and_leave<R>(
        &self,
        mut engine: Guard<Engine>,
        work: impl FnOnce(&mut Engine) -> R,
    ) -> R {
        NoUnwind("the transport").run(|| {
            let result = work(&mut engine);
            if let Some(copy) = self.leave(engine) {
                self.run_copies(copy);
            }
            result
        })
    }

    /// Follows up, and releases the lock. It returns a copy for this thread to run, if one waits.
    #[inline(always)]
    fn leave(&self, mut engine: Guard<Engine>) -> Option<CopyJob> {
        self.follow_up(&mut engine);
        let copy = engine.matcher.rendezvous.copies.pop_front();
        if engine.matcher.has_request {
            engine.matcher.has_request = false;
            // The server may take this thread's core at once, and needs the lock.
            drop(engine);
            self.wake_server(self.topology.me);
        }
        copy
    }

    /// Wakes the server of a same-host PE, which then sees all that this thread has stored.
    #[inline(never)]
    pub(in crate::transport) fn wake_server(&self, pe: Pe) {
        if let Some(doorbell) = self.topology.server_doorbell(pe) {
            // Pairs with `Doorbell::arm`: either this sees the sleeper, or that sees the stores.
            fence(SeqCst);
            doorbell.ring();
        }
    }

    #[inline(always)]
    fn follow_up(&self, engine: &mut Engine) {
        engine.follow_up(&self.stage);
        self.backlog
            .store(engine.router.port.has_backlog(), Relaxed);
    }

    /// Runs copies without the lock until none waits, and serves other hosts meanwhile.
    #[inline(never)]
    fn run_copies(&self, first: CopyJob) {
        let step = if is_networked() {
            COPY_STEP
        } else {
            usize::MAX
        };
        let serve = || {
            if let Some(mut engine) = self.engine.try_lock_politely() {
                engine.poll();
                self.follow_up(&mut engine);
            }
        };
        let resume = |copied: Copied| {
            let mut guard = self.engine.lock();
            let engine = &mut *guard;
            engine.matcher.rendezvous.resume(&mut engine.router, copied);
            self.leave(guard)
        };
        let mut next = Some(first);
        while let Some(copy) = next {
            next = resume(copy.run(step, serve));
        }
    }

    /// Sends what is buffered and handles what has arrived. Says whether anything had.
    #[inline]
    pub fn poll(&self) -> bool {
        if is_networked() || schedule::any() {
            self.note(Activity::Polled);
        } else if !self.has_same_host_work() {
            return false;
        }
        self.try_poll()
    }

    /// Whether control messages wait in this PE's inbox, or for room in another's.
    #[inline]
    pub(in crate::transport) fn has_same_host_work(&self) -> bool {
        self.inbox.has_message() || self.backlog.load(Relaxed)
    }

    /// Polls, unless another thread has the engine or wants it, and advances the schedules.
    pub(super) fn try_poll(&self) -> bool {
        let busy = (self.engine.try_lock_politely())
            .is_some_and(|engine| self.work_and_leave(engine, Engine::poll));
        busy | (schedule::any() && !self.is_closed() && schedule::advance_all())
    }

    /// Tells the progress thread what the program is doing.
    #[inline]
    pub fn note(&self, activity: Activity) {
        self.activity.store(activity as u8, Relaxed);
    }

    /// Serves the network and sends the frames that are full, but lets the others go on filling.
    pub(in crate::transport) fn poll_without_flushing(&self) {
        self.activity.fetch_max(Activity::Streamed as u8, Relaxed);
        self.with_open_engine(|engine| engine.network().poll());
    }

    /// Descriptors of which one becomes readable when the network has work, if the provider has them
    /// and no work now.
    pub(super) fn arm(&self) -> Option<Vec<RawFd>> {
        let armed = self.with_engine(|engine| engine.router.network.as_mut()?.endpoint().arm());
        // Some events stay pending through a poll: rxm reads those of connections every 10 ms.
        armed.filter(|descriptors| !sys::fd::poll_readable(descriptors, Duration::ZERO))
    }

    /// Sleeps for `limit`, or until the network has work.
    pub(in crate::transport) fn sleep(&self, limit: Duration) {
        match is_networked().then(|| self.arm()).flatten() {
            Some(descriptors) => _ = sys::fd::poll_readable(&descriptors, limit),
            None => std::thread::sleep(limit),
        }
    }

    /// Tells the progress thread that a wait has ended.
    #[inline]
    pub(in crate::transport) fn note_end_of_wait(&self) {
        if is_networked() {
            self.activity.store(Activity::Left as u8, Relaxed);
        }
    }

    pub(super) fn is_program_active(&self) -> bool {
        self.activity.load(Relaxed) != Activity::Nothing as u8
    }

    pub(super) fn take_activity(&self) -> Activity {
        let all = [
            Activity::Nothing,
            Activity::Streamed,
            Activity::Polled,
            Activity::Left,
        ];
        all[usize::from(self.activity.swap(Activity::Nothing as u8, Relaxed))]
    }

    /// Whether this PE has finalised, or is so far on with it that nothing new may start.
    #[inline]
    pub fn is_closed(&self) -> bool {
        self.stage.has_reached(Stage::Draining)
    }

    #[inline]
    #[track_caller]
    pub fn assert_open(&self) {
        if self.is_closed() {
            self.refuse();
        }
    }

    #[cold]
    #[track_caller]
    pub(in crate::transport) fn refuse(&self) -> ! {
        self.give_way_to_exit();
        panic!(
            "{}: symheap was used after it was finalised",
            self.topology.me
        )
    }

    /// If another thread is ending the process, this one is only a straggler. It waits for the end,
    /// so that its complaint does not spoil the exit status. It returns if the end does not come,
    /// since an exit handler may be joining it.
    pub(in crate::transport) fn give_way_to_exit(&self) {
        if ![0, sys::thread::id()].contains(&self.exiting_thread.load(Relaxed)) {
            while !self.stage.has_reached(Stage::Closed) {
                std::thread::sleep(Duration::from_millis(10));
            }
            std::thread::sleep(EXIT_GRACE);
        }
    }
}
