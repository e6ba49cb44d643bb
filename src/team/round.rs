//! The round that every collective starts with: a small all-reduce that also compares the calls.
//!
//! **Cost.** The members of each host combine through their [sync slots](super::slots). With several hosts,
//! their leaders then double recursively, in log₂ h messages each (two more unless h is a power of
//! two), and post the result.
//!
//! **Invariant.** A member returns only when all have entered the same call, and with the same
//! bits as they. One that finds a different call passes nothing on, and ends the job.

mod arrival;

pub use arrival::Arrival;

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
use bytemuck::{Pod, Zeroable};

/// The message from one host's leader to another. Only the used part of the payload is sent.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct LeaderMessage {
    signature: Signature,
    origin: OriginWords,
    payload: [u64; PAYLOAD],
}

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
        let (team, call, state) = (self.team, &self.call, &mut *self.state);
        state.epoch = state.epoch.wrapping_add(1);
        let (epoch, areas) = (state.epoch, &team.0.areas);
        let signature = call.signature(epoch);
        areas.enter(&signature);
        if std::mem::replace(&mut state.shown[epoch as usize % 2], call.origin.identity())
            != call.origin.identity()
        {
            areas.set_origin(epoch, &call.origin.words());
        }

        let len = size_of_val(items);
        let [payload, own, scratch] = state
            .buffers
            .each_mut()
            .map(|buffer| &mut buffer.0[..len.div_ceil(8)]);
        bytemuck::cast_slice_mut::<_, u8>(payload)[..len]
            .copy_from_slice(bytemuck::cast_slice(items));
        let combine = |earlier: &mut [u64], later: &[u64]| {
            if len > 0 {
                let earlier = &mut bytemuck::cast_slice_mut::<_, u8>(earlier)[..len];
                combine(
                    bytemuck::cast_slice_mut(earlier),
                    bytemuck::cast_slice(&bytemuck::cast_slice::<_, u8>(later)[..len]),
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
        bytemuck::cast_slice_mut::<_, u8>(items)
            .copy_from_slice(&bytemuck::cast_slice::<_, u8>(payload)[..len]);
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
        let (team, call, epoch) = (self.team, self.call, self.epoch);
        let (hosts, leader) = (&team.0.hosts, team.0.areas.slots[0]);
        if hosts.position != 0 {
            self.wait(0, || leader.has_posted(RESULT, signature));
            return leader
                .read(RESULT, signature, payload)
                .expect("the leader's call was compared already");
        }
        let describe = || team.awaiting(call, epoch);
        let group = Group {
            pes: &hosts.leaders,
            me: hosts.mine,
            channel: Channel::collective(team.id()),
            tag: 0,
            describe: &describe,
        };
        let mut message = LeaderMessage {
            signature: *signature,
            origin: team.0.areas.origin(0, epoch),
            payload: [0; PAYLOAD],
        };
        let mut answer = LeaderMessage::zeroed();
        let len = size_of::<LeaderMessage>() - 8 * (PAYLOAD - payload.len());
        for DoublingStep {
            partner,
            sends,
            takes,
        } in doubling(hosts.leaders.len(), hosts.mine)
        {
            message.payload[..payload.len()].copy_from_slice(payload);
            let out = sends.then(|| (partner, &bytemuck::bytes_of(&message)[..len]));
            group.exchange(
                out,
                (takes != Takes::Nothing).then(|| (partner, bytemuck::bytes_of_mut(&mut answer))),
            );
            if takes == Takes::Nothing {
                continue;
            }
            if answer.signature != *signature {
                self.disagree(hosts.leaders[partner], &answer.signature, &answer.origin);
            }
            scratch.copy_from_slice(&answer.payload[..payload.len()]);
            if takes == Takes::Result || partner < hosts.mine {
                payload.swap_with_slice(scratch);
            }
            if takes == Takes::Part {
                self.combine(payload, scratch);
            }
        }
        leader.post(RESULT, signature, payload);
        self.wake_others();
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

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Takes {
    Nothing,
    /// What the partner has combined so far. The lower index's goes first.
    Part,
    Result,
}

pub(super) struct DoublingStep {
    pub partner: usize,
    pub sends: bool,
    pub takes: Takes,
}

/// The steps of member `me` of `n` in recursive doubling. Of the first members, as many as `n`
/// exceeds a power of two by hand their part to their neighbour and sit out.
pub(super) fn doubling(n: usize, me: usize) -> impl Iterator<Item = DoublingStep> {
    let extra = n - (1 << n.ilog2());
    let (paired, sits_out) = (me < 2 * extra, me < 2 * extra && me % 2 == 1);
    let seat = if paired { me / 2 } else { me - extra };
    let occupant = move |seat| if seat < extra { 2 * seat } else { seat + extra };
    let with_neighbour = move |sends, takes| {
        paired.then_some(DoublingStep {
            partner: me ^ 1,
            sends,
            takes: if sends { Takes::Nothing } else { takes },
        })
    };
    let doublings = (0..if sits_out { 0 } else { n.ilog2() }).map(move |bit| DoublingStep {
        partner: occupant(seat ^ 1 << bit),
        sends: true,
        takes: Takes::Part,
    });
    with_neighbour(sits_out, Takes::Part)
        .into_iter()
        .chain(doublings)
        .chain(with_neighbour(!sits_out, Takes::Result))
}
