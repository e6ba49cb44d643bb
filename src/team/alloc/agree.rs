//! How members agree on a range.
//!
//! Each claims the first range that fits, fills it, and votes in a round. Usually all name the same
//! one and that is all. Otherwise they try again from the furthest that any named. The first round
//! frees what the team has dropped, so a large object is not claimed before it if one as large may
//! be among that. A *bulky* one is filled only once it is agreed, unless it finds [spare](super::spare)
//! pages in the first round.
//!
//! **Contention.** Teams in different threads may get in each other's way on a PE. The one with the
//! higher id then stands back, and only a search that met no other may report a full heap. A claim
//! from a first round never makes anybody wait, because its team may not have arrived yet.

use super::allocator::{self, Allocator, Sweep};
use super::{Allocation, Arena, Contents, Demand, LARGE};
use crate::error::{Bytes, Error, Result, error};
use crate::heap::{End, GRANULE, MAX_ALIGN, Offset};
use crate::team::round::Collective;
use crate::team::{Call, CallKind, Origin, Team};
use crate::trace::{self, Event};
use crate::transport::{self, Contexts};
use bytemuck::{Pod, Zeroable};
use std::time::{Duration, Instant};

/// How long a full heap waits for other teams' members to drop what this PE has dropped, or for
/// other threads to stop changing the heap.
pub(super) const GRACE: Duration = Duration::from_secs(5);
/// Objects in this range get huge pages. Those commit memory, so the largest stay sparse.
const HUGE: std::ops::RangeInclusive<usize> = 4 << 20..=256 << 20;

bitflags::bitflags! {
    /// What any member found.
    #[derive(Clone, Copy)]
    struct Found: u32 {
        const NO_CLAIM = 1;
        const OTHER_RANGE = 1 << 1;
        const OTHER_DEMAND = 1 << 2;
        const OTHER_HOLDINGS = 1 << 3;
        /// Another team was searching.
        const CONTENDED = 1 << 4;
        /// That team has the right of way.
        const OUTRANKED = 1 << 5;
        /// Memory may come free soon.
        const HOPE = 1 << 6;
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Vote {
    /// How far the claim lies from its end of the heap.
    reach: usize,
    bytes: usize,
    holdings: u64,
    align: u32,
    found: u32,
}

impl Vote {
    fn merge(&mut self, other: &Self) {
        let mut found = Found::from_bits_retain(self.found | other.found);
        let mut record = |flag, differs| found |= if differs { flag } else { Found::empty() };
        record(Found::OTHER_RANGE, self.reach != other.reach);
        record(
            Found::OTHER_DEMAND,
            (self.bytes, self.align) != (other.bytes, other.align),
        );
        record(Found::OTHER_HOLDINGS, self.holdings != other.holdings);
        self.found = found.bits();
        self.reach = self.reach.max(other.reach);
        self.bytes = self.bytes.max(other.bytes);
        self.align = self.align.max(other.align);
    }

    fn any(&self, flags: Found) -> bool {
        Found::from_bits_retain(self.found).intersects(flags)
    }
}

struct Search<'a, 'b> {
    collective: &'a mut Collective<'b>,
    arena: Arena,
    contents: Contents<'a>,
    /// `usize::MAX` if the product overflowed.
    bytes: usize,
    /// Beyond `max_align` if it is not allowed.
    align: usize,
    max_align: usize,
    heap: usize,
    id: u64,
    /// Whether the claim's huge pages are known to be in place.
    has_pages: bool,
}

impl Team {
    pub(crate) fn allocate(&self, demand: Demand, origin: Origin) -> Result<Allocation> {
        let kind = match demand.arena {
            Arena::Heap => CallKind::Allocate,
            _ => CallKind::AllocateDevice,
        };
        let (call, bytes) = (
            Call::new(kind, origin),
            demand.count.saturating_mul(demand.size),
        );
        let _span = trace::begin(|| Event {
            bytes,
            ..self.event(&call)
        });
        self.collective(call, |collective| collective.allocate(demand))
    }
}

impl Collective<'_> {
    /// Every member gets the object, or every member gets the same error.
    pub(super) fn allocate(&mut self, demand: Demand) -> Result<Allocation> {
        let (team, arena) = (self.team, demand.arena);
        self.state.objects += 1;
        let layout = &transport::get().topology.segment.layout;
        let mut search = Search {
            id: allocator::object_id(team.id(), self.state.objects),
            collective: self,
            arena,
            contents: demand.contents,
            bytes: demand.count.saturating_mul(demand.size),
            align: if demand.align.is_power_of_two() {
                demand.align.clamp(arena.granule(), 2 * MAX_ALIGN)
            } else {
                2 * MAX_ALIGN
            },
            max_align: layout.align,
            heap: arena.len(),
            has_pages: false,
        };
        let (claim, (holdings, mark)) = {
            let mut allocator = allocator::lock(arena);
            let is_early =
                !search.is_large() || (!search.could_crowd() && allocator.pending_bytes() < LARGE);
            let tries = is_early && search.align <= search.max_align;
            (
                tries.then(|| search.claim_first(&mut allocator)).flatten(),
                allocator.holdings(team),
            )
        };
        transport::quiet_network(Contexts::ALL);
        let (agreed, vote) = search.vote(claim, holdings, Found::empty());

        let mut allocator = allocator::lock(arena);
        if agreed.is_some() {
            allocator.hold(team, search.id);
        }
        if !vote.any(Found::OTHER_HOLDINGS) {
            allocator.free_dropped_before(team, mark);
        }
        let sweep_due = allocator.is_sweep_due();
        drop(allocator);
        if sweep_due {
            allocator::sweep(arena, team, Sweep::Routine);
        }
        let offset = match agreed {
            Some(offset) => offset,
            None => search.persist(&demand, vote)?,
        };
        let (len, align, id) = (search.len(), search.align, search.id);
        Ok(Allocation {
            peers: team.0.peers.clone(),
            arena,
            offset,
            len,
            align,
            id,
            team: team.clone(),
        })
    }

    /// The least and the greatest of the members' keys, each with the world rank of one that has it.
    pub(in crate::team) fn extremes<const N: usize>(
        &mut self,
        key: [usize; N],
    ) -> [([usize; N], usize); 2] {
        let me = transport::get().topology.me.index();
        let mut both = [[key, [me; N]]; 2];
        self.round(std::slice::from_mut(&mut both), |ours, theirs| {
            let ([low, high], [their_low, their_high]) = (ours[0], theirs[0]);
            ours[0] = [low.min(their_low), high.max(their_high)];
        });
        both.map(|[key, pe]| (key, pe[0]))
    }
}

/// Asks for huge pages behind a range, if its size and the settings call for them.
pub(super) fn back_with_huge_pages(offset: Offset, len: usize) {
    let topology = transport::get().topology;
    if HUGE.contains(&len) && topology.settings.huge_pages {
        topology.segment.mapping.use_huge_pages(offset, len);
    }
}

impl Search<'_, '_> {
    fn is_large(&self) -> bool {
        self.bytes >= LARGE
    }

    /// Whether a claim could crowd out another team.
    fn could_crowd(&self) -> bool {
        self.bytes >= LARGE.max(self.heap / 64)
    }

    /// Whether it would cost much to claim and fill it in vain.
    fn is_bulky(&self) -> bool {
        let needs_pages = || self.arena == Arena::Heap && self.len() >= *HUGE.start();
        self.could_crowd() || (needs_pages() && !self.has_pages)
    }

    fn len(&self) -> usize {
        // A granule is a power of two, so this needs no division.
        let mask = self.arena.granule() - 1;
        (self.bytes.max(1) + mask) & !mask
    }

    fn finds_pages(&self, allocator: &Allocator, offset: Offset) -> bool {
        allocator.spare.cover(offset, self.len()) && transport::get().topology.settings.huge_pages
    }

    /// The claim of a first round.
    fn claim_first(&mut self, allocator: &mut Allocator) -> Option<Offset> {
        if self.is_bulky() {
            let (len, all) = (self.len(), &(0..self.heap));
            let start = allocator.free.find(len, self.align, End::Low, all)?;
            self.has_pages = self.finds_pages(allocator, Offset(start));
            return self.has_pages.then(|| self.claim(allocator, start))?;
        }
        let recent =
            (!self.is_large()).then(|| allocator.free.claim_recent(self.len(), self.align));
        recent
            .flatten()
            .map(Offset)
            .or_else(|| self.claim(allocator, 0))
    }

    /// Claims the nearest range that is at least `reach` from this object's end of the heap.
    fn claim(&self, allocator: &mut Allocator, reach: usize) -> Option<Offset> {
        let len = self.len();
        let start = if self.is_large() {
            allocator
                .free
                .find(len, self.align, End::Low, &(reach..self.heap))
        } else {
            allocator
                .free
                .find(len, self.align, End::High, &(0..self.heap - reach))
        }?;
        allocator
            .free
            .claim(start..start + len)
            .then_some(Offset(start))
    }

    fn fill(&self, offset: Offset) {
        if let Some(segment) = self.arena.host_segment() {
            segment.mark_used(offset, self.len());
            let used = match self.contents {
                Contents::ZerosUpTo(bytes) => bytes.min(self.len()),
                _ => self.len(),
            };
            if let Contents::Zeros | Contents::ZerosUpTo(_) = self.contents {
                // SAFETY: this PE has claimed the range, and no member has a handle to it yet.
                unsafe {
                    match self.has_pages {
                        true => segment.mapping.at(offset).write_bytes(0, used),
                        false => segment.mapping.zero(offset, used),
                    }
                }
            }
            if !self.has_pages {
                back_with_huge_pages(offset, used);
            }
            if let Contents::Copied(bytes) = self.contents {
                segment.local(offset, bytes.len()).copy_from(bytes);
            }
        }
        allocator::show(self.arena, offset, self.id);
    }

    /// Returns the claim if all members made the same one, and otherwise gives it up.
    fn vote(
        &mut self,
        claim: Option<Offset>,
        holdings: u64,
        mut found: Found,
    ) -> (Option<Offset>, Vote) {
        found.set(Found::NO_CLAIM, claim.is_none());
        let reach = claim.map_or(0, |Offset(start)| {
            if self.is_large() {
                start
            } else {
                self.heap - start - self.len()
            }
        });
        if let Some(offset) = claim.filter(|_| !self.is_bulky()) {
            self.fill(offset);
        }
        let mut vote = [Vote {
            reach,
            bytes: self.bytes,
            holdings,
            align: self.align as u32,
            found: found.bits(),
        }];
        self.collective
            .round(&mut vote, |ours, theirs| ours[0].merge(&theirs[0]));

        let agreed = !vote[0].any(Found::NO_CLAIM | Found::OTHER_RANGE | Found::OTHER_DEMAND);
        if let Some(offset) = claim.filter(|_| !agreed) {
            allocator::show(self.arena, offset, 0);
            allocator::lock(self.arena)
                .free
                .release(offset.0..offset.0 + self.len());
        }
        (claim.filter(|_| agreed), vote[0])
    }

    /// Goes on after a first round that settled nothing.
    #[cold]
    fn persist(&mut self, demand: &Demand, first: Vote) -> Result<Offset> {
        let team = self.collective.team;
        // From here on, all members must find the same objects bulky.
        self.has_pages = false;
        if first.any(Found::OTHER_DEMAND) {
            let message = self.disagreement();
            demand
                .if_unequal
                .ok_or_else(|| error!(Mismatch, "{message}"))?(&message);
            (self.bytes, self.align) = (first.bytes, first.align as usize);
        }
        if self.align > self.max_align {
            let align = demand.align;
            return Err(error!(
                InvalidArgument,
                "cannot align an object to {align} bytes: that must be a power of two up to {}",
                Bytes(self.max_align)
            ));
        }
        let found = if self.bytes <= self.heap {
            self.find()
        } else {
            None
        };
        let mut allocator = allocator::lock(self.arena);
        allocator.searching.retain(|&id| id != team.id());
        let Some(offset) = found else {
            drop(allocator);
            return Err(self.exhaustion(demand));
        };
        allocator.hold(team, self.id);
        let has_pages = self.finds_pages(&allocator, offset);
        drop(allocator);
        if self.is_bulky() {
            self.has_pages = has_pages;
            self.fill(offset);
            self.collective.sync();
        }
        Ok(offset)
    }

    fn find(&mut self) -> Option<Offset> {
        let (team, started) = (self.collective.team, Instant::now());
        let mut thorough = false;
        loop {
            let activity = allocator::lock(self.arena).activity();
            let extent = if thorough {
                Sweep::Full
            } else {
                Sweep::Routine
            };
            let others_hold =
                (thorough || self.is_large()) && allocator::sweep(self.arena, team, extent);
            let (patient, len) = (started.elapsed() < GRACE, self.len());

            let hope = |allocator: &Allocator| {
                patient
                    && ((others_hold && allocator.could_fit(len))
                        || allocator.activity() != activity)
            };
            let found = match self.pass(thorough, hope) {
                Ok(offset) => return Some(offset),
                Err(found) => found,
            };
            let contended = found.contains(Found::CONTENDED);
            if thorough && !contended && !found.contains(Found::HOPE) {
                return None;
            }
            if found.contains(Found::OUTRANKED) || (thorough && !contended) {
                allocator::lock(self.arena)
                    .searching
                    .retain(|&id| id != team.id());
                std::thread::sleep(Duration::from_micros(100));
            }
            thorough = true;
        }
    }

    /// Moves through the heap until the claims agree or a member has none. Unless `thorough`, it
    /// takes ever longer strides, so that interleaved holes do not cost a round each.
    fn pass(
        &mut self,
        thorough: bool,
        hope: impl Fn(&Allocator) -> bool,
    ) -> std::result::Result<Offset, Found> {
        let (id, mut reach, mut attempt) = (self.collective.team.id(), 0, 0u32);
        let mut found = Found::empty();
        loop {
            let mut allocator = allocator::lock(self.arena);
            let outranked = allocator.searching.iter().any(|&other| other < id);
            found.set(Found::OUTRANKED, outranked);
            found.set(Found::HOPE, hope(&allocator));
            if allocator.searching.iter().any(|&other| other != id) {
                found |= Found::CONTENDED;
            }
            if !outranked && !allocator.searching.contains(&id) {
                allocator.searching.push(id);
            }
            let claim = (!outranked)
                .then(|| self.claim(&mut allocator, reach))
                .flatten();
            drop(allocator);

            let (agreed, vote) = self.vote(claim, 0, found);
            if let Some(offset) = agreed {
                return Ok(offset);
            }
            if vote.any(Found::NO_CLAIM) {
                return Err(Found::from_bits_retain(vote.found));
            }
            let stride = if thorough || attempt < 4 {
                0
            } else {
                GRANULE << attempt.min(40)
            };
            (reach, attempt) = (self.heap.min(vote.reach + stride), attempt + 1);
        }
    }

    fn disagreement(&mut self) -> String {
        let [low, high] = self.collective.extremes([self.bytes, self.align]);
        let asked = |([bytes, align], pe): ([usize; 2], usize)| match bytes {
            usize::MAX => format!("PE {pe} asked for more bytes than can be counted"),
            _ if low.0[0] == high.0[0] => {
                format!("PE {pe} asked for {bytes} bytes aligned to {align}")
            }
            _ => format!("PE {pe} asked for {bytes} bytes"),
        };
        format!(
            "the members of {} disagree on an allocation: {} and {}",
            self.collective.team,
            asked(low),
            asked(high)
        )
    }

    fn exhaustion(&mut self, demand: &Demand) -> Error {
        let mine = {
            let mut allocator = allocator::lock(self.arena);
            [allocator.free.longest(), allocator.pending_bytes()]
        };
        let [([longest, pending], pe), _] = self.collective.extremes(mine);
        let wanted = match self.bytes {
            usize::MAX => format!(
                "{} elements of {} bytes, whose size overflows",
                demand.count, demand.size
            ),
            bytes if bytes < 1024 => Bytes(bytes).to_string(),
            bytes => format!("{} ({bytes} bytes)", Bytes(bytes)),
        };
        let (name, advice) = self.arena.name_and_advice();
        let mut remarks = String::new();
        if longest >= self.bytes {
            remarks += ", and no range that fits is free on all members";
        }
        if pending > 0 {
            remarks += &format!(
                ", and {} that it has dropped are still held by other PEs",
                Bytes(pending)
            );
        }
        error!(
            OutOfMemory,
            "PE {pe}: cannot allocate {wanted}: the largest free range is {} of a {} {name}{remarks}; {advice}",
            Bytes(longest),
            Bytes(self.heap)
        )
    }
}
