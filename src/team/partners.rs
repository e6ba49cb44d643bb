//! The place in a team's order of the calls that wait for a few partners and have no round.
//!
//! No round compares such *exchanges*. Each member counts them instead, and records the last in its
//! sync area. One that has waited long reads its partner's area: a partner that has come as far in
//! the order without making the same call has made another.

use super::area::Standing;
use super::call::{self, Call, OriginWords};
use super::members::Team;
use super::serving;
use crate::job;
use crate::transport;
use std::array::from_fn;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::fence;

// The words of the record.
const COUNT: usize = 0;
const SIGNATURE: usize = 1;
const IDENTITY: usize = 4;
const ORIGIN: usize = 6;

impl Call {
    /// The word that announces this call's data, in the object's exchange number `sequence`.
    #[inline]
    pub(crate) fn stamp(&self, sequence: u32) -> u64 {
        self.signature(sequence)[0]
    }
}

impl Team {
    /// Records that this member begins an exchange, and returns its position among the team's.
    /// Whoever sees that, or a later call, also sees what this thread wrote before.
    #[inline]
    #[track_caller]
    pub(crate) fn begin_exchange(&self, call: &Call) -> u64 {
        transport::get().assert_open();
        serving::check(call, || self.n_pes());
        fence(Release);
        let record = self.0.areas.exchange();
        let write = |start: usize, words: &[u64]| {
            let places = record[start..].iter().zip(words);
            places.for_each(|(place, &word)| place.store(word, Relaxed));
        };
        let identity = <[usize; 2]>::from(call.origin.identity()).map(|word| word as u64);
        if identity != from_fn(|at| record[IDENTITY + at].load(Relaxed)) {
            write(IDENTITY, &identity);
            write(ORIGIN, &call.origin.words());
        }
        write(SIGNATURE, &call.signature(0));
        let position = record[COUNT].load(Relaxed) + 1;
        record[COUNT].store(position, Release);
        position
    }

    /// What member `pe` has done, if it is beyond the point where it was to begin the exchange at
    /// `position`, in which this member waits.
    #[cold]
    pub(crate) fn step_beyond(&self, pe: usize, position: u64) -> Option<String> {
        // A partner may be a round ahead in the non-blocking collectives that are still running here.
        let is_settled = self.0.queue.close(self.0.queue.started());
        let Some(Standing { round, exchange }) = self.0.areas.standing(self.peer(pe), pe) else {
            return Some("has dropped the team".into());
        };
        let epoch = |entered: u64| (entered >> 32) as u32;
        if is_settled && epoch(round.0).wrapping_sub(epoch(self.0.areas.entered())) as i32 > 0 {
            let (name, place) = (call::name(round.0), call::place(&round.1));
            return Some(format!("called {name} {place}"));
        }
        let origin: OriginWords = from_fn(|at| exchange[ORIGIN + at]);
        let last = call::describe(&from_fn(|at| exchange[SIGNATURE + at]), &origin);
        (exchange[COUNT] >= position).then(|| format!("called {last}"))
    }

    /// Ends the job, since member `pe` has taken another `step` than this one's `call`.
    #[cold]
    pub(crate) fn disagree_with(&self, call: &Call, pe: usize, step: &str) -> ! {
        job::fatal(format_args!(
            "the members of {self} disagree on a collective: {} called {call}, but {} {step}",
            transport::get().topology.me,
            self.peer(pe).pe()
        ))
    }
}

#[cfg(feature = "ndarray")]
impl super::round::Collective<'_> {
    /// Sends to one member and receives from another at once. Both know the lengths, and an empty
    /// buffer makes no message.
    pub(crate) fn swap_with(&self, to: usize, out: &[u8], from: usize, into: &mut [u8]) {
        let swap = self.members().all().swap(to, out, from, into);
        transport::wait::steps::run(&|| self.team.awaiting(&self.call), swap);
    }
}
