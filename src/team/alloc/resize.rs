//! Grows and shrinks an object: in place if every member can, and otherwise by moving it.
//!
//! Every member has its handle exclusively and is quiet, so from the first round to the last
//! nothing else reaches this PE's copy.

use super::allocator::Sweep;
use super::{Allocation, Contents, Demand, agree, allocator};
use crate::error::{Result, error};
use crate::heap::GRANULE;
use crate::team::round::Collective;
use crate::team::{Call, CallKind, Origin};
use crate::transport::{self, Contexts};
use std::ops::Range;
use std::time::{Duration, Instant};

impl Allocation {
    /// Makes room for `count` elements of `size` bytes. The first `kept` bytes stay, and the rest
    /// are zeros. After an error the object is as it was. Collective.
    pub fn resize(&mut self, kept: usize, count: usize, size: usize, origin: Origin) -> Result<()> {
        let (team, bytes) = (self.team.clone(), count.saturating_mul(size));
        let call = Call::new(CallKind::Resize, origin).with([self.offset.0, 0]);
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
                    arena: self.arena,
                    count,
                    size,
                    align,
                    contents,
                    if_unequal: None,
                }) {
                    Ok(moved) => {
                        let segment = &transport::get().topology.segment;
                        segment.copy_onto_zeros(self.offset, moved.offset, kept);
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
        let segment = &transport::get().topology.segment;
        segment.mark_used(end, len.saturating_sub(self.len));
        // SAFETY: the object, with what was just claimed, is this PE's alone until the next round.
        unsafe {
            segment.mapping.punch(new_end, self.len.saturating_sub(len));
            segment.mapping.zero(self.offset + kept, bytes - kept);
        }
        if len < self.len {
            segment.mark_unused(new_end, self.len - len);
            allocator::lock(self.arena)
                .free
                .release_for_reuse(new_end.0..end.0);
        }
        agree::back_with_huge_pages(self.offset + kept, bytes - kept);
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
            let is_patient = Instant::now() < until;
            let extent = if is_patient {
                Sweep::Full
            } else {
                Sweep::Routine
            };
            let hope = allocator::sweep(self.arena, &self.team, extent) && is_patient;
            let mut allocator = allocator::lock(self.arena);
            allocator.searching.push(self.team.id());
            let mine = if allocator.free.claim(range.clone()) {
                CLAIMED
            } else if hope && allocator.could_fit(range.len()) {
                NOT_YET
            } else {
                NEVER
            };
            drop(allocator);
            let [([least], _), _] = collective.extremes([mine]);
            let mut allocator = allocator::lock(self.arena);
            allocator.searching.retain(|&id| id != self.team.id());
            if mine == CLAIMED && least != CLAIMED {
                allocator.free.release(range.clone());
            }
            allocator.update_peak();
            drop(allocator);
            if least != NOT_YET {
                return least == CLAIMED;
            }
            std::thread::sleep(Duration::from_micros(100));
        }
    }
}
