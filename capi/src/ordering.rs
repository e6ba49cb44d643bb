//! Ordering, completion and locks.

use std::ffi::c_int;

use symheap::bridge::{self, Peer, Stream};

use crate::address::Span;
use crate::contexts::Ctx;
use crate::error::Routine;
use crate::state::device::check_local;
use crate::state::{library, objects};

#[inline]
pub unsafe fn fence(routine: Routine, ctx: Ctx) {
    // SAFETY: the crate's conditions.
    if let Some(stream) = unsafe { ctx.stream_to_order(routine) } {
        stream.fence();
    }
}

#[inline]
pub unsafe fn quiet(routine: Routine, ctx: Ctx) {
    // SAFETY: the crate's conditions.
    if let Some(stream) = unsafe { ctx.stream_to_order(routine) } {
        stream.quiet();
    }
}

pub unsafe fn pe_quiet(routine: Routine, ctx: Ctx, pes: *const c_int, count: usize) {
    if ctx == Ctx::INVALID || count == 0 {
        return;
    }
    check_local(routine, "target_pes", pes);
    // SAFETY: the crate's conditions.
    unsafe {
        let peers = (0..count).map(|index| ctx.route(routine, pes.add(index).read()).0);
        ctx.stream(routine).quiet_towards(peers);
    }
}

unsafe fn lock_at(routine: Routine, lock: *mut i64) -> bridge::Lock {
    // The inlined path accepts no variable of a job that has several executables.
    let (offset, among) = match Span::word(lock).quick_offset() {
        Some(offset) => (offset, &*library::get(routine).world.peers),
        None => checked_lock(routine, lock),
    };
    // Spreads locks over the PEs that have the word. Each computes the same home from the offset.
    let turn = offset / size_of::<i64>();
    let home = objects::member_with(lock.addr(), turn).unwrap_or_else(|| among[turn % among.len()]);
    // SAFETY: the address has been checked, and the program uses the word for nothing else.
    unsafe { bridge::Lock::at(home.at(Stream::DEFAULT, offset)) }
}

/// A lock's offset, and the PEs that have its word unless that is in a team's object.
#[cold]
fn checked_lock(routine: Routine, lock: *mut i64) -> (usize, &'static [&'static Peer]) {
    let (offset, library) = (Span::word(lock).offset(routine), library::get(routine));
    if library.core.heap.addresses.contains(&lock.addr()) {
        (offset, &library.world.peers)
    } else {
        (offset, &library.core.same_executable)
    }
}

pub unsafe fn set_lock(routine: Routine, lock: *mut i64) {
    // SAFETY: the crate's conditions.
    unsafe { lock_at(routine, lock) }.acquire(routine);
}

pub unsafe fn test_lock(routine: Routine, lock: *mut i64) -> c_int {
    // SAFETY: the crate's conditions.
    c_int::from(!unsafe { lock_at(routine, lock) }.try_acquire())
}

pub unsafe fn clear_lock(routine: Routine, lock: *mut i64) {
    // SAFETY: the crate's conditions.
    unsafe { lock_at(routine, lock) }.release();
}

/// The cache routines served machines without coherent caches. There is nothing for them to do.
pub fn cache(_: Routine) {}

pub fn cache_line(_: Routine, _: *mut u8) {}
