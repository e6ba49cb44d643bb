//! Device memory. Each call takes the name of the C routine that it serves, and a stream or `None`.
//!
//! Memory that a call names stays valid until its stream has passed it.

use super::{Peer, Place, Team};
use crate::cuda::{self, Gpu, Group, Memory, Order, Plan, Side, Site, Space, Transfer};
use crate::op::{ReduceOp, kernel};
use crate::team::{Call, CallKind, Origin};
use crate::{Cmp, Result, Signal};
use bytemuck::Pod;
use std::ffi::c_void;

pub use crate::cuda::Bases;

/// A `CUstream`, or `None` for a call that blocks.
pub type Stream = Option<*mut c_void>;

fn order(stream: Stream) -> Order {
    stream.map_or(Order::Blocking, |stream| Order::On(stream.cast()))
}

fn gpu() -> &'static Gpu {
    Gpu::if_open().expect("a team has opened the GPU")
}

/// Some memory that a transfer can reach.
#[derive(Clone, Copy)]
pub struct Address(Memory);

impl Address {
    /// Memory of this process, on the host or on its GPU, which is open.
    pub fn local(routine: &'static str, at: *const u8) -> Self {
        Self(gpu().locate(at.expose_provenance(), Site::routine(routine)))
    }

    /// Symmetric host memory.
    pub fn symmetric(place: Place) -> Self {
        Self(Memory::symmetric(place.peer, place.ctx, place.at))
    }

    /// Whether it is on this PE's GPU, or on one that it maps.
    pub fn is_on_gpu(self) -> bool {
        matches!(self.0.space, Space::Gpu)
    }

    /// Its address in this process, if it has one.
    pub fn as_ptr(self) -> Option<*mut u8> {
        self.0.is_local().then(|| self.0.as_ptr())
    }
}

/// Copies `count` blocks of `block` bytes. Each end has its first block, and the stride.
pub unsafe fn copy(
    routine: &'static str,
    stream: Stream,
    ends: [(Address, isize); 2],
    block: usize,
    count: usize,
) {
    let [from, to] = ends.map(|(first, stride)| Side {
        first: first.0,
        stride,
    });
    let transfer = Transfer {
        from,
        to,
        block,
        count,
    };
    // SAFETY: the module's conditions.
    unsafe {
        gpu().run(order(stream), Site::routine(routine), |queue| {
            gpu().transfer(queue, transfer)
        })
    }
}

/// Updates an aligned word of a device object.
pub unsafe fn signal(routine: &'static str, stream: Stream, word: Address, signal: Signal) {
    // SAFETY: the module's conditions.
    unsafe {
        gpu().run(order(stream), Site::routine(routine), |queue| {
            gpu().signal(queue, word.0, signal)
        })
    }
}

/// Returns such a word once it meets a condition.
pub unsafe fn wait(routine: &'static str, word: Address, cmp: Cmp, value: u64) -> u64 {
    // SAFETY: the module's conditions.
    gpu().blocking(Site::routine(routine), |queue| unsafe {
        gpu().poll_signal(queue, word.0, cmp, value)
    })
}

/// Holds a stream back until such a word of this PE's meets a condition.
pub unsafe fn wait_on_stream(
    routine: &'static str,
    stream: Stream,
    word: Address,
    cmp: Cmp,
    value: u64,
) {
    // SAFETY: the module's conditions.
    unsafe {
        gpu().run(order(stream), Site::routine(routine), |queue| {
            gpu().await_signal(queue, word.0, cmp, value)
        })
    }
}

/// Waits for all that is on a stream.
pub unsafe fn drain(routine: &'static str, stream: Stream) {
    // SAFETY: the module's conditions.
    unsafe { gpu().run(order(stream), Site::routine(routine), |queue| queue.wait()) }
}

/// A team whose members have opened their GPUs.
pub struct DeviceTeam(Group);

/// This PE's hold on a device object.
pub struct Object(cuda::Object);

/// A collective on device memory.
pub struct Collective<'a> {
    /// See the module.
    pub routine: &'static str,
    /// See the module.
    pub stream: Stream,
    /// The team.
    pub team: &'a DeviceTeam,
    /// This member's input, unless that is in place.
    pub source: Option<Address>,
    /// The destination, in one of the team's objects, and its bytes.
    pub dest: (*mut u8, usize),
}

impl DeviceTeam {
    /// Collective.
    pub fn new(routine: &'static str, team: &Team) -> Result<Self> {
        Group::new(&team.0, Site::routine(routine)).map(Self)
    }

    /// Allocates `len` zeros. Collective.
    pub fn allocate(&self, routine: &'static str, len: usize) -> Result<Object> {
        self.0.allocate(len, Site::routine(routine)).map(Object)
    }

    /// What kernels take.
    pub fn bases(&self) -> Bases {
        self.0.bases()
    }

    /// A barrier on a stream.
    pub unsafe fn barrier(&self, routine: &'static str, stream: Stream) {
        // SAFETY: the module's conditions.
        unsafe {
            gpu().run(order(stream), Site::routine(routine), |queue| {
                self.0.barrier(queue)
            })
        }
    }
}

impl Drop for DeviceTeam {
    /// Barriers on the program's streams may still be using its memory.
    fn drop(&mut self) {
        gpu().synchronize(Site::routine("the end of a team"));
    }
}

impl Collective<'_> {
    /// Only the root has a source.
    pub unsafe fn broadcast(self, root: usize) {
        // SAFETY: the module's conditions.
        unsafe { self.run(Plan::Broadcast { root }) }
    }

    /// The source is one member's part.
    pub unsafe fn allgather(self) {
        // SAFETY: the module's conditions.
        unsafe { self.run(Plan::Allgather) }
    }

    /// The source is as long as the destination.
    pub unsafe fn alltoall(self) {
        // SAFETY: the module's conditions.
        unsafe { self.run(Plan::AllToAll) }
    }

    /// The destination is aligned for `T`.
    pub unsafe fn reduce<T: Pod>(self, op: impl ReduceOp<T>) {
        // SAFETY: the module's conditions.
        unsafe { self.run(Plan::Reduce(&kernel(op))) }
    }

    unsafe fn run(self, plan: Plan) {
        let at = gpu().offset_of(self.dest.0.addr());
        let (source, blocks) = (self.source.map(|source| source.0), self.stream.is_none());
        // SAFETY: the module's conditions.
        unsafe {
            gpu().run(order(self.stream), Site::routine(self.routine), |queue| {
                self.team
                    .0
                    .collective(queue, blocks, plan, source, at, self.dest.1);
            });
        }
    }
}

impl Object {
    /// This PE's copy.
    pub fn address(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.0.address() as usize)
    }

    /// Its bytes.
    pub fn size(&self) -> usize {
        self.0.len
    }

    /// Whether `team` allocated it.
    pub fn belongs_to(&self, team: &Team) -> bool {
        *self.0.team() == team.0
    }

    /// A byte of a PE's copy, if it has one.
    pub fn on(&self, peer: &Peer, at: usize) -> Option<Address> {
        Some(Address(
            self.0.on(self.0.team().team_pe(peer.world_pe())?, at),
        ))
    }

    /// Waits for this PE's streams, and for a barrier in which all members must name this object.
    pub fn free(self, routine: &'static str) {
        gpu().synchronize(Site::routine(routine));
        let call = Call::new(CallKind::Free, Origin::Routine(routine));
        self.0
            .team()
            .barrier_as(call.with([crate::heap::DEVICE_SPACE.0 + self.0.start, 0]));
    }
}
