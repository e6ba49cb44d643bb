//! The split-phase barrier: a round in the background, in which no member has to pass on what its
//! neighbours have told it.
//!
//! **Cost.** A member posts in its sync slots, and later reads each neighbour's. So on one host it
//! needs no thread. With several hosts, the leaders then go on as in any round.
//!
//! **Invariant.** It takes an epoch and posts at every level, so a member that has entered another
//! collective finds the difference.

use super::Collective;
use super::opening::Round;
use crate::job::NoUnwind;
use crate::team::background::Ticket;
use crate::team::group::Traffic;
use crate::team::slots::Cursor;
use crate::team::{Call, CallKind, Origin, Team};
use crate::transport::{self, Contexts};
use std::fmt;
use std::future::poll_fn;
use std::marker::PhantomData;
use std::sync::MutexGuard;

/// The first half of a barrier, from [`Team::arrive`]. Dropping it waits too.
#[must_use = "dropping it waits at once, as a plain barrier does"]
pub struct Arrival<'a> {
    ticket: Ticket,
    /// Whether it was made in a destructor during a panic.
    unwinding: bool,
    /// `unwinding` is about one thread.
    not_send: PhantomData<MutexGuard<'a, ()>>,
}

impl Team {
    /// Starts a [barrier](Self::barrier) without waiting for the other members. Collective.
    ///
    /// Until [`Arrival::wait`], this PE may do anything but run another collective on this team.
    /// That ends the job, and so does a panic.
    ///
    /// ```
    /// # let world = symheap::init()?;
    /// let edge = world.alloc(0.0)?;
    /// edge.on((world.my_pe() + 1) % world.n_pes()).put(1.5);
    /// let arrival = world.arrive();
    /// // Work that does not need `edge`.
    /// arrival.wait();
    /// assert_eq!(edge.local().get(), 1.5);
    /// # Ok::<(), symheap::Error>(())
    /// ```
    #[track_caller]
    pub fn arrive(&self) -> Arrival<'_> {
        Arrival {
            ticket: self.start_barrier(Call::new(CallKind::Arrive, Origin::caller())),
            unwinding: std::thread::panicking(),
            not_send: PhantomData,
        }
    }

    #[track_caller]
    pub(crate) fn start_barrier(&self, call: Call) -> Ticket {
        transport::quiet(Contexts::ALL);
        // SAFETY: the schedule borrows nothing.
        unsafe { self.start(call, async |collective| collective.arrive().await) }
    }
}

impl Collective<'_> {
    async fn arrive(&mut self) {
        let round = Round::begin(self.team, &self.call, self.state, false);
        let (areas, cursor) = (&self.team.0.areas, &mut Cursor::default());
        areas.slots[self.team.0.hosts.position].arrive(&round.signature);
        areas.doorbell.ring();
        poll_fn(|_| round.arrivals(cursor)).await;
        if !self.team.is_on_one_host() {
            let (buffers, nothing) = (&mut self.state.buffers, &mut |_: &mut [u64], _: &[u64]| {});
            Box::pin(round.across_hosts(buffers, 0, nothing, Traffic::Round)).await;
        }
    }
}

impl Arrival<'_> {
    /// Makes progress, and says whether [`wait`](Self::wait) would return at once.
    pub fn test(&self) -> bool {
        self.ticket.test()
    }

    /// Returns once every member has called [`arrive`](Team::arrive), whether or not they have got
    /// as far as this. Their earlier puts and atomics are then complete.
    pub fn wait(self) {}
}

impl Drop for Arrival<'_> {
    fn drop(&mut self) {
        let guard = NoUnwind("a split-phase barrier");
        if self.unwinding || !std::thread::panicking() {
            guard.run(|| self.ticket.wait());
        }
    }
}

impl fmt::Debug for Arrival<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Arrival({})", self.ticket)
    }
}
