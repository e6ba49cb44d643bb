//! A distributed lock: a ticket lock in one 64-bit word, so it is granted in order of arrival.

use super::held::LockId;
use super::{Place, Remote, SymBox, scope};
use crate::Result;
use crate::heap::Offset;
use crate::op::Sum;
use crate::origin::Origin;
use crate::team::{Team, refuse_in_handler};
use crate::trace::{self, Event, Kind};
use crate::transport::wait::{self, On, Wait};
use crate::transport::{self, Contexts, Peer};
use std::fmt::Display;
use std::panic::Location;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// The guards that exist in this process.
static GUARDS: AtomicUsize = AtomicUsize::new(0);

/// Whether this PE holds a [`SymLock`], which others would wait for in vain if it finished.
pub(crate) fn any_held() -> bool {
    GUARDS.load(Relaxed) > 0
}

/// The lock's word: the next ticket to hand out, and the one that is being served.
#[derive(Clone, Copy)]
pub(crate) struct Tickets(Remote<'static, [u32; 2]>);

impl Tickets {
    /// # Safety
    /// The 8 aligned bytes are symmetric, started as zeros, and last as long as this is used.
    pub unsafe fn at(home: &'static Peer, offset: Offset) -> Self {
        Self(Remote::new(Place::new(home, offset)))
    }

    fn next(self) -> Remote<'static, u32> {
        self.0.as_slice().at(0)
    }

    fn serving(self) -> Remote<'static, u32> {
        self.0.as_slice().at(1)
    }

    /// `caller` is for the report of a stuck wait.
    #[track_caller]
    pub fn acquire(self, caller: &dyn Display) {
        let origin = Origin::caller();
        let _span = trace::begin(|| Event::new(Kind::Wait, "lock", origin));
        // Both travel together, so that a free lock on another host takes one round trip.
        let mut ticket = 0;
        let served = scope(|scope| {
            self.next().fetch_apply_nb(scope, Sum, 1, &mut ticket);
            self.serving().load()
        });
        if served == ticket {
            return;
        }
        let describe = || {
            let ahead = ticket.wrapping_sub(self.serving().load());
            format!(
                "the lock at {} ({caller}); {ahead} hold it or are ahead in its queue",
                self.0.place
            )
        };
        let id = LockId::new(self.0.place.peer.pe(), self.0.place.offset);
        wait::until(Wait::new(On::Holder(id.0), &describe), || {
            self.serving().load() == ticket
        });
    }

    pub fn try_acquire(self) -> bool {
        wait::test(|| {
            let free = self.serving().load();
            self.next()
                .compare_exchange(free, free.wrapping_add(1))
                .is_ok()
        })
    }

    pub fn release(self) {
        transport::quiet(Contexts::ALL);
        self.serving().add(1);
        transport::flush_to(self.0.place.peer);
    }
}

/// A lock that all members of a team, and all their threads, share. It is granted in order of arrival.
///
/// ```
/// # let world = symheap::init()?;
/// let (lock, total) = (world.alloc_lock()?, world.alloc(0.0f64)?);
/// let guard = lock.lock();
/// total.on(0).put(total.on(0).get() + 1.5);
/// drop(guard);
/// # Ok::<(), symheap::Error>(())
/// ```
#[derive(Debug)]
pub struct SymLock(SymBox<u64>);

/// Holds a [`SymLock`]. Dropping it completes this PE's operations and then lets the next one in.
///
/// A PE that finalises or exits while it has one ends the job.
#[derive(Debug)]
#[must_use = "the lock is released when the guard is dropped"]
pub struct SymLockGuard<'a>(&'a SymLock);

impl Team {
    /// Allocates a lock that nobody holds. Collective.
    #[track_caller]
    pub fn alloc_lock(&self) -> Result<SymLock> {
        self.alloc(0).map(SymLock)
    }
}

impl SymLock {
    fn tickets(&self) -> Tickets {
        // Locks of one team live on different members, to spread the traffic.
        let offset = self.0.object.offset();
        let home = self
            .0
            .object
            .peer(offset.0 / crate::heap::GRANULE % self.0.team().n_pes());
        // SAFETY: the word is the lock's own, and each use below borrows the lock.
        unsafe { Tickets::at(home, offset) }
    }

    /// Waits for the lock. Taking it again while holding it never ends.
    #[track_caller]
    pub fn lock(&self) -> SymLockGuard<'_> {
        refuse_in_handler("lock");
        self.tickets().acquire(Location::caller());
        self.guard()
    }

    /// How many hold the lock or wait for it, as of a moment ago.
    pub fn queue_len(&self) -> usize {
        let served = self.tickets().serving().load();
        self.tickets().next().load().wrapping_sub(served) as usize
    }

    /// Takes the lock if nobody holds it or waits for it.
    pub fn try_lock(&self) -> Option<SymLockGuard<'_>> {
        self.tickets().try_acquire().then(|| self.guard())
    }

    fn guard(&self) -> SymLockGuard<'_> {
        GUARDS.fetch_add(1, Relaxed);
        SymLockGuard(self)
    }
}

impl Drop for SymLockGuard<'_> {
    fn drop(&mut self) {
        GUARDS.fetch_sub(1, Relaxed);
        if !transport::get().is_closed() {
            self.0.tickets().release();
        }
    }
}
