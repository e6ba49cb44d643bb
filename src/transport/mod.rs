//! Untyped put, get, atomics and matched messages: by loads and stores within a host, through
//! libfabric between hosts.
//!
//! One-sided operations on a mapped PE touch nothing here but its [`Peer`]. Small ones on other PEs
//! go to a log that the thread owns. Everything else happens in the [`Engine`], under one lock that
//! waiting threads only ever try.

pub(crate) mod base;
pub(crate) mod fabric;
pub(crate) mod net;
mod progress;
pub(crate) mod rma;
mod shm;
pub(crate) mod tagged;
pub(crate) use base::stats;
pub(crate) mod wait;

pub(crate) use rma::ordering::{
    Completion, Contexts, Ctx, fence, flush, flush_to, quiet, quiet_network,
};
pub(crate) use rma::peer::{Batch, Operands, Peer};

use crate::config::Settings;
use crate::job::{NoUnwind, Pe};
pub(crate) use base::segment::Segment;
use progress::engine::Engine;
use spin::mutex::{SpinMutex, SpinMutexGuard};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

static TRANSPORT: OnceLock<Transport> = OnceLock::new();

/// Whether any PE is reached through libfabric. It is apart so that `quiet` tests one byte.
static NETWORKED: AtomicBool = AtomicBool::new(false);

/// What start-up has learnt and built.
pub(crate) struct Topology {
    pub me: Pe,
    pub settings: Settings,
    pub segment: Segment,
    /// Every PE, by world rank.
    pub peers: Box<[Peer]>,
    /// The machine's name for each host, by [`Peer::host`].
    pub host_names: Box<[String]>,
    /// PEs outnumber this machine's cores, so spinning would only keep the awaited one from running.
    pub oversubscribed: bool,
    /// This PE's share of the machine's cores.
    pub cores: usize,
}

pub(crate) struct Transport {
    pub topology: &'static Topology,
    /// Not the standard lock, whose release is a locked instruction on the path of every message.
    engine: SpinMutex<Engine>,
    /// Threads that are blocked on `engine`. Pollers stand back for them, as the lock is not fair.
    wanting: AtomicU32,
    inbox: shm::Inbox<'static>,
    /// The engine holds notes that found a neighbour's inbox full.
    backlog: AtomicBool,
    /// Set by the program's polls and cleared by the progress thread, which then keeps out.
    polled: AtomicBool,
    /// This PE has begun to finalise.
    finishing: AtomicBool,
    /// This PE has finalised.
    closed: AtomicBool,
}

/// The process's transport.
///
/// # Panics
/// Before [`Transport::start`]. Every handle is made after it.
#[inline]
pub(crate) fn get() -> &'static Transport {
    TRANSPORT.get().expect("symheap has been initialised")
}

#[inline(always)]
pub(crate) fn is_networked() -> bool {
    NETWORKED.load(Relaxed)
}

impl Topology {
    #[inline]
    pub fn peer(&self, pe: Pe) -> &Peer {
        &self.peers[pe.index()]
    }

    /// `PE 3 on host NAME`.
    pub fn name(&self, pe: Pe) -> String {
        format!("{pe} on host {}", self.host_names[self.peer(pe).host()])
    }
}

impl Transport {
    pub fn start(
        topology: &'static Topology,
        protocol: Option<net::Protocol>,
    ) -> crate::Result<&'static Self> {
        NETWORKED.store(protocol.is_some(), Relaxed);
        let transport = TRANSPORT.get_or_init(|| Self {
            topology,
            engine: SpinMutex::new(Engine::new(topology, protocol)),
            wanting: AtomicU32::new(0),
            inbox: shm::inbox_of(topology, topology.me),
            backlog: AtomicBool::new(false),
            polled: AtomicBool::new(false),
            finishing: AtomicBool::new(false),
            closed: AtomicBool::new(false),
        });
        wait::listen_for_report_signal();
        if is_networked() && !topology.settings.manual_progress {
            progress::thread::start(transport)?;
        }
        Ok(transport)
    }

    /// Runs `work` in the engine, then whatever it set in motion.
    #[inline]
    fn in_engine<R>(&self, work: impl FnOnce(&mut Engine) -> R) -> R {
        let mut engine = self
            .engine
            .try_lock()
            .unwrap_or_else(|| self.wait_for_engine());
        NoUnwind("the transport").run(|| {
            let result = work(&mut engine);
            engine.follow_up();
            self.backlog.store(engine.has_backlog(), Relaxed);
            result
        })
    }

    /// The holder never waits for anything, but may be copying, or may have lost its core.
    #[cold]
    fn wait_for_engine(&self) -> SpinMutexGuard<'_, Engine> {
        self.wanting.fetch_add(1, Relaxed);
        let mut tries = 0u32;
        loop {
            if let Some(engine) = (!self.engine.is_locked())
                .then(|| self.engine.try_lock())
                .flatten()
            {
                self.wanting.fetch_sub(1, Relaxed);
                return engine;
            }
            tries = tries.saturating_add(1);
            match tries {
                ..64 => std::hint::spin_loop(),
                64..128 => std::thread::yield_now(),
                _ => std::thread::sleep(Duration::from_micros(50)),
            }
        }
    }

    /// Sends what is buffered and handles what has arrived. Says whether anything had.
    #[inline]
    pub fn poll(&self) -> bool {
        if is_networked() {
            self.polled.store(true, Relaxed);
        } else if !self.inbox.has_mail() && !self.backlog.load(Relaxed) {
            return false;
        }
        self.poll_engine()
    }

    fn poll_engine(&self) -> bool {
        if self.wanting.load(Relaxed) != 0 {
            return false;
        }
        let Some(mut engine) = self.engine.try_lock() else {
            return false;
        };
        let busy = NoUnwind("the transport").run(|| engine.poll());
        self.backlog.store(engine.has_backlog(), Relaxed);
        busy
    }

    /// Lets PEs that wait for this one know that it will start nothing more.
    pub fn begin_finishing(&self) {
        self.finishing.store(true, Relaxed);
        self.in_engine(Engine::announce_finish);
    }

    /// Serves the network until every PE has called this, then closes it.
    pub fn close(&'static self) -> crate::Result<()> {
        if is_networked() {
            self.in_engine(|engine| engine.protocol().expect_disconnections());
            progress::thread::start(self)?;
            crate::job::allgather(&[0])?;
        }
        self.closed.store(true, Relaxed);
        self.topology.peers.iter().for_each(Peer::close);
        progress::thread::join();
        self.in_engine(Engine::close);
        Ok(())
    }

    #[inline]
    pub fn is_closed(&self) -> bool {
        self.closed.load(Relaxed)
    }

    #[inline]
    #[track_caller]
    pub fn assert_open(&self) {
        assert!(
            !self.is_closed(),
            "{}: symheap was used after it was finalised",
            self.topology.me
        );
    }
}
