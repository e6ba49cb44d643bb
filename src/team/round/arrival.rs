//! The split-phase barrier: a round in which no member's program passes on what it was told.
//!
//! **Cost.** A member posts on its board, and later reads each neighbour's. With several hosts, the
//! last member of a host to arrive tells its leader's hub. The hubs spread that in ⌈log₂ h⌉ steps
//! and tell their neighbours, so `wait` ends while the others still compute.
//!
//! **Invariant.** It takes an epoch, posts at every level and sends the leaders' letters just as a
//! round would, so a member that has entered another collective finds the difference.

use super::{Letter, Round, State, Takes, doubling};
use crate::job::NoUnwind;
use crate::team::board::{Head, Meeting, PAYLOAD, VERDICT};
use crate::team::group::Group;
use crate::team::{Call, Kind, Origin, Team};
use crate::transport::tagged::{Channel, Request, ScheduleStep};
use crate::transport::wait::{self, On, Wait};
use crate::transport::{self, Contexts};
use bytemuck::Zeroable;
use spin::mutex::SpinMutexGuard;
use std::fmt;
use std::marker::PhantomData;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::{Arc, MutexGuard};

/// A letter that has no payload.
const LETTER: usize = size_of::<Letter>() - 8 * PAYLOAD;

/// The tags of a whole host's arrival and of the word that spreads. Other collectives use tag 0.
const HOST_IS_HERE: u64 = 1;
const SPREADING: u64 = 2;

/// The first half of a barrier, from [`Team::arrive`]. Dropping it waits too.
#[must_use = "dropping it waits at once, as a plain barrier does"]
pub struct Arrival<'a> {
    team: &'a Team,
    call: Call,
    /// If it is forgotten, the team's next collective finds the lock taken.
    state: SpinMutexGuard<'a, State>,
    /// The end of this member's messages, if the team spans hosts. It must not move meanwhile.
    relayed: Option<Arc<Request>>,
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
        let call = Call::new(Kind::Arrive, Origin::caller());
        transport::get().assert_open();
        transport::quiet(Contexts::ALL);
        let Some(mut state) = self.0.rounds.try_lock() else {
            self.reentered(call)
        };
        state.epoch = state.epoch.wrapping_add(1);
        let (epoch, blocks) = (state.epoch, &self.0.blocks);
        blocks.enter(epoch);
        state.shown[epoch as usize % 2] = call.origin.identity();
        blocks.set_origin(epoch, &call.origin.words());
        let arrival = Arrival {
            team: self,
            call,
            state,
            relayed: (self.0.hosts.leaders.len() > 1).then(Arc::default),
            unwinding: std::thread::panicking(),
            not_send: PhantomData,
        };
        let board = blocks.boards[self.0.hosts.position];
        (0..VERDICT).for_each(|level| board.post(level, &arrival.head(), &[]));
        if let Some(relayed) = &arrival.relayed {
            NoUnwind("a split-phase barrier").run(|| arrival.tell_other_hosts(relayed));
        }
        arrival
    }
}

impl Arrival<'_> {
    /// Returns once every member has called [`arrive`](Team::arrive), whether or not they have got
    /// as far as this. Their earlier puts and atomics are then complete.
    pub fn wait(self) {}

    fn head(&self) -> Head {
        self.call.head(self.state.epoch)
    }

    fn describe(&self) -> String {
        self.team.awaiting(&self.call, self.state.epoch)
    }

    fn among_leaders(&self, body: impl FnOnce(Group)) {
        body(Group {
            pes: &self.team.0.hosts.leaders,
            me: self.team.0.hosts.mine,
            channel: Channel::collective(self.team.id()),
            tag: 0,
            describe: &|| self.describe(),
        });
    }

    /// Counts this member in, under the epoch. The word is the first of the leader's verdict, which
    /// this epoch has no other use for.
    fn is_last_on_host(&self) -> bool {
        let (boards, epoch) = (&self.team.0.blocks.boards, u64::from(self.state.epoch));
        let slot = size_of::<Head>() / 8 + PAYLOAD;
        let word = &boards[0].0[(2 * VERDICT + epoch as usize % 2) * slot];
        let counted = |old: u64| 1 + if old >> 32 == epoch { old } else { epoch << 32 };
        // Pairs with itself on the neighbours, so the last one's word follows all their writes.
        let (Ok(old) | Err(old)) = word.fetch_update(AcqRel, Relaxed, |old| Some(counted(old)));
        counted(old) as u32 as usize == boards.len()
    }

    fn legs(&self) -> Vec<ScheduleStep> {
        let hosts = &self.team.0.hosts;
        let (leader, others) = (hosts.neighbours[0], &hosts.neighbours[1..]);
        let mut legs = Vec::new();
        if self.is_last_on_host() {
            legs.push(ScheduleStep::Send(leader, HOST_IS_HERE));
        }
        if hosts.position != 0 {
            legs.push(ScheduleStep::Receive(Some(leader), SPREADING));
            return legs;
        }
        legs.push(ScheduleStep::Receive(None, HOST_IS_HERE));
        let (h, me) = (hosts.leaders.len(), hosts.mine);
        for distance in (0..h.next_power_of_two().ilog2()).map(|bit| 1 << bit) {
            legs.push(ScheduleStep::Send(
                hosts.leaders[(me + distance) % h],
                SPREADING,
            ));
            legs.push(ScheduleStep::Receive(
                Some(hosts.leaders[(me + h - distance) % h]),
                SPREADING,
            ));
        }
        legs.extend(others.iter().map(|&pe| ScheduleStep::Send(pe, SPREADING)));
        legs
    }

    fn tell_other_hosts(&self, relayed: &Request) {
        self.among_leaders(|leaders| {
            // SAFETY: the request is fresh. Dropping `self` waits for it, and forgetting leaks it.
            unsafe { transport::get().start_schedule(leaders.channel, self.legs(), relayed) };
            if self.team.0.hosts.position == 0 {
                let letter = Letter {
                    head: self.head(),
                    origin: self.call.origin.words(),
                    payload: [0; PAYLOAD],
                };
                for step in doubling(leaders.len(), leaders.me).filter(|step| step.sends) {
                    leaders.send(step.partner, &bytemuck::bytes_of(&letter)[..LETTER]);
                }
            }
        });
        transport::flush();
        // A leader hears from itself through its inbox.
        transport::get().poll();
    }

    fn finish(&self) {
        let (hosts, blocks) = (&self.team.0.hosts, &self.team.0.blocks);
        let (epoch, head) = (self.state.epoch, self.head());
        let round = Round {
            team: self.team,
            call: &self.call,
            epoch,
            combine: |_: &mut [u64], _: &[u64]| {},
        };
        let boards = blocks.boards.iter().enumerate();
        for (member, board) in boards.filter(|&(member, _)| member != hosts.position) {
            round.wait(member, || board.has_posted(0, &head));
            if let Err(theirs) = board.read(0, &head, &mut []) {
                let origin = blocks.origin(member, epoch);
                round.disagree(hosts.neighbours[member], &theirs, &origin);
            }
        }
        if hosts.position == 0 {
            self.among_leaders(|leaders| {
                let steps = doubling(leaders.len(), leaders.me);
                for step in steps.filter(|step| step.takes != Takes::Nothing) {
                    let mut answer = Letter::zeroed();
                    let room = bytemuck::bytes_of_mut(&mut answer);
                    leaders.exchange(None, Some((step.partner, room)));
                    if answer.head != head {
                        round.disagree(leaders.pes[step.partner], &answer.head, &answer.origin);
                    }
                }
            });
        }
        if let Some(relayed) = &self.relayed {
            wait::until(Wait::new(On::Anyone, &|| self.describe()), || {
                relayed.outcome().is_some()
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
