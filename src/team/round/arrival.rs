//! The split-phase barrier: a round in which no member's program passes on what it was told.
//!
//! **Cost.** A member posts in its sync slots, and later reads each neighbour's. With several
//! hosts, the last member of a host to arrive tells its leader. The leaders' progress engines run a
//! schedule that spreads this in ⌈log₂ h⌉ steps and tells their neighbours, so `wait` ends while the
//! others still compute.
//!
//! **Invariant.** It takes an epoch, posts at every level and sends the leader messages just as a
//! round would, so a member that has entered another collective finds the difference.

use super::Round;
use super::leaders::{Head, Takes, doubling};
use crate::job::NoUnwind;
use crate::lock::Guard;
use crate::team::group::Group;
use crate::team::serving;
use crate::team::slots::{self, Signature};
use crate::team::state::State;
use crate::team::{Call, CallKind, Origin, Team};
use crate::transport::ScheduleStep;
use crate::transport::tagged::Request;
use crate::transport::wait::{self, On, Wait};
use crate::transport::{self, Contexts};
use bytemuck::Zeroable;
use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, MutexGuard};

/// The tags of a whole host's arrival and of the word that spreads. Other collectives use tag 0.
const HOST_IS_HERE: u64 = 1;
const SPREADING: u64 = 2;

/// The first half of a barrier, from [`Team::arrive`]. Dropping it waits too.
#[must_use = "dropping it waits at once, as a plain barrier does"]
pub struct Arrival<'a> {
    team: &'a Team,
    call: Call,
    /// If it is forgotten, the team's next collective finds the lock taken.
    state: Guard<'a, State>,
    /// Completes with this member's schedule, if the team spans hosts. It must not move meanwhile.
    schedule: Option<Arc<Request>>,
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
        let call = Call::new(CallKind::Arrive, Origin::caller());
        transport::get().assert_open();
        transport::quiet(Contexts::ALL);
        let Some(mut state) = self.0.rounds.try_lock() else {
            self.reentered(call)
        };
        serving::check(&call, || self.n_pes());
        let (signature, areas) = (self.begin_round(&call, &mut state), &self.0.areas);
        let arrival = Arrival {
            team: self,
            call,
            state,
            schedule: (self.0.hosts.leaders.len() > 1).then(Arc::default),
            unwinding: std::thread::panicking(),
            not_send: PhantomData,
        };
        areas.slots[self.0.hosts.position].arrive(&signature);
        areas.doorbell.ring();
        if let Some(schedule) = &arrival.schedule {
            NoUnwind("a split-phase barrier").run(|| arrival.tell_other_hosts(schedule));
        }
        arrival
    }
}

impl Arrival<'_> {
    /// Returns once every member has called [`arrive`](Team::arrive), whether or not they have got
    /// as far as this. Their earlier puts and atomics are then complete.
    pub fn wait(self) {}

    fn signature(&self) -> Signature {
        self.call.signature(self.state.epoch)
    }

    fn describe(&self) -> String {
        self.team.awaiting(&self.call, self.state.epoch)
    }

    fn among_leaders(&self, body: impl FnOnce(Group)) {
        body(self.team.leaders(&|| self.describe()));
    }

    fn steps(&self) -> Vec<ScheduleStep> {
        let hosts = &self.team.0.hosts;
        let (leader, others) = (hosts.neighbours[0], &hosts.neighbours[1..]);
        let mut steps = Vec::new();
        if slots::count_arrival(&self.team.0.areas.slots, &self.signature()) {
            steps.push(ScheduleStep::Send(leader, HOST_IS_HERE));
        }
        if hosts.position != 0 {
            steps.push(ScheduleStep::Receive(Some(leader), SPREADING));
            return steps;
        }
        steps.push(ScheduleStep::Receive(None, HOST_IS_HERE));
        let (h, me) = (hosts.leaders.len(), hosts.mine);
        for distance in (0..h.next_power_of_two().ilog2()).map(|bit| 1 << bit) {
            steps.push(ScheduleStep::Send(
                hosts.leaders[(me + distance) % h],
                SPREADING,
            ));
            steps.push(ScheduleStep::Receive(
                Some(hosts.leaders[(me + h - distance) % h]),
                SPREADING,
            ));
        }
        steps.extend(others.iter().map(|&pe| ScheduleStep::Send(pe, SPREADING)));
        steps
    }

    fn tell_other_hosts(&self, schedule: &Request) {
        self.among_leaders(|leaders| {
            // SAFETY: the request is fresh. Dropping `self` waits for it, and forgetting leaks it.
            unsafe { transport::get().start_schedule(leaders.channel, self.steps(), schedule) };
            if self.team.0.hosts.position == 0 {
                let message = Head {
                    signature: self.signature(),
                    origin: self.call.origin.words(),
                };
                for step in doubling(leaders.len(), leaders.me).filter(|step| step.sends) {
                    leaders.send(step.partner, bytemuck::bytes_of(&message));
                }
            }
        });
        transport::flush();
        // A leader hears from itself through its inbox.
        transport::get().poll();
    }

    fn finish(&self) {
        let (hosts, areas) = (&self.team.0.hosts, &self.team.0.areas);
        let (epoch, signature) = (self.state.epoch, self.signature());
        let round = Round {
            team: self.team,
            call: &self.call,
            epoch,
            combine: |_: &mut [u64], _: &[u64]| {},
        };
        if let Err((member, theirs)) =
            slots::await_arrivals(&areas.slots, hosts.position, &signature, &round)
        {
            let origin = areas.origin(member, epoch);
            round.disagree(hosts.neighbours[member], &theirs, &origin);
        }
        if hosts.position == 0 {
            self.among_leaders(|leaders| {
                let steps = doubling(leaders.len(), leaders.me);
                for step in steps.filter(|step| step.takes != Takes::Nothing) {
                    let mut answer = Head::zeroed();
                    let room = bytemuck::bytes_of_mut(&mut answer);
                    leaders.exchange(None, Some((step.partner, room)));
                    if answer.signature != signature {
                        round.disagree(
                            leaders.pes[step.partner],
                            &answer.signature,
                            &answer.origin,
                        );
                    }
                }
            });
        }
        if let Some(schedule) = &self.schedule {
            wait::until(Wait::new(On::Anyone, &|| self.describe()), || {
                schedule.outcome().is_some()
            });
        }
    }
}

impl Drop for Arrival<'_> {
    fn drop(&mut self) {
        let guard = NoUnwind("a split-phase barrier");
        if self.unwinding || !std::thread::panicking() {
            guard.run(|| self.finish());
        }
    }
}

impl fmt::Debug for Arrival<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Arrival({} on {})", self.call, self.team)
    }
}
