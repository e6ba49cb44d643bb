//! The round that every collective starts with: a small all-reduce that also compares the calls.
//!
//! **Cost.** The members of each host combine through their [sync slots](super::slots). With several hosts,
//! their [leaders] then combine, and post the result. Where every member has a host to itself, no
//! slot limits the payload, and a round may be *wide*.
//!
//! **Invariant.** A member returns only when all have entered the same call, and with the same
//! bits as they. One that finds a different call passes nothing on, and ends the job.

mod arrival;
mod leaders;

pub use arrival::Arrival;
pub(super) use leaders::{DoublingStep, Takes, doubling};

use super::call::{self, Call, CallKind, OriginWords};
use super::group::Group;
use super::members::{Team, listed};
use super::serving;
use super::slots::{self, Combiner, PAYLOAD, RESULT, Signature};
use super::state::{Buffer, State};
use crate::job::{self, NoUnwind, Pe};
use crate::transport;
use crate::transport::tagged::Channel;
use crate::transport::wait::{self, On, Wait};
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use leaders::{HEAD, Head};

/// This PE's turn in one collective call.
pub(crate) struct Collective<'a> {
    pub(super) team: &'a Team,
    pub(super) call: Call,
    pub(super) state: &'a mut State,
}

/// Whether `count` values fit in a round.
pub(super) const fn fits<T>(count: usize) -> bool {
    count.saturating_mul(size_of::<T>()) <= 8 * PAYLOAD && align_of::<T>() <= align_of::<Buffer>()
}

impl Team {
    /// Runs a collective, whose first communication must be a round. Check arguments before it:
    /// a panic inside ends the job.
    #[inline]
    pub(crate) fn collective<R>(&self, call: Call, body: impl FnOnce(&mut Collective) -> R) -> R {
        transport::get().assert_open();
        let Some(mut state) = self.0.rounds.try_lock() else {
            self.reentered(call)
        };
        serving::check(&call, || self.n_pes());
        NoUnwind(call.name()).run(|| {
            body(&mut Collective {
                team: self,
                call,
                state: &mut state,
            })
        })
    }

    /// A collective that is one round and carries nothing.
    pub(crate) fn empty_round(&self, call: Call) {
        self.collective(call, |collective| collective.sync());
    }

    #[cold]
    fn reentered(&self, call: Call) -> ! {
        let (areas, entered) = (&self.0.areas, self.0.areas.entered());
        let origin = areas.origin(self.0.hosts.position, (entered >> 32) as u32);
        let is = |kind| call::is_kind(entered, kind);
        let advice = if is(CallKind::Arrive) {
            "call `wait` on its Arrival first, and do not forget that value"
        } else if is(CallKind::Exchange) || is(CallKind::Fill) || call::has_closure(entered) {
            "no collective of the team may begin before that one returns, not even in its closure"
        } else {
            "two threads must not use one team at once, so give each a team of its own"
        };
        job::fatal(format_args!(
            "{call} began while this PE was inside another collective on {self}, {} {}; {advice}",
            call::name(entered),
            call::place(&origin)
        ))
    }

    /// Takes the next epoch, and shows the neighbours which call this member is in.
    #[inline(always)]
    fn begin_round(&self, call: &Call, state: &mut State) -> Signature {
        state.epoch = state.epoch.wrapping_add(1);
        let (signature, identity) = (call.signature(state.epoch), call.origin.identity());
        self.0.areas.enter(&signature);
        if std::mem::replace(&mut state.shown[state.epoch as usize % 2], identity) != identity {
            self.0.areas.set_origin(state.epoch, &call.origin.words());
        }
        signature
    }

    /// The first member of each host, as a group.
    fn leaders<'a>(&'a self, describe: &'a dyn Fn() -> String) -> Group<'a> {
        Group {
            pes: &self.0.hosts.leaders,
            me: self.0.hosts.mine,
            channel: Channel::collective(self.id()),
            tag: 0,
            describe,
        }
    }

    /// A call in progress, and who has not reached it.
    fn awaiting(&self, call: &Call, epoch: u32) -> String {
        match &self.0.areas.absent(&self.0.peers, epoch)[..] {
            [] => format!("{call} on {self}"),
            absent => format!(
                "{call} on {self}; not arrived: {}",
                listed(absent.iter().copied())
            ),
        }
    }
}

impl Collective<'_> {
    /// A round that carries nothing.
    #[inline]
    pub(crate) fn sync(&mut self) {
        self.round::<u8>(&mut [], |_, _| {});
    }

    /// Replaces `items`, which must [fit](fits), by the combination of all members'. `combine`
    /// folds its second argument into its first, by rank within a host and then host by host.
    #[inline]
    pub(crate) fn round<T: Pod>(
        &mut self,
        items: &mut [T],
        mut combine: impl FnMut(&mut [T], &[T]),
    ) {
        assert!(fits::<T>(items.len()));
        let signature = self.team.begin_round(&self.call, self.state);
        let (team, call, state) = (self.team, &self.call, &mut *self.state);
        let (epoch, areas) = (state.epoch, &team.0.areas);
        let len = size_of_val(items);
        let [payload, own, scratch] = state
            .buffers
            .each_mut()
            .map(|buffer| &mut buffer.0[..len.div_ceil(8)]);
        cast_slice_mut::<_, u8>(payload)[..len].copy_from_slice(cast_slice(items));
        let combine = |earlier: &mut [u64], later: &[u64]| {
            if len > 0 {
                let earlier = &mut cast_slice_mut::<_, u8>(earlier)[..len];
                combine(
                    cast_slice_mut(earlier),
                    cast_slice(&cast_slice::<_, u8>(later)[..len]),
                );
            }
        };
        let mut round = Round {
            team,
            call,
            epoch,
            combine,
        };
        let hosts = &team.0.hosts;
        if let Err((member, theirs)) = slots::all_reduce::<8>(
            &areas.slots,
            hosts.position,
            &signature,
            payload,
            [own, scratch],
            &mut round,
        ) {
            round.disagree(
                hosts.neighbours[member],
                &theirs,
                &areas.origin(member, epoch),
            );
        }
        if hosts.leaders.len() > 1 {
            round.across_hosts(&signature, payload, scratch);
        }
        cast_slice_mut::<_, u8>(items).copy_from_slice(&cast_slice::<_, u8>(payload)[..len]);
    }

    /// Like [`round`](Self::round), for any number of bytes, on a team that has one member a host.
    pub(super) fn wide_round(&mut self, bytes: &mut [u8], combine: &dyn Fn(&mut [u8], &[u8])) {
        assert!(self.team.0.hosts.neighbours.len() == 1);
        let signature = self.team.begin_round(&self.call, self.state);
        let len = bytes.len();
        let mut round = Round {
            team: self.team,
            call: &self.call,
            epoch: self.state.epoch,
            combine: |earlier: &mut [u64], later: &[u64]| {
                combine(
                    &mut cast_slice_mut(earlier)[..len],
                    &cast_slice(later)[..len],
                );
            },
        };
        let words = HEAD + len.div_ceil(8);
        let mut room = vec![0; 2 * words];
        let (message, answer) = room.split_at_mut(words);
        cast_slice_mut(&mut message[HEAD..])[..len].copy_from_slice(bytes);
        round.among_leaders(&signature, [message, answer], |round, earlier, later| {
            round.combine(earlier, later);
        });
        bytes.copy_from_slice(&cast_slice(&message[HEAD..])[..len]);
    }

    /// Runs `body` with a group of this team's members, in which this PE has index `me`.
    pub(super) fn in_group<R>(&self, pes: &[Pe], me: usize, body: impl FnOnce(Group) -> R) -> R {
        let describe = || format!("{} on {}", self.call, self.team);
        body(Group {
            pes,
            me,
            channel: Channel::collective(self.team.id()),
            tag: 0,
            describe: &describe,
        })
    }

    /// Ends the job, for members that have all found that their calls differ in more than the
    /// round compared. Each names its own call.
    #[cold]
    pub(crate) fn disagree_about(&mut self, what: &str) -> ! {
        job::report(format_args!(
            "the members of {} disagree about {what}; this one called {}",
            self.team, self.call
        ));
        self.sync();
        job::abort(1)
    }

    /// Records the call as open, for one that runs the program's code ahead of its first round.
    pub(crate) fn enter_early(&self) {
        (self.team.0.areas).enter(&self.call.signature(self.state.epoch));
    }

    /// The number of the last round.
    pub(super) fn epoch(&self) -> u32 {
        self.state.epoch
    }
}

struct Round<'a, F> {
    team: &'a Team,
    call: &'a Call,
    epoch: u32,
    combine: F,
}

impl<F: FnMut(&mut [u64], &[u64])> Combiner for Round<'_, F> {
    #[inline(always)]
    fn wait(&self, member: usize, posted: impl Fn() -> bool) {
        let on = On::Neighbour(
            self.team.0.hosts.neighbours[member],
            self.team.0.areas.doorbell,
        );
        wait::until(
            Wait::new(on, &|| self.team.awaiting(self.call, self.epoch)),
            posted,
        );
    }

    #[inline(always)]
    fn wake_others(&self) {
        self.team.0.areas.doorbell.ring();
    }

    #[inline(always)]
    fn combine(&mut self, earlier: &mut [u64], later: &[u64]) {
        (self.combine)(earlier, later);
    }
}

impl<F: FnMut(&mut [u64], &[u64])> Round<'_, F> {
    #[inline(never)]
    fn across_hosts(&mut self, signature: &Signature, payload: &mut [u64], scratch: &mut [u64]) {
        let (hosts, leader) = (&self.team.0.hosts, self.team.0.areas.slots[0]);
        if hosts.position != 0 {
            self.wait(0, || leader.has_posted(RESULT, signature));
            return leader
                .read(RESULT, signature, payload)
                .expect("the leader's call was compared already");
        }
        let mut room = [[0; HEAD + PAYLOAD]; 2];
        let [message, answer] = room
            .each_mut()
            .map(|room| &mut room[..HEAD + payload.len()]);
        message[HEAD..].copy_from_slice(payload);
        // The operator needs its values aligned, as they are in the round's own buffers.
        self.among_leaders(signature, [message, answer], |round, earlier, later| {
            payload.copy_from_slice(earlier);
            scratch.copy_from_slice(later);
            round.combine(payload, scratch);
            earlier.copy_from_slice(payload);
        });
        payload.copy_from_slice(&message[HEAD..]);
        leader.post(RESULT, signature, payload);
        self.wake_others();
    }

    fn among_leaders(
        &mut self,
        signature: &Signature,
        room: [&mut [u64]; 2],
        mut combine: impl FnMut(&mut Self, &mut [u64], &[u64]),
    ) {
        let (team, call, epoch) = (self.team, self.call, self.epoch);
        let head = Head {
            signature: *signature,
            origin: team.0.areas.origin(0, epoch),
        };
        let describe = || team.awaiting(call, epoch);
        let combine = |earlier: &mut [u64], later: &[u64]| combine(self, earlier, later);
        let combined = leaders::all_reduce(team.leaders(&describe), &head, room, combine);
        if let Err((pe, theirs)) = combined {
            self.disagree(pe, &theirs.signature, &theirs.origin);
        }
    }

    #[cold]
    fn disagree(&self, pe: Pe, theirs: &Signature, origin: &OriginWords) -> ! {
        let ours = self.call.signature(self.epoch);
        let only_detail = ours[0] as u8 == theirs[0] as u8 && ours[1..] == theirs[1..];
        let me = transport::get().topology.me;
        let leaves = |signature: &Signature| call::is_kind(signature[0], CallKind::LeavePhase);
        let left_early = |pe: Pe, origin: &OriginWords| {
            format!(
                "; {pe} left the phase {} early, perhaps by `?` or `return`. An error that its body \
                 returns is lost, so report it inside the phase, and let all members make the same calls",
                call::place(origin)
            )
        };
        let remark = match (leaves(&ours), leaves(theirs)) {
            (true, false) => left_early(me, &self.call.origin.words()),
            (false, true) => left_early(pe, origin),
            _ if only_detail => " with another operator, type, stride or mode".into(),
            _ => String::new(),
        };
        job::fatal(format_args!(
            "the members of {} disagree on a collective: {me} called {}, but {pe} called {}{remark}",
            self.team,
            self.call,
            call::describe(theirs, origin),
        ))
    }
}
