//! Collectives whose buffers are device memory.
//!
//! Broadcasts, reductions, `fcollect` and `alltoall` into a device object run on the GPU. Any other
//! buffer on the GPU is copied to the host for the call.

#![allow(clippy::too_many_arguments, reason = "the specification's signatures")]

use std::ffi::c_int;

use bytemuck::Pod;
use symheap::bridge::device::{self as core, Address, Collective, Stream};

use super::CudaStream;
use super::memory::gpus;
use crate::address::size_of_many;
use crate::blocks::Blocks;
use crate::error::{Routine, fail};
use crate::native::Operator;
use crate::state::device::{self, check_not_null};
use crate::state::team::Team;
use crate::state::team_handle::TeamHandle;

/// Copies between blocks of this process, on the host or the GPU.
pub unsafe fn copy(routine: Routine, to: Blocks, from: Blocks) {
    let ends = [from, to].map(|end| (Address::local(routine, end.first), end.stride));
    // SAFETY: the crate's conditions.
    unsafe { core::copy(routine, None, ends, to.len, to.count) }
}

/// A copy of `len` bytes at `at`, if they are on the GPU.
#[cold]
pub unsafe fn fetched(routine: Routine, at: *const u8, len: usize) -> Option<Vec<u8>> {
    device::find(routine, at, len, |_, _| ());
    let mut bytes = device::is_on_gpu(routine, at).then(|| vec![0; len])?;
    // SAFETY: the crate's conditions.
    unsafe {
        copy(
            routine,
            Blocks::one(bytes.as_mut_ptr(), len),
            Blocks::one(at, len),
        )
    };
    Some(bytes)
}

/// Runs `collective` on `dest`, or on a copy that is written back if that is on the GPU.
#[inline(always)]
pub unsafe fn on_host(
    routine: Routine,
    dest: *mut u8,
    len: usize,
    collective: impl FnOnce(*mut u8),
) {
    // SAFETY: the crate's conditions.
    unsafe {
        let mut staged = device::is_open()
            .then(|| fetched(routine, dest, len))
            .flatten();
        collective(staged.as_mut().map_or(dest, |bytes| bytes.as_mut_ptr()));
        staged.inspect(|bytes| {
            copy(
                routine,
                Blocks::one(dest, len),
                Blocks::one(bytes.as_ptr(), len),
            )
        });
    }
}

/// The collective that works on the GPU, if `dest` is in a device object. `own` is where in it this
/// member's input belongs.
#[inline(always)]
pub fn on_gpu<'a>(
    routine: Routine,
    team: &'a Team,
    stream: Stream,
    dest: (*mut u8, usize),
    source: *const u8,
    own: usize,
) -> Option<Collective<'a>> {
    #[cold]
    fn look<'a>(
        routine: Routine,
        team: &'a Team,
        stream: Stream,
        dest: (*mut u8, usize),
        source: *const u8,
        own: usize,
    ) -> Option<Collective<'a>> {
        device::find(routine, dest.0, dest.1, |object, _| {
            if let Some(peer) = team.peers.iter().find(|peer| object.on(peer, 0).is_none()) {
                fail!(
                    routine,
                    "PE {} is not in the team that has the device object at {:p}",
                    peer.world_pe(),
                    dest.0
                );
            }
        })?;
        check_not_null(routine, "source", source);
        let source = (source != dest.0.wrapping_add(own)).then(|| Address::local(routine, source));
        Some(Collective {
            routine,
            stream,
            team: gpus(routine, team),
            source,
            dest,
        })
    }
    (device::is_open() && dest.1 > 0).then(|| look(routine, team, stream, dest, source, own))?
}

/// Ends the job unless a reduction's destination is aligned.
pub fn check_aligned<T>(routine: Routine, dest: *mut T) {
    if !dest.is_aligned() {
        fail!(
            routine,
            "address {dest:p} is device memory, and not aligned to {} bytes",
            align_of::<T>()
        );
    }
}

/// The collective of a routine on a stream, unless it is empty.
unsafe fn on_stream<'a>(
    routine: Routine,
    team: &'a Team,
    stream: *mut CudaStream,
    dest: (*mut u8, usize),
    source: *const u8,
    own: usize,
) -> Option<Collective<'a>> {
    let missing = || {
        fail!(
            routine,
            "`dest` {:p} is not in symmetric device memory",
            dest.0
        )
    };
    (dest.1 > 0)
        .then(|| on_gpu(routine, team, Some(stream), dest, source, own).unwrap_or_else(missing))
}

pub unsafe fn barrier(routine: Routine, team: TeamHandle, stream: *mut CudaStream) -> c_int {
    // SAFETY: the crate's conditions.
    unsafe { gpus(routine, team.get(routine)).barrier(routine, Some(stream)) };
    0
}

pub unsafe fn barrier_all(routine: Routine, stream: *mut CudaStream) {
    // SAFETY: the crate's conditions.
    unsafe { barrier(routine, TeamHandle::WORLD, stream) };
}

pub unsafe fn broadcast<T>(
    routine: Routine,
    team: TeamHandle,
    dest: *mut T,
    source: *const T,
    nelems: usize,
    root: c_int,
    stream: *mut CudaStream,
) -> c_int {
    // SAFETY: the crate's conditions.
    unsafe {
        let (team, len) = (team.get(routine), size_of_many::<T>(routine, nelems));
        let root = team.check_root(routine, root);
        let source = if root == team.core.my_pe() {
            source
        } else {
            dest
        };
        if let Some(call) = on_stream(routine, team, stream, (dest.cast(), len), source.cast(), 0) {
            call.broadcast(root)
        }
    }
    0
}

pub unsafe fn fcollect<T>(
    routine: Routine,
    team: TeamHandle,
    dest: *mut T,
    source: *const T,
    nelems: usize,
    stream: *mut CudaStream,
) -> c_int {
    // SAFETY: the crate's conditions.
    unsafe {
        let (team, len) = (team.get(routine), size_of_many::<T>(routine, nelems));
        let (dest, own) = (
            (dest.cast(), team.for_all(routine, len)),
            team.core.my_pe() * len,
        );
        if let Some(call) = on_stream(routine, team, stream, dest, source.cast(), own) {
            call.allgather()
        }
    }
    0
}

pub unsafe fn alltoall<T>(
    routine: Routine,
    team: TeamHandle,
    dest: *mut T,
    source: *const T,
    nelems: usize,
    stream: *mut CudaStream,
) -> c_int {
    // SAFETY: the crate's conditions.
    unsafe {
        let (team, len) = (team.get(routine), size_of_many::<T>(routine, nelems));
        let dest = (dest.cast(), team.for_all(routine, len));
        if let Some(call) = on_stream(routine, team, stream, dest, source.cast(), 0) {
            call.alltoall()
        }
    }
    0
}

pub unsafe fn reduce<T: Pod, O: Operator<T>>(
    routine: Routine,
    team: TeamHandle,
    dest: *mut T,
    source: *const T,
    count: usize,
    stream: *mut CudaStream,
) -> c_int {
    check_aligned(routine, dest);
    // SAFETY: the crate's conditions.
    unsafe {
        let dest = (dest.cast(), size_of_many::<T>(routine, count));
        if let Some(call) = on_stream(routine, team.get(routine), stream, dest, source.cast(), 0) {
            call.reduce(O::get())
        }
    }
    0
}
