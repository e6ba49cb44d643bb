//! A team whose members have opened their GPUs and met: its table of bases, and its barrier on streams.

use super::gpu::Gpu;
use super::object::Object;
use super::queue::{Event, Queue, Site};
use super::remote;
use super::transfer::{Memory, Transfer};
use crate::error::{Result, error};
use crate::team::{Buffers, Call, CallKind, Parts, Team};
use crate::transport::{self, Contexts};
use cudarc::driver::DeviceRepr;
use cudarc::driver::sys::CUstreamWaitValue_flags::CU_STREAM_WAIT_VALUE_GEQ;
use std::sync::Mutex;

/// The control object has a word for each step of a barrier, and then the table.
const STEPS: usize = 32;

/// What a kernel takes, by value, to reach other PEs through the header `symheap.cuh`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Bases {
    pub(super) table: u64,
    my_pe: i32,
    n_pes: i32,
}

// SAFETY: it has the layout of `shmemx_bases_t`.
unsafe impl DeviceRepr for Bases {}

pub(crate) struct Group {
    pub gpu: &'static Gpu,
    pub team: Team,
    /// Whether every member maps every other.
    pub is_mapped: bool,
    control: Object,
    /// The number of barriers on streams, and the end of the last.
    barriers: Mutex<(u64, Event)>,
}

impl Group {
    /// Collective. Every member gets it, or the same error.
    pub fn new(team: &Team, site: Site) -> Result<Self> {
        if !transport::get().topology.segment.layout.has_device_table {
            return Err(error!(
                System,
                "CUDA memory needs a `ulimit -f` of at least 256 MiB on every PE"
            ));
        }
        let block = transport::get().topology.settings.device_block;
        let call = Call::new(CallKind::OpenDevice, site.origin);
        team.check_same(call, &[format!("a SYMHEAP_DEVICE_BLOCK of {block} bytes")])?;
        let gpu = team.agree_as(Gpu::open(), site.origin)?;
        let (_entered, own) = (gpu.enter(site), gpu.neighbours.profile);
        let mut profiles = vec![own; team.n_pes()];
        team.allgather_bytes(
            Buffers::in_place(&mut profiles),
            &Parts::Equal(size_of_val(&own)),
            site.origin,
        );
        let is_mapped = profiles.iter().all(|a| profiles.iter().all(|b| a.maps(b)));
        let met = (team.peers().iter().zip(&profiles))
            .try_for_each(|(peer, profile)| gpu.neighbours.meet(peer.pe(), profile))
            .and_then(|()| {
                if is_mapped {
                    Ok(())
                } else {
                    remote::serve(gpu)
                }
            });
        team.agree_as(met, site.origin)?;

        let control = Object::new(gpu, team, 8 * (STEPS + team.n_pes()), site)?;
        let base = |peer: &&transport::Peer| gpu.neighbours.base(peer.pe()).unwrap_or(0);
        let bases: Vec<_> = team.peers().iter().map(base).collect();
        let table = control.on(team.my_pe(), 8 * STEPS);
        let fill = Transfer::contiguous(Memory::host(bases.as_ptr()), table, 8 * bases.len());
        // SAFETY: both outlive the call.
        gpu.blocking(site, |queue| unsafe { gpu.transfer(queue, fill) });
        let barriers = Mutex::new((0, site.expect(Event::new())));
        Ok(Self {
            gpu,
            team: team.clone(),
            is_mapped,
            control,
            barriers,
        })
    }

    /// Collective. See [`Object::new`].
    pub fn allocate(&self, len: usize, site: Site) -> Result<Object> {
        Object::new(self.gpu, &self.team, len, site)
    }

    /// The memory that barriers and the table of bases take.
    pub(super) fn control(&self) -> &Object {
        &self.control
    }

    pub fn bases(&self) -> Bases {
        Bases {
            table: self.control.address() + 8 * STEPS as u64,
            my_pe: self.team.my_pe() as i32,
            n_pes: self.team.n_pes() as i32,
        }
    }

    /// Holds the stream back until all members' have come this far. It is a dissemination barrier of
    /// stores and waits that the streams do, or else the host's.
    ///
    /// # Safety
    /// The group lasts until the stream has passed this.
    pub unsafe fn barrier(&self, queue: Queue) {
        if !self.is_mapped {
            queue.wait();
            return self
                .team
                .barrier_as(Call::new(CallKind::DeviceBarrier, queue.site.origin));
        }
        transport::quiet(Contexts::ALL);
        let (me, n) = (self.team.my_pe(), self.team.n_pes());
        let (epoch, last) = &mut *self.barriers.lock().unwrap();
        *epoch += 1;
        // The last one may be on another stream, and epochs must be stored in order.
        queue.follow(last);
        for step in (0..STEPS).take_while(|step| 1 << step < n) {
            let word = |pe| self.control.on(pe, 8 * step).address as u64;
            // SAFETY: the words lie in the control object.
            unsafe {
                queue.store(word((me + (1 << step)) % n), *epoch);
                queue.await_word(word(me), CU_STREAM_WAIT_VALUE_GEQ, *epoch);
            }
        }
        queue.record(last);
    }
}
