//! Non-blocking collectives, and the requests by which a program tests or waits for them.

#![allow(clippy::too_many_arguments, reason = "the specification's signatures")]

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use bytemuck::Pod;
use symheap::bridge;

use crate::address::size_of_many;
use crate::collectives::{input, output, source_and_dest};
use crate::error::{Routine, fail};
use crate::native::Operator;
use crate::state::slots::lock;
use crate::state::team_handle::TeamHandle;

/// `shmemx_request_t`: a number that is never used twice, or 0 for `SHMEMX_REQUEST_NULL`.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Request(usize);

/// Those whose end the program has not seen.
static OPEN: Mutex<BTreeMap<usize, Arc<bridge::Request>>> = Mutex::new(BTreeMap::new());

unsafe fn place<'a>(routine: Routine, request: *mut Request) -> &'a mut Request {
    // SAFETY: the crate's conditions.
    unsafe { request.as_mut() }
        .unwrap_or_else(|| fail!(routine, "the pointer to the request is NULL"))
}

/// Checks where the request goes, and then starts the collective.
unsafe fn start(
    routine: Routine,
    request: *mut Request,
    collective: impl FnOnce() -> bridge::Request,
) -> c_int {
    static NEXT: AtomicUsize = AtomicUsize::new(1);
    // SAFETY: the crate's conditions.
    let (request, number) = (
        unsafe { place(routine, request) },
        NEXT.fetch_add(1, Relaxed),
    );
    let started = Arc::new(collective());
    lock(&OPEN).insert(number, started);
    *request = Request(number);
    0
}

/// Forgets the request if `has_ended` says so.
unsafe fn end(
    routine: Routine,
    request: *mut Request,
    has_ended: fn(&bridge::Request) -> bool,
) -> bool {
    // SAFETY: the crate's conditions.
    let request = unsafe { place(routine, request) };
    if request.0 == 0 {
        return true;
    }
    let Some(open) = lock(&OPEN).get(&request.0).cloned() else {
        fail!(
            routine,
            "the request has ended already, through a copy, or was never started"
        );
    };
    let has_ended = has_ended(&open);
    if has_ended {
        lock(&OPEN).remove(&std::mem::take(&mut request.0));
    }
    has_ended
}

pub unsafe fn test(routine: Routine, request: *mut Request) -> c_int {
    // SAFETY: the crate's conditions.
    unsafe { end(routine, request, bridge::Request::test) }.into()
}

pub unsafe fn wait(routine: Routine, request: *mut Request) {
    let wait = |open: &bridge::Request| {
        open.wait();
        true
    };
    // SAFETY: the crate's conditions.
    unsafe { end(routine, request, wait) };
}

pub unsafe fn barrier(routine: Routine, team: TeamHandle, request: *mut Request) -> c_int {
    // SAFETY: the crate's conditions.
    unsafe {
        start(routine, request, || {
            team.get(routine).core.start_barrier(routine)
        })
    }
}

pub unsafe fn broadcast<T>(
    routine: Routine,
    team: TeamHandle,
    dest: *mut T,
    source: *const T,
    nelems: usize,
    root: c_int,
    request: *mut Request,
) -> c_int {
    let (dest, source, len) = (
        dest.cast(),
        source.cast(),
        size_of_many::<T>(routine, nelems),
    );
    // SAFETY: the crate's conditions, which last until the request has ended.
    unsafe {
        let team = team.get(routine);
        let root = team.check_root(routine, root);
        let is_apart = root == team.core.my_pe() && source != dest;
        let source = is_apart.then(|| input(routine, source, len, dest, len));
        let dest = output(routine, dest, len);
        start(routine, request, || {
            team.core.start_broadcast(routine, source, dest, root)
        })
    }
}

pub unsafe fn alltoall<T>(
    routine: Routine,
    team: TeamHandle,
    dest: *mut T,
    source: *const T,
    nelems: usize,
    request: *mut Request,
) -> c_int {
    // SAFETY: the crate's conditions, which last until the request has ended.
    unsafe {
        let team = team.get(routine);
        let (source, dest) = source_and_dest(routine, dest, source, team.for_all(routine, nelems));
        start(routine, request, || {
            team.core.start_alltoall(routine, source, dest)
        })
    }
}

pub unsafe fn reduce<T: Pod, O: Operator<T>>(
    routine: Routine,
    team: TeamHandle,
    dest: *mut T,
    source: *const T,
    count: usize,
    request: *mut Request,
) -> c_int {
    // SAFETY: the crate's conditions, which last until the request has ended.
    unsafe {
        let (team, (source, dest)) = (
            team.get(routine),
            source_and_dest(routine, dest, source, count),
        );
        start(routine, request, || {
            team.core.start_reduce(routine, source, dest, O::get())
        })
    }
}
