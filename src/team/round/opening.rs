//! One member's side of one round: its waits for neighbours, and its report of a different call.

use crate::job::{self, Pe};
use crate::team::call::{self, Call, CallKind, OriginWords};
use crate::team::members::{Team, listed};
use crate::team::slots::{self, Combiner, Cursor, Mismatch, RADIX, Signature};
use crate::team::state::{Buffer, State};
use crate::transport;
use crate::transport::wait::{self, On, Wait, steps};
use std::task::Poll;

#[derive(Clone, Copy)]
pub(super) struct Round<'a> {
    pub team: &'a Team,
    pub call: &'a Call,
    pub signature: Signature,
    /// Whether a wait for a neighbour blocks, which is quicker than being a step of a schedule.
    pub blocks: bool,
}

impl<'a> Round<'a> {
    /// Takes the next epoch, and shows the neighbours which call this member is in.
    #[inline(always)]
    pub fn begin(team: &'a Team, call: &'a Call, state: &mut State, blocks: bool) -> Self {
        state.epoch = state.epoch.wrapping_add(1);
        let (signature, identity) = (call.signature(state.epoch), call.origin.identity());
        team.0.areas.enter(&signature);
        if std::mem::replace(&mut state.shown[state.epoch as usize % 2], identity) != identity {
            team.0.areas.set_origin(state.epoch, &call.origin.words());
        }
        Self {
            team,
            call,
            signature,
            blocks,
        }
    }

    /// Combines the first `words` of the payload among the members of this host.
    #[inline(always)]
    pub fn on_host(
        self,
        buffers: &mut [Buffer; 3],
        words: usize,
        cursor: &mut Cursor,
        combine: impl FnMut(&mut [u64], &[u64]),
    ) -> Poll<()> {
        let [payload, own, scratch] = buffers.each_mut().map(|buffer| buffer.words(words));
        slots::all_reduce::<RADIX>(
            &self.team.0.areas.slots,
            self.team.0.hosts.position,
            &self.signature,
            payload,
            [own, scratch],
            cursor,
            &mut Combining(self, combine),
        )
        .map(|found| self.check(found))
    }

    /// Is ready once all the members of this host have arrived at a split-phase barrier.
    pub fn arrivals(self, cursor: &mut Cursor) -> Poll<()> {
        let (slots, me) = (&self.team.0.areas.slots, self.team.0.hosts.position);
        let nothing = Combining(self, |_: &mut [u64], _: &[u64]| {});
        slots::await_arrivals(slots, me, &self.signature, cursor, &nothing)
            .map(|found| self.check(found))
    }

    #[inline(always)]
    pub fn wait(&self, neighbour: usize, posted: impl Fn() -> bool) -> Poll<()> {
        let (team, call) = (self.team, self.call);
        let on = On::Neighbour(team.0.hosts.neighbours[neighbour], team.0.areas.doorbell);
        if !self.blocks {
            return steps::step(on, posted());
        }
        wait::until(Wait::new(on, &|| team.awaiting(call)), posted);
        Poll::Ready(())
    }

    pub fn epoch(&self) -> u32 {
        (self.signature[0] >> 32) as u32
    }

    #[inline(always)]
    fn check(self, found: Result<(), Mismatch>) {
        if let Err((member, theirs)) = found {
            let origin = self.team.0.areas.origin(member, self.epoch());
            self.disagree(self.team.0.hosts.neighbours[member], &theirs, &origin);
        }
    }

    #[cold]
    pub fn disagree(self, pe: Pe, theirs: &Signature, origin: &OriginWords) -> ! {
        let ours = self.signature;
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

struct Combining<'a, F>(Round<'a>, F);

impl<F: FnMut(&mut [u64], &[u64])> Combiner for Combining<'_, F> {
    #[inline(always)]
    fn wait(&self, member: usize, posted: impl Fn() -> bool) -> Poll<()> {
        self.0.wait(member, posted)
    }

    #[inline(always)]
    fn wake_others(&self) {
        self.0.team.0.areas.doorbell.ring();
    }

    #[inline(always)]
    fn combine(&mut self, earlier: &mut [u64], later: &[u64]) {
        (self.1)(earlier, later);
    }
}

impl Team {
    /// A call in progress, and who has not reached the round that this member is in.
    pub(in crate::team) fn awaiting(&self, call: &Call) -> String {
        let epoch = (self.0.areas.entered() >> 32) as u32;
        match &self.0.areas.absent(&self.0.peers, epoch)[..] {
            [] => format!("{call} on {self}"),
            absent => format!(
                "{call} on {self}; not arrived: {}",
                listed(absent.iter().copied())
            ),
        }
    }
}
