//! Grows and shrinks an object: in place if every member can, and otherwise by moving it.

use super::{Allocation, Contents, Demand, agree, ledger};
use crate::error::{Result, error};
use crate::heap::{GRANULE, raw};
use crate::team::{Call, Kind, Origin};
use crate::transport::{self, Contexts};

impl Allocation {
    /// Makes room for `count` elements of `size` bytes. The first `kept` bytes stay, and the rest
    /// are zeros. After an error the object is as it was. Collective.
    pub fn resize(&mut self, kept: usize, count: usize, size: usize, origin: Origin) -> Result<()> {
        let (team, site) = (self.team.clone(), transport::get().site);
        let bytes = count.saturating_mul(size);
        let (kept, len) = (
            kept.min(bytes),
            bytes.clamp(1, usize::MAX / 2).next_multiple_of(GRANULE),
        );
        transport::quiet_network(Contexts::ALL);
        team.collective(Call::new(Kind::Resize, origin).with([self.offset.0, 0]), |collective| {
            // Every member has its handle exclusively and is quiet, so from here on nothing else
            // reaches this PE's copy.
            let [([low], first), ([high], second)] = collective.extremes([bytes]);
            if low != high {
                return Err(error!(Mismatch, "the members of {team} disagree on a new size: PE {first} asked for {low} bytes and PE {second} for {high}"));
            }
            let (end, new_end) = (self.offset + self.len, self.offset + len);
            if len > self.len {
                ledger::sweep(&team);
            }
            let claimed = len > self.len && ledger::lock().free.claim(end.0..new_end.0);
            let [([in_place], _), _] = collective.extremes([usize::from(claimed || len <= self.len)]);
            if in_place == 1 {
                ledger::lock().note_peak();
                // SAFETY: the object is this PE's alone until the next round.
                unsafe {
                    if len < self.len {
                        ledger::release(&mut ledger::lock().free, new_end, self.len - len);
                    }
                    site.memory.zero(self.offset + kept, bytes - kept);
                    agree::back_with_huge_pages(self.offset + kept, bytes - kept);
                }
                self.len = len;
            } else {
                if claimed {
                    ledger::lock().free.release(end.0..new_end.0);
                }
                let moved = collective.allocate(Demand { count, size, align: self.align, contents: Contents::Zeros, if_unequal: None })?;
                // SAFETY: both objects are this PE's alone until the next round.
                unsafe { raw::copy(self.address(), moved.address(), kept) };
                *self = moved;
            }
            collective.sync();
            Ok(())
        })
    }
}
