//! The round that every collective starts with: a small all-reduce that also compares the calls.
//!
//! **Cost.** The members of each host combine through their [sync slots](super::slots). With several hosts,
//! their [leaders] then combine, and post the result. Longer data moves [beside] that.
//!
//! **Invariant.** A member returns only when all have entered the same call, and with the same
//! bits as they. One that finds a different call passes nothing on, and ends the job.

mod arrival;
mod beside;
mod leaders;
mod opening;

pub use arrival::Arrival;
pub(super) use beside::Flow;

use super::call::{self, Call, CallKind, OriginWords};
use super::group::Traffic;
use super::members::Team;
use super::serving;
use super::slots::{Cursor, PAYLOAD};
use super::state::{Buffer, State};
use crate::job::{self, NoUnwind};
use crate::lock::Guard;
use crate::origin::Origin;
use crate::trace::{self, Event, Kind};
use crate::transport;
use crate::transport::wait::steps;
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use opening::Round;
use std::future::poll_fn;

/// The words that share a cache line with a round's signature. They cost no more to send than any
/// part of them, and a round of a fixed length has no loops or calls to copy it.
pub(super) const LINE: usize = 5;

/// This PE's turn in one collective call.
pub(crate) struct Collective<'a> {
    pub(super) team: &'a Team,
    pub(super) call: Call,
    pub(super) state: &'a mut State,
    /// Whether the calling thread stays until the end.
    pub(super) blocks: bool,
}

/// Whether `count` values fit in a round.
pub(super) const fn fits<T>(count: usize) -> bool {
    count.saturating_mul(size_of::<T>()) <= 8 * PAYLOAD && align_of::<T>() <= align_of::<Buffer>()
}

impl Team {
    /// Runs a collective, whose first communication must be a round. Check arguments before it:
    /// a panic inside ends the job. Non-blocking collectives that are open end first.
    #[inline]
    pub(crate) fn collective<R>(&self, call: Call, body: impl FnOnce(&mut Collective) -> R) -> R {
        let _span = trace::begin(|| self.event(&call));
        transport::get().assert_open();
        if self.0.queue.has_open() {
            self.close_open(call);
        }
        let mut state = self.take_turn(call);
        serving::check(&call, || self.n_pes());
        NoUnwind(call.name()).run(|| {
            body(&mut Collective {
                team: self,
                call,
                state: &mut state,
                blocks: true,
            })
        })
    }

    /// What the record of a job says of a collective.
    pub(crate) fn event(&self, call: &Call) -> Event<'static> {
        let (bytes, team) = (call.bytes(), Some((self.id(), self.n_pes())));
        Event {
            bytes,
            team,
            ..Event::new(Kind::Collective, call.name(), call.origin)
        }
    }

    /// The span of the program's code between a call's two rounds.
    #[inline]
    pub(crate) fn phase_span(&self, name: &'static str, origin: Origin) -> trace::Span {
        trace::begin(|| Event {
            team: Some((self.id(), self.n_pes())),
            ..Event::new(Kind::Phase, name, origin)
        })
    }

    /// Like [`collective`](Self::collective), for one that is written as a schedule.
    #[inline]
    pub(crate) fn run(&self, call: Call, schedule: impl AsyncFnOnce(&mut Collective)) {
        self.collective(call, |collective| {
            steps::run(&|| self.awaiting(&call), schedule(collective));
        });
    }

    /// A collective that is one round and carries nothing.
    pub(crate) fn empty_round(&self, call: Call) {
        self.collective(call, |collective| collective.sync());
    }

    #[inline(always)]
    pub(super) fn take_turn(&self, call: Call) -> Guard<'_, State> {
        self.0
            .rounds
            .try_lock()
            .unwrap_or_else(|| self.reentered(call))
    }

    #[cold]
    pub(super) fn reentered(&self, call: Call) -> ! {
        serving::refuse_if(&call, false);
        let entered = self.0.areas.entered();
        let origin = (self.0.areas).origin(self.0.hosts.position, (entered >> 32) as u32);
        self.refuse_inside(call, entered, &origin)
    }

    /// Ends the job for a `call` inside the one whose signature starts with `open`.
    #[cold]
    pub(super) fn refuse_inside(&self, call: Call, open: u64, origin: &OriginWords) -> ! {
        let is = |kind| call::is_kind(open, kind);
        let advice = if is(CallKind::Arrive) {
            "call `wait` on its Arrival first, and do not forget that value"
        } else if is(CallKind::Exchange) || is(CallKind::Fill) || call::has_closure(open) {
            "no collective of the team may begin before that one returns, not even in its closure"
        } else {
            "two threads must not use one team at once, so give each a team of its own"
        };
        job::fatal(format_args!(
            "{call} began while this PE was inside another collective on {self}, {} {}; {advice}",
            call::name(open),
            call::place(origin)
        ))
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
    /// It blocks, so a schedule uses [`carry`](Self::carry) instead.
    #[inline]
    pub(crate) fn round<T: Pod>(
        &mut self,
        items: &mut [T],
        mut combine: impl FnMut(&mut [T], &[T]),
    ) {
        assert!(fits::<T>(items.len()));
        let (len, words) = (size_of_val(items), size_of_val(items).div_ceil(8));
        self.payload(len).copy_from_slice(cast_slice(items));
        let mut combine = |earlier: &mut [u64], later: &[u64]| {
            if len > 0 {
                combine(
                    cast_slice_mut(&mut cast_slice_mut::<_, u8>(earlier)[..len]),
                    cast_slice(&cast_slice::<_, u8>(later)[..len]),
                );
            }
        };
        let round = Round::begin(self.team, &self.call, self.state, true);
        let buffers = &mut self.state.buffers;
        let _ready = round.on_host(buffers, words, &mut Cursor::default(), &mut combine);
        if !self.team.is_on_one_host() {
            wait_across_hosts(round, buffers, words, &mut combine);
        }
        cast_slice_mut::<_, u8>(items).copy_from_slice(self.payload(len));
    }

    /// What the next round carries, or what the last one has brought.
    #[inline(always)]
    pub(super) fn payload(&mut self, len: usize) -> &mut [u8] {
        self.state.buffers[0].bytes(len)
    }

    /// A round as steps of a schedule. It combines `len` bytes of the [payload](Self::payload);
    /// `combine` may be given more.
    #[inline]
    pub(super) async fn carry(&mut self, len: usize, mut combine: impl FnMut(&mut [u64], &[u64])) {
        let round = Round::begin(self.team, &self.call, self.state, self.blocks);
        let (buffers, words) = (&mut *self.state.buffers, len.div_ceil(8));
        let cursor = &mut Cursor::default();
        poll_fn(|_| match words {
            ..=LINE => round.on_host(buffers, LINE, cursor, &mut combine),
            _ => round.on_host(buffers, words, cursor, &mut combine),
        })
        .await;
        if !self.team.is_on_one_host() {
            // Its frame would otherwise be part of every schedule on one host.
            Box::pin(round.across_hosts(buffers, words, &mut combine, Traffic::Round)).await;
        }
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

#[inline(never)]
fn wait_across_hosts(
    round: Round,
    buffers: &mut [Buffer; 3],
    words: usize,
    combine: &mut dyn FnMut(&mut [u64], &[u64]),
) {
    let schedule = round.across_hosts(buffers, words, combine, Traffic::Round);
    steps::run(&|| round.team.awaiting(round.call), schedule);
}
