//! Grows and shrinks an object: in place if every member can, and otherwise by moving it.
//!
//! Every member has its handle exclusively and is quiet, so from the first round to the last
//! nothing else reaches this PE's copy.

use super::{Allocation, Contents, Demand, agree, ledger};
use crate::error::{Result, error};
use crate::heap::{GRANULE, raw};
use crate::team::round::Collective;
use crate::team::{Call, Kind, Origin};
use crate::transport::{self, Contexts};
use std::ops::Range;
use std::time::{Duration, Instant};

impl Allocation {
    /// Makes room for `count` elements of `size` bytes. The first `kept` bytes stay, and the rest
    /// are zeros. After an error the object is as it was. Collective.
    pub fn resize(&mut self, kept: usize, count: usize, size: usize, origin: Origin) -> Result<()> {
        let (team, bytes) = (self.team.clone(), count.saturating_mul(size));
        let call = Call::new(Kind::Resize, origin).with([self.offset.0, 0]);
        let kept = kept.min(bytes);
        transport::quiet_network(Contexts::ALL);
        team.collective(call, |collective| {
            let [([low], first), ([high], second)] = collective.extremes([bytes]);
            if low != high {
                return Err(error!(
                    Mismatch,
                    "the members of {team} disagree on a new size: PE {first} asked for {low} \
                     bytes and PE {second} for {high}"
                ));
            }
            let started = Instant::now();
            if !self.resize_in_place(collective, kept, bytes, started) {
                let (align, contents) = (self.align, Contents::Zeros);
                match collective.allocate(Demand {
                    count,
                    size,
                    align,
                    contents,
                    if_unequal: None,
                }) {
                    Ok(moved) => {
                        // SAFETY: both objects are this PE's alone until the next round.
                        unsafe { raw::copy(self.address(), moved.address(), kept) };
                        *self = moved;
                    }
                    // Other teams' drops may make room here, although never enough to move.
                    Err(_)
                        if self.resize_in_place(
                            collective,
                            kept,
                            bytes,
                            started + agree::GRACE,
                        ) => {}
                    Err(error) => return Err(error),
                }
            }
            collective.sync();
            Ok(())
        })
    }

    /// It waits for other teams' members to drop what is in the way, but not past `until`.
    fn resize_in_place(
        &mut self,
        collective: &mut Collective,
        kept: usize,
        bytes: usize,
        until: Instant,
    ) -> bool {
        let len = bytes.clamp(1, usize::MAX / 2).next_multiple_of(GRANULE);
        let (end, new_end) = (self.offset + self.len, self.offset + len);
        if len > self.len && !self.claim_on_all(collective, end.0..new_end.0, until) {
            return false;
        }
        // SAFETY: the object, with what was just claimed, is this PE's alone until the next round.
        unsafe {
            if len < self.len {
                ledger::release(&mut ledger::lock().free, new_end, self.len - len);
            }
            transport::get()
                .topology
                .segment
                .mapping
                .zero(self.offset + kept, bytes - kept);
            agree::back_with_huge_pages(self.offset + kept, bytes - kept);
        }
        self.len = len;
        true
    }

    fn claim_on_all(
        &self,
        collective: &mut Collective,
        range: Range<usize>,
        until: Instant,
    ) -> bool {
        const NEVER: usize = 0;
        const NOT_YET: usize = 1;
        const CLAIMED: usize = 2;
        loop {
            let hope = ledger::sweep(&self.team) && Instant::now() < until;
            let mut ledger = ledger::lock();
            ledger.searching.push(self.team.id());
            let mine = if ledger.free.claim(range.clone()) {
                CLAIMED
            } else if hope && ledger.could_fit(range.len()) {
                NOT_YET
            } else {
                NEVER
            };
            drop(ledger);
            let [([least], _), _] = collective.extremes([mine]);
            let mut ledger = ledger::lock();
            ledger.searching.retain(|&id| id != self.team.id());
            if mine == CLAIMED && least != CLAIMED {
                ledger.free.release(range.clone());
            }
            ledger.note_peak();
            drop(ledger);
            if least != NOT_YET {
                return least == CLAIMED;
            }
            std::thread::sleep(Duration::from_micros(100));
        }
    }
}
