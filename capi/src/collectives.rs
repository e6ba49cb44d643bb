//! Collectives on teams.
//!
//! The core works on slices, which must not overlap. So a source that overlaps its destination is
//! copied first, unless the core can work in place. A buffer need be neither symmetric nor aligned.

#![allow(clippy::too_many_arguments, reason = "the specification's signatures")]

use std::borrow::Cow;
use std::ffi::c_int;
use std::{ptr, slice};

use bytemuck::Pod;
use symheap::bridge::Scan;

use crate::address::{Buffer, Span, size_of_many};
use crate::blocks::Blocks;
use crate::device::collectives::{self as device, check_aligned, on_gpu, on_host};
use crate::error::{Routine, fail};
use crate::native::{Operator, Sum};
use crate::state::device::{is_on_gpu, is_open};
use crate::state::library;
use crate::state::team::Team;
use crate::state::team_handle::TeamHandle;

/// What a broadcast does to the root's own destination.
#[derive(Clone, Copy, PartialEq)]
pub enum AtRoot {
    Write,
    Leave,
}

pub fn barrier_all(routine: Routine) {
    if !library::has_exited() {
        library::get(routine).world.core.barrier(routine);
    }
}

pub fn sync_all(routine: Routine) {
    library::get(routine).world.core.sync(routine);
}

pub unsafe fn sync(routine: Routine, team: TeamHandle) -> c_int {
    // SAFETY: the crate's conditions.
    unsafe { team.get(routine) }.core.sync(routine);
    0
}

/// Defines the routines that take a handle.
macro_rules! by_handle {
    ($($name:ident<$($parameters:ident),*>($($parameter:ident: $type:ty),*) => $on_team:ident($($extra:expr)?) $(where $operator:ident)?;)*) => {$(
        #[inline(never)]
        pub unsafe fn $name<$($parameters),*>(routine: Routine, team: TeamHandle, dest: *mut T, source: *const T, $($parameter: $type),*) -> c_int
        where
            T: Pod,
            $($operator: Operator<T>,)?
        {
            // SAFETY: the crate's conditions.
            unsafe { $on_team::<$($parameters),*>(routine, team.get(routine), dest, source, $($parameter,)* $($extra)?) };
            0
        }
    )*};
}

by_handle! {
    broadcast<T>(nelems: usize, root: c_int) => broadcast_on(AtRoot::Write);
    collect<T>(nelems: usize) => collect_on();
    fcollect<T>(nelems: usize) => fcollect_on();
    alltoall<T>(nelems: usize) => alltoall_on();
    alltoalls<T>(dst: isize, sst: isize, nelems: usize) => alltoalls_on();
    reduce<T, O>(nreduce: usize) => reduce_on() where O;
    inscan<T>(nelems: usize) => scan_on(Scan::Inclusive) where Sum;
    exscan<T>(nelems: usize) => scan_on(Scan::Exclusive) where Sum;
}

/// Checks a destination of `len` bytes. The program leaves it alone until the routine returns.
#[inline]
pub unsafe fn output<'a>(routine: Routine, dest: *mut u8, len: usize) -> &'a mut [u8] {
    if len == 0 {
        return &mut [];
    }
    let offset = Span::bytes(dest, len).buffer_offset(routine, Buffer::Dest);
    let start = offset.map_or(dest, |offset| in_mapping(routine, offset));
    // SAFETY: symmetric memory is mapped, and the crate's conditions cover the rest.
    unsafe { slice::from_raw_parts_mut(start, len) }
}

/// Checks a source of `len` bytes, and copies it if it overlaps the `dest_len` at `dest`.
#[inline]
pub unsafe fn input<'a>(
    routine: Routine,
    source: *const u8,
    len: usize,
    dest: *const u8,
    dest_len: usize,
) -> Cow<'a, [u8]> {
    if len == 0 {
        return Cow::Borrowed(&[]);
    }
    if is_open()
        // SAFETY: the crate's conditions.
        && let Some(bytes) = unsafe { device::fetched(routine, source, len) }
    {
        return Cow::Owned(bytes);
    }
    let offset = Span::bytes(source, len).buffer_offset(routine, Buffer::Source);
    let start = offset.map_or(source, |offset| in_mapping(routine, offset));
    // SAFETY: as in `output`.
    let bytes = unsafe { slice::from_raw_parts(start, len) };
    if dest_len > 0 && dest < source.wrapping_add(len) && source < dest.wrapping_add(dest_len) {
        Cow::Owned(bytes.to_vec())
    } else {
        Cow::Borrowed(bytes)
    }
}

/// A global variable has a second address in the PE's mapping. By that one the core knows that
/// neighbours can reach it.
#[inline]
fn in_mapping(routine: Routine, offset: usize) -> *mut u8 {
    ptr::with_exposed_provenance_mut(library::get(routine).core.heap.addresses.start + offset)
}

#[inline]
pub unsafe fn broadcast_on<T>(
    routine: Routine,
    team: &Team,
    dest: *mut T,
    source: *const T,
    nelems: usize,
    root: c_int,
    at_root: AtRoot,
) {
    // SAFETY: the crate's conditions.
    unsafe {
        broadcast_bytes(
            routine,
            team,
            dest.cast(),
            source.cast(),
            size_of_many::<T>(routine, nelems),
            root,
            at_root,
        )
    }
}

#[inline(never)]
unsafe fn broadcast_bytes(
    routine: Routine,
    team: &Team,
    dest: *mut u8,
    source: *const u8,
    len: usize,
    root: c_int,
    at_root: AtRoot,
) {
    let root = team.check_root(routine, root);
    // SAFETY: the crate's conditions; `input` copies what overlaps.
    unsafe {
        let is_root = root == team.core.my_pe();
        if at_root == AtRoot::Write
            && let Some(call) = on_gpu(
                routine,
                team,
                None,
                (dest, len),
                if is_root { source } else { dest },
                0,
            )
        {
            return call.broadcast(root);
        }
        let is_written = !is_root || (at_root == AtRoot::Write && source != dest);
        let written = if is_written { len } else { 0 };
        on_host(routine, dest, written, |dest| match is_root {
            true => team.core.send_broadcast(
                routine,
                &input(routine, source, len, dest, written),
                output(routine, dest, written),
            ),
            false => (team.core).receive_broadcast(routine, output(routine, dest, len), root),
        });
    }
}

#[inline]
pub unsafe fn fcollect_on<T>(
    routine: Routine,
    team: &Team,
    dest: *mut T,
    source: *const T,
    nelems: usize,
) {
    // SAFETY: the crate's conditions.
    unsafe {
        fcollect_bytes(
            routine,
            team,
            dest.cast(),
            source.cast(),
            size_of_many::<T>(routine, nelems),
        )
    }
}

#[inline(never)]
unsafe fn fcollect_bytes(
    routine: Routine,
    team: &Team,
    dest: *mut u8,
    source: *const u8,
    len: usize,
) {
    let total = team.for_all(routine, len);
    // SAFETY: the crate's conditions; `input` copies what overlaps.
    unsafe {
        let own = team.core.my_pe() * len;
        if let Some(call) = on_gpu(routine, team, None, (dest, total), source, own) {
            return call.allgather();
        }
        on_host(routine, dest, total, |dest| {
            let is_apart = source != dest.wrapping_add(own);
            let source = is_apart.then(|| input(routine, source, len, dest, total));
            (team.core).allgather(routine, source.as_deref(), output(routine, dest, total));
        });
    }
}

#[inline]
pub unsafe fn collect_on<T>(
    routine: Routine,
    team: &Team,
    dest: *mut T,
    source: *const T,
    nelems: usize,
) {
    // SAFETY: the crate's conditions.
    unsafe {
        collect_bytes(
            routine,
            team,
            dest.cast(),
            source.cast(),
            size_of_many::<T>(routine, nelems),
        )
    }
}

#[inline(never)]
unsafe fn collect_bytes(
    routine: Routine,
    team: &Team,
    dest: *mut u8,
    source: *const u8,
    len: usize,
) {
    let lens = team.core.lengths(routine, len);
    let total = lens
        .iter()
        .fold(0, |total: usize, &len| total.saturating_add(len));
    // SAFETY: the crate's conditions; `input` copies what overlaps.
    unsafe {
        on_host(routine, dest, total, |dest| {
            let source = input(routine, source, len, dest, total);
            (team.core).allgather_varying(routine, &source, output(routine, dest, total), &lens);
        });
    }
}

#[inline]
pub unsafe fn alltoall_on<T>(
    routine: Routine,
    team: &Team,
    dest: *mut T,
    source: *const T,
    nelems: usize,
) {
    // SAFETY: the crate's conditions.
    unsafe {
        alltoall_bytes(
            routine,
            team,
            dest.cast(),
            source.cast(),
            size_of_many::<T>(routine, nelems),
        )
    }
}

#[inline(never)]
unsafe fn alltoall_bytes(
    routine: Routine,
    team: &Team,
    dest: *mut u8,
    source: *const u8,
    len: usize,
) {
    let total = team.for_all(routine, len);
    // SAFETY: the crate's conditions.
    unsafe {
        if let Some(call) = on_gpu(routine, team, None, (dest, total), source, 0) {
            return call.alltoall();
        }
        on_host(routine, dest, total, |dest| {
            let (source, dest) = source_and_dest(routine, dest, source, total);
            team.core.alltoall(routine, source.as_deref(), dest);
        });
    }
}

/// The elements between strided ones may be in use, so no slice may cover them: the data is packed.
#[inline(never)]
pub unsafe fn alltoalls_on<T: Pod>(
    routine: Routine,
    team: &Team,
    dest: *mut T,
    source: *const T,
    dst: isize,
    sst: isize,
    nelems: usize,
) {
    if nelems == 0 || (dst, sst) == (1, 1) {
        // SAFETY: the crate's conditions.
        return unsafe { alltoall_on(routine, team, dest, source, nelems) };
    }
    if dst < 1 || sst < 1 {
        fail!(
            routine,
            "the strides dst {dst} and sst {sst} must be at least 1"
        );
    }
    let count = team.for_all(routine, nelems);
    let (to, from) = (
        Blocks::new(routine, dest, dst, 1, count),
        Blocks::new(routine, source, sst, 1, count),
    );
    if is_on_gpu(routine, dest) || is_on_gpu(routine, source) {
        let mut packed = vec![0u8; size_of_many::<T>(routine, count)];
        let dense =
            |packed: &mut [u8]| Blocks::new(routine, packed.as_mut_ptr().cast::<T>(), 1, 1, count);
        // SAFETY: the crate's conditions.
        return unsafe {
            device::copy(routine, dense(&mut packed), from);
            team.core.alltoall(routine, None, &mut packed);
            device::copy(routine, to, dense(&mut packed));
        };
    }
    to.span().0.buffer_offset(routine, Buffer::Dest);
    from.span().0.buffer_offset(routine, Buffer::Source);
    // SAFETY: the element has been checked.
    let mut packed: Vec<T> = (0..count)
        .map(|index| unsafe { from.block(index).cast::<T>().read_unaligned() })
        .collect();
    team.core
        .alltoall(routine, None, bytemuck::cast_slice_mut(&mut packed));
    for (index, value) in packed.into_iter().enumerate() {
        // SAFETY: the element has been checked.
        unsafe { to.block(index).cast::<T>().write_unaligned(value) };
    }
}

/// Checks two buffers of `count` elements. There is no source if it is the same as the destination.
#[inline]
pub unsafe fn source_and_dest<'a, T>(
    routine: Routine,
    dest: *mut T,
    source: *const T,
    count: usize,
) -> (Option<Cow<'a, [u8]>>, &'a mut [u8]) {
    let (dest, source) = (dest.cast::<u8>(), source.cast::<u8>());
    let len = size_of_many::<T>(routine, count);
    // SAFETY: the crate's conditions; `input` copies what overlaps.
    unsafe {
        let source = (source != dest).then(|| input(routine, source, len, dest, len));
        (source, output(routine, dest, len))
    }
}

#[inline(never)]
pub unsafe fn reduce_on<T: Pod, O: Operator<T>>(
    routine: Routine,
    team: &Team,
    dest: *mut T,
    source: *const T,
    count: usize,
) {
    let (len, source) = (size_of_many::<T>(routine, count), source.cast());
    // SAFETY: the crate's conditions.
    unsafe {
        if let Some(call) = on_gpu(routine, team, None, (dest.cast(), len), source, 0) {
            check_aligned(routine, dest);
            return call.reduce(O::get());
        }
        on_host(routine, dest.cast(), len, |dest| {
            let (source, dest) = source_and_dest(routine, dest, source, len);
            team.core.reduce(routine, source.as_deref(), dest, O::get());
        });
    }
}

#[inline(never)]
unsafe fn scan_on<T: Pod>(
    routine: Routine,
    team: &Team,
    dest: *mut T,
    source: *const T,
    count: usize,
    scan: Scan,
) where
    Sum: Operator<T>,
{
    let sum = <Sum as Operator<T>>::get();
    let (len, source) = (size_of_many::<T>(routine, count), source.cast());
    // SAFETY: the crate's conditions.
    unsafe {
        on_host(routine, dest.cast(), len, |dest| {
            let (source, dest) = source_and_dest(routine, dest, source, len);
            team.core.scan(routine, source.as_deref(), dest, sum, scan);
        });
    }
}
