//! Puts, gets and signals of which one end or more is device memory, and those on streams.

#![allow(clippy::too_many_arguments, reason = "the specification's signatures")]

use std::ffi::c_int;

use symheap::bridge::device::{self as core, Address, Stream};
use symheap::bridge::{self, Op};
use symheap::{Cmp, Signal};

use super::CudaStream;
use crate::address::{Span, place, source_place};
use crate::blocks::Blocks;
use crate::contexts::Ctx;
use crate::error::{Routine, fail};
use crate::state::device::{self, check_not_null};
use crate::state::library;

/// `pe`'s copy of some blocks of a device object, if they lie in one.
unsafe fn on_gpu_of(routine: Routine, ctx: Ctx, blocks: Blocks, pe: c_int) -> Option<Address> {
    // SAFETY: the crate's conditions.
    let ((span, lead), (peer, _)) = (blocks.span(), unsafe { ctx.route(routine, pe) });
    let found = device::find(
        routine,
        blocks.first.wrapping_sub(lead),
        span.len(),
        |object, at| object.on(peer, at + lead),
    )?;
    Some(found.unwrap_or_else(|| {
        fail!(
            routine,
            "PE {} is not in the team that has the device object at {:p}",
            peer.world_pe(),
            blocks.first
        )
    }))
}

/// Does a put or a get of some blocks, unless it blocks and both ends are on the host. It says which.
#[cold]
#[inline(never)]
pub unsafe fn transfer(
    routine: Routine,
    ctx: Ctx,
    stream: Stream,
    is_put: bool,
    [to, from]: [Blocks; 2],
    pe: c_int,
) -> bool {
    let (name, local, remote) = if is_put {
        ("source", from, to)
    } else {
        ("dest", to, from)
    };
    check_not_null(routine, name, local.first);
    // SAFETY: the crate's conditions.
    unsafe {
        let (here, there) = (
            Address::local(routine, local.first),
            on_gpu_of(routine, ctx, remote, pe),
        );
        if stream.is_none() && there.is_none() && !here.is_on_gpu() {
            return false;
        }
        let there = there.unwrap_or_else(|| {
            let (span, lead) = remote.span();
            let found = if is_put {
                Some(place(routine, ctx, span, pe))
            } else {
                source_place(routine, ctx, span, pe)
            };
            let constant = || Address::local(routine, remote.first);
            found.map_or_else(constant, |place| {
                Address::symmetric(place.advanced(lead as isize))
            })
        });
        let mut ends = [(here, local.stride), (there, remote.stride)];
        ends.rotate_left(usize::from(!is_put));
        core::copy(routine, stream, ends, to.len, to.count);
    }
    true
}

/// `pe`'s copy of a signal, if that is in a device object.
pub unsafe fn word(routine: Routine, ctx: Ctx, at: *const u64, pe: c_int) -> Option<Address> {
    // SAFETY: the crate's conditions.
    let word = unsafe { on_gpu_of(routine, ctx, Blocks::one(at, 8), pe) };
    word.inspect(|_| {
        if !at.is_aligned() {
            fail!(routine, "address {at:p} is not aligned to 8 bytes");
        }
    })
}

/// This PE's copy of such a signal.
pub fn own_word(routine: Routine, at: *const u64) -> Option<Address> {
    let me = || library::get(routine).world.core.my_pe() as c_int;
    // SAFETY: the context is predefined.
    device::is_open().then(|| unsafe { word(routine, Ctx::DEFAULT, at, me()) })?
}

/// Updates a signal if it is in a device object, and says whether it is.
#[cold]
pub unsafe fn signal(
    routine: Routine,
    ctx: Ctx,
    stream: Stream,
    at: *const u64,
    op: Op,
    value: u64,
    pe: c_int,
) -> bool {
    let signal = if op == Op::Sum {
        Signal::Add(value)
    } else {
        Signal::Set(value)
    };
    // SAFETY: the crate's conditions.
    unsafe {
        word(routine, ctx, at, pe)
            .map(|word| core::signal(routine, stream, word, signal))
            .is_some()
    }
}

/// The comparison that a `SHMEM_CMP_*` constant names.
pub fn comparison(routine: Routine, cmp: c_int) -> Cmp {
    let all = [Cmp::Eq, Cmp::Ne, Cmp::Gt, Cmp::Ge, Cmp::Lt, Cmp::Le];
    let found = all.get((cmp as usize).wrapping_sub(1));
    *found.unwrap_or_else(|| fail!(routine, "cmp {cmp} is not one of the SHMEM_CMP_* constants"))
}

fn check_open(routine: Routine) {
    library::get(routine);
    if !device::is_open() {
        fail!(
            routine,
            "the GPU is not open; allocate with shmemx_malloc_device first"
        );
    }
}

unsafe fn transfer_on<T>(
    routine: Routine,
    is_put: bool,
    ends: [*const T; 2],
    nelems: usize,
    pe: c_int,
    stream: *mut CudaStream,
) {
    check_open(routine);
    let ends = ends.map(|first| Blocks::new(routine, first, 0, nelems, 1));
    // SAFETY: the crate's conditions.
    unsafe {
        Ctx::DEFAULT.route(routine, pe);
        (nelems > 0).then(|| transfer(routine, Ctx::DEFAULT, Some(stream), is_put, ends, pe));
    }
}

pub unsafe fn put_on_stream<T>(
    routine: Routine,
    dest: *mut T,
    source: *const T,
    nelems: usize,
    pe: c_int,
    stream: *mut CudaStream,
) {
    // SAFETY: the crate's conditions.
    unsafe { transfer_on(routine, true, [dest, source], nelems, pe, stream) }
}

pub unsafe fn get_on_stream<T>(
    routine: Routine,
    dest: *mut T,
    source: *const T,
    nelems: usize,
    pe: c_int,
    stream: *mut CudaStream,
) {
    // SAFETY: the crate's conditions.
    unsafe { transfer_on(routine, false, [dest, source], nelems, pe, stream) }
}

pub unsafe fn put_signal_on_stream<T>(
    routine: Routine,
    dest: *mut T,
    source: *const T,
    nelems: usize,
    sig_addr: *mut u64,
    value: u64,
    sig_op: c_int,
    pe: c_int,
    stream: *mut CudaStream,
) {
    // SAFETY: the crate's conditions.
    unsafe {
        put_on_stream(routine, dest, source, nelems, pe, stream);
        signal_on_stream(routine, sig_addr, value, sig_op, pe, stream);
    }
}

pub unsafe fn signal_on_stream(
    routine: Routine,
    sig_addr: *mut u64,
    value: u64,
    sig_op: c_int,
    pe: c_int,
    stream: *mut CudaStream,
) {
    check_open(routine);
    let op = signal_op(routine, sig_op);
    // SAFETY: the crate's conditions.
    unsafe {
        if !signal(routine, Ctx::DEFAULT, Some(stream), sig_addr, op, value, pe) {
            let word = place(routine, Ctx::DEFAULT, Span::word(sig_addr), pe);
            core::drain(routine, Some(stream));
            word.apply(op, value);
            word.flush();
        }
    }
}

pub unsafe fn wait_on_stream(
    routine: Routine,
    sig_addr: *mut u64,
    cmp: c_int,
    value: u64,
    stream: *mut CudaStream,
) {
    let cmp = comparison(routine, cmp);
    let Some(word) = own_word(routine, sig_addr) else {
        fail!(routine, "{sig_addr:p} is not in symmetric device memory");
    };
    // SAFETY: the crate's conditions.
    unsafe { core::wait_on_stream(routine, Some(stream), word, cmp, value) }
}

/// A stream completes its own puts in order, so only those to other hosts' memory are left.
pub fn quiet_on_stream(routine: Routine, _stream: *mut CudaStream) {
    library::get(routine);
    bridge::Stream::DEFAULT.quiet();
}

#[inline]
pub fn signal_op(routine: Routine, sig_op: c_int) -> Op {
    match sig_op {
        0 => Op::Write,
        1 => Op::Sum,
        _ => fail!(
            routine,
            "sig_op {sig_op} is neither SHMEM_SIGNAL_SET nor SHMEM_SIGNAL_ADD"
        ),
    }
}
