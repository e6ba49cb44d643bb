//! A symmetric object in device memory: its allocation, and the end of its life.
//!
//! Teams agree on its range as they do on the heap. Dropping is local, but the other members learn of
//! it only once this one's streams have finished with the object.

use super::gpu::{Gpu, Order};
use super::queue::{Event, Site};
use super::segment;
use super::transfer::Memory;
use crate::error::{Bytes, Error, ErrorKind, Result, error};
use crate::heap::MAX_ALIGN;
use crate::team::{Allocation, Arena, Call, CallKind, Contents, Demand, Team};
use crate::transport::wait::{self, On, Wait};
use cudarc::driver::CudaStream;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// Objects from this size on come from the large arena.
const LARGE: usize = 1 << 20;
/// How long a full GPU waits for streams to finish with dropped objects.
const GRACE: Duration = Duration::from_secs(5);

pub(crate) struct Object {
    pub gpu: &'static Gpu,
    /// It is `None` only while the object is dropped.
    allocation: Option<Allocation>,
    /// Where it lies in the segment.
    pub start: usize,
    #[cfg_attr(not(feature = "bridge"), expect(dead_code))]
    pub len: usize,
    /// The program's streams that may be using it.
    streams: Mutex<Vec<Arc<CudaStream>>>,
}

impl Object {
    /// Allocates `len` zeros, where `usize::MAX` stands for an overflow. Collective; the members have
    /// met. Every member gets the object, or the same error.
    pub(super) fn new(gpu: &'static Gpu, team: &Team, len: usize, site: Site) -> Result<Self> {
        let _entered = gpu.enter(site);
        let mut vote = [len, !len, usize::from(!gpu.release_dropped())];
        team.collective(
            Call::new(CallKind::AllocateDevice, site.origin),
            |collective| {
                collective.round(&mut vote, |ours, theirs| {
                    (ours.iter_mut().zip(theirs))
                        .for_each(|(ours, theirs)| *ours = *theirs.max(ours));
                });
            },
        );
        let (most, least, may_come_free) = (vote[0], !vote[1], vote[2] != 0);
        if most != least {
            return Err(error!(
                Mismatch,
                "the members of {team} ask for between {least} and {most} bytes of CUDA memory"
            ));
        }
        let allocate = |arena| Self::in_arena(gpu, team, arena, len, site);
        let is_full = |error: &Error| error.kind() == ErrorKind::OutOfMemory;
        let first = allocate(if len < LARGE {
            Arena::SmallDevice
        } else {
            Arena::LargeDevice
        });
        if !first.as_ref().is_err_and(is_full) || (len >= LARGE && !may_come_free) {
            return first;
        }
        let (end, describe) = (Instant::now() + GRACE, || {
            "streams to free device memory".into()
        });
        wait::until(Wait::new(On::Network, &describe), || {
            gpu.release_dropped() || Instant::now() > end
        });
        allocate(Arena::LargeDevice)
    }

    fn in_arena(
        gpu: &'static Gpu,
        team: &Team,
        arena: Arena,
        len: usize,
        site: Site,
    ) -> Result<Self> {
        let demand = Demand {
            arena,
            align: arena.granule().min(MAX_ALIGN),
            ..Demand::of::<u8>(len, Contents::Anything)
        };
        let allocation = team.allocate(demand, site.origin)?;
        let start = segment::start_of(arena) + allocation.offset().0;
        let chunks = segment::chunks(start..start + len.max(1));
        let claimed = gpu.segment.claim(chunks.clone()).map_err(|error| {
            Error::new(
                error.kind(),
                format!("cannot allocate {} of CUDA memory: {error}", Bytes(len)),
            )
        });
        let has_claimed = claimed.is_ok();
        if let Err(error) = team.agree_as(claimed, site.origin) {
            has_claimed.then(|| gpu.segment.abandon(chunks));
            return Err(error);
        }
        let shared = gpu.neighbours.share(&gpu.segment, team.peers(), chunks);
        // SAFETY: the range is backed, and the copy ends before this returns.
        gpu.blocking(site, |queue| unsafe {
            queue.zero(gpu.segment.base + start as u64, len)
        });
        team.agree_as(shared, site.origin)?;
        Ok(Self {
            gpu,
            allocation: Some(allocation),
            start,
            len,
            streams: Mutex::default(),
        })
    }

    #[inline]
    pub fn team(&self) -> &Team {
        self.allocation.as_ref().expect("the object is live").team()
    }

    /// A byte of member `pe`'s copy.
    ///
    /// # Panics
    /// If the team has no such member.
    #[inline]
    #[track_caller]
    pub fn on(&self, pe: usize, at: usize) -> Memory {
        self.gpu.on(self.team().peer(pe), self.start + at)
    }

    /// The address of this PE's copy.
    pub fn address(&self) -> u64 {
        self.gpu.segment.base + self.start as u64
    }

    /// Keeps the memory, if the object is dropped, until this stream has done what it has then.
    pub(super) fn used_on(&self, stream: &Arc<CudaStream>) {
        let mut streams = self.streams.lock().unwrap();
        if !streams.iter().any(|known| Arc::ptr_eq(known, stream)) {
            let is_over =
                |old: &Arc<CudaStream>| Arc::strong_count(old) == 1 && self.end_of(old).is_none();
            streams.retain(|old| !is_over(old));
            streams.push(stream.clone());
        }
    }

    /// The end of a stream's work, unless it has none.
    fn end_of(&self, stream: &CudaStream) -> Option<Event> {
        let site = Site::routine("dropping device memory");
        // SAFETY: the stream is borrowed.
        unsafe {
            self.gpu.run(Order::On(stream.cu_stream()), site, |queue| {
                (!queue.is_idle())
                    .then(|| site.expect(Event::new()))
                    .inspect(|event| queue.record(event))
            })
        }
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        let streams = std::mem::take(self.streams.get_mut().unwrap());
        let events: Vec<_> = streams
            .iter()
            .filter_map(|stream| self.end_of(stream))
            .collect();
        if let Some(allocation) = self.allocation.take().filter(|_| !events.is_empty()) {
            self.gpu.drop_after(allocation, events);
        }
    }
}
