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
            if !self.resize_in_place(collective, kept, bytes) {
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
                    // The search has waited for other teams' drops, which may have made room here.
                    Err(_) if self.resize_in_place(collective, kept, bytes) => {}
                    Err(error) => return Err(error),
                }
            }
            collective.sync();
            Ok(())
        })
    }

    fn resize_in_place(&mut self, collective: &mut Collective, kept: usize, bytes: usize) -> bool {
        let len = bytes.clamp(1, usize::MAX / 2).next_multiple_of(GRANULE);
        let (end, new_end) = (self.offset + self.len, self.offset + len);
        if len > self.len && !self.claim_on_all(collective, end.0..new_end.0) {
            return false;
        }
        // SAFETY: the object, with what was just claimed, is this PE's alone until the next round.
        unsafe {
            if len < self.len {
                ledger::release(&mut ledger::lock().free, new_end, self.len - len);
            }
            transport::get()
                .site
                .memory
                .zero(self.offset + kept, bytes - kept);
            agree::back_with_huge_pages(self.offset + kept, bytes - kept);
        }
        self.len = len;
        true
    }

    fn claim_on_all(&self, collective: &mut Collective, range: std::ops::Range<usize>) -> bool {
        ledger::sweep(&self.team);
        let claimed = {
            let mut ledger = ledger::lock();
            ledger.searching.push(self.team.id());
            ledger.free.claim(range.clone())
        };
        let [([least], _), _] = collective.extremes([usize::from(claimed)]);
        let mut ledger = ledger::lock();
        ledger.searching.retain(|&id| id != self.team.id());
        if claimed && least == 0 {
            ledger.free.release(range);
        }
        ledger.note_peak();
        least == 1
    }
}
