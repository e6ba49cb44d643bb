//! Untyped put, get, atomics and matched messages: by loads and stores within a host, through
//! libfabric between hosts.
//!
//! One-sided operations on a mapped PE touch nothing here but its [`Peer`]. Small ones on other PEs
//! go to a log that the thread owns. Everything else happens in the [`Hub`], under one lock that
//! waiting threads only ever try.

mod completion;
mod hub;
pub(crate) mod message;
pub(crate) mod ofi;
mod peer;
mod shm;
pub(crate) mod stats;
pub(crate) mod wait;

pub(crate) use completion::{Completion, Contexts, Ctx, fence, flush, hurry, quiet, quiet_network};
pub(crate) use peer::{Batch, Operands, Peer};

use crate::config::Settings;
use crate::heap::{Layout, Mapping, Pool};
use crate::job::{NoUnwind, Pe};
use hub::Hub;
use spin::mutex::{SpinMutex, SpinMutexGuard};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

static TRANSPORT: OnceLock<Transport> = OnceLock::new();

/// Whether any PE is reached through libfabric. It is apart so that `quiet` tests one byte.
static NETWORKED: AtomicBool = AtomicBool::new(false);

/// What start-up has learnt and built.
pub(crate) struct Site {
    pub me: Pe,
    pub settings: Settings,
    pub layout: Layout,
    pub memory: &'static Mapping,
    pub pool: Pool,
    /// Every PE, by world rank.
    pub peers: Box<[Peer]>,
    /// The machine's name for each host, by [`Peer::host`].
    pub host_names: Box<[String]>,
    /// PEs outnumber this machine's cores, so spinning would only keep the awaited one from running.
    pub crowded: bool,
    /// This PE's share of the machine's cores.
    pub cores: usize,
}

pub(crate) struct Transport {
    pub site: &'static Site,
    /// Not the standard lock, whose release is a locked instruction on the path of every message.
    hub: SpinMutex<Hub>,
    /// Threads that are blocked on `hub`. Pollers stand back for them, as the lock is not fair.
    wanting: AtomicU32,
    inbox: shm::Inbox<'static>,
    /// The hub holds notes that found a neighbour's inbox full.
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

impl Site {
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
    pub fn start(site: &'static Site, engine: Option<ofi::Engine>) -> crate::Result<&'static Self> {
        NETWORKED.store(engine.is_some(), Relaxed);
        let transport = TRANSPORT.get_or_init(|| Self {
            site,
            hub: SpinMutex::new(Hub::new(site, engine)),
            wanting: AtomicU32::new(0),
            inbox: shm::inbox_of(site, site.me),
            backlog: AtomicBool::new(false),
            polled: AtomicBool::new(false),
            finishing: AtomicBool::new(false),
            closed: AtomicBool::new(false),
        });
        wait::listen_for_report_signal();
        if is_networked() && !site.settings.manual_progress {
            ofi::progress::start(transport)?;
        }
        Ok(transport)
    }

    /// Runs `work` in the hub, then whatever it set in motion.
    #[inline]
    fn in_hub<R>(&self, work: impl FnOnce(&mut Hub) -> R) -> R {
        let mut hub = self.hub.try_lock().unwrap_or_else(|| self.wait_for_hub());
        NoUnwind("the transport").run(|| {
            let result = work(&mut hub);
            hub.follow_up();
            self.backlog.store(hub.has_backlog(), Relaxed);
            result
        })
    }

    /// The holder never waits for anything, but may be copying, or may have lost its core.
    #[cold]
    fn wait_for_hub(&self) -> SpinMutexGuard<'_, Hub> {
        self.wanting.fetch_add(1, Relaxed);
        let mut tries = 0u32;
        loop {
            if let Some(hub) = (!self.hub.is_locked())
                .then(|| self.hub.try_lock())
                .flatten()
            {
                self.wanting.fetch_sub(1, Relaxed);
                return hub;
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
        self.poll_hub()
    }

    fn poll_hub(&self) -> bool {
        if self.wanting.load(Relaxed) != 0 {
            return false;
        }
        let Some(mut hub) = self.hub.try_lock() else {
            return false;
        };
        let busy = NoUnwind("the transport").run(|| hub.poll());
        self.backlog.store(hub.has_backlog(), Relaxed);
        busy
    }

    /// Lets PEs that wait for this one know that it will start nothing more.
    pub fn begin_finishing(&self) {
        self.finishing.store(true, Relaxed);
        self.in_hub(Hub::announce_finish);
    }

    /// Serves the network until every PE has called this, then closes it.
    pub fn close(&'static self) -> crate::Result<()> {
        if is_networked() {
            self.in_hub(|hub| hub.engine().expect_disconnections());
            ofi::progress::start(self)?;
            crate::job::allgather(&[0])?;
        }
        self.closed.store(true, Relaxed);
        self.site.peers.iter().for_each(Peer::close);
        ofi::progress::join();
        self.in_hub(Hub::close);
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
            self.site.me
        );
    }
}
