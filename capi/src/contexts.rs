//! Contexts and sessions.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::ops::RangeBounds;
use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicUsize};

use symheap::bridge::{Peer, Stream};

use crate::error::{Routine, fail, give};
use crate::state::library;
use crate::state::slots::{Slots, lock};
use crate::state::team_handle::{Slot, TeamHandle};

/// `shmem_ctx_t`.
#[repr(transparent)]
#[derive(Clone, Copy, PartialEq)]
pub struct Ctx(*const Context);

/// `shmem_ctx_session_config_t`.
#[repr(C)]
pub struct SessionConfig {
    total_ops: usize,
}

/// The program orders a context's creation and destruction with its uses.
#[derive(Default)]
struct Context {
    /// Its team's members.
    peers: AtomicPtr<&'static Peer>,
    /// Their number, or 0 while the context is destroyed.
    n_pes: AtomicUsize,
    stream: AtomicU8,
    team: AtomicPtr<Slot>,
}

static CONTEXTS: Slots<Context> = Slots::new();
/// The live contexts, by their team's address and their own.
static LIVE: Mutex<BTreeMap<(usize, usize), &Context>> = Mutex::new(BTreeMap::new());

impl Ctx {
    pub const INVALID: Self = Self(ptr::null());
    pub const DEFAULT: Self = Self(ptr::without_provenance(1));

    /// The target and the stream, if this is a live created context and `pe` is in its team.
    #[inline(always)]
    pub unsafe fn quick_route(self, pe: c_int) -> Option<(&'static Peer, Stream)> {
        // SAFETY: the crate's conditions; the caller has ruled out the default context.
        let context = unsafe { self.0.as_ref() }?;
        let pe = pe as u32 as usize;
        // SAFETY: a live context's team is live, and has `n_pes` members.
        let peer = (pe < context.n_pes.load(Relaxed))
            .then(|| unsafe { *context.peers.load(Relaxed).add(pe) })?;
        Some((peer, context.stream()))
    }

    /// The target and the stream. Ends the job if there is none.
    pub unsafe fn route(self, routine: Routine, pe: c_int) -> (&'static Peer, Stream) {
        // SAFETY: the crate's conditions.
        unsafe {
            (
                self.team(routine).get(routine).peer(routine, pe),
                self.stream(routine),
            )
        }
    }

    #[inline]
    pub unsafe fn stream(self, routine: Routine) -> Stream {
        // SAFETY: the crate's conditions.
        unsafe { self.created(routine) }.map_or(Stream::DEFAULT, Context::stream)
    }

    /// The stream for a fence or a quiet. There is none if it can have no operations.
    #[inline]
    pub unsafe fn stream_to_order(self, routine: Routine) -> Option<Stream> {
        #[cold]
        fn check_finalized(routine: Routine) {
            if !library::is_finalized() {
                library::refuse(routine);
            }
        }
        if self == Self::INVALID {
            return None;
        }
        if library::if_open().is_none() {
            check_finalized(routine);
            return None;
        }
        // SAFETY: the crate's conditions.
        Some(unsafe { self.created_while_open(routine) }.map_or(Stream::DEFAULT, Context::stream))
    }

    unsafe fn team(self, routine: Routine) -> TeamHandle {
        // SAFETY: the crate's conditions.
        unsafe { self.created(routine) }.map_or(TeamHandle::WORLD, Context::team)
    }

    /// The live context, or none for the default one.
    #[inline]
    unsafe fn created(self, routine: Routine) -> Option<&'static Context> {
        library::get(routine);
        // SAFETY: the crate's conditions.
        unsafe { self.created_while_open(routine) }
    }

    #[inline]
    unsafe fn created_while_open(self, routine: Routine) -> Option<&'static Context> {
        #[cold]
        fn is_dead(routine: Routine, ctx: Ctx) -> ! {
            if ctx == Ctx::INVALID {
                fail!(routine, "the context is SHMEM_CTX_INVALID");
            }
            fail!(
                routine,
                "the context {:p} has been destroyed, by itself or with its team",
                ctx.0
            )
        }
        if self == Self::DEFAULT {
            return None;
        }
        // SAFETY: the crate's conditions; slots are never freed.
        let context = unsafe { self.0.as_ref() }.filter(|context| context.is_live());
        Some(context.unwrap_or_else(|| is_dead(routine, self)))
    }
}

impl Context {
    fn is_live(&self) -> bool {
        self.n_pes.load(Relaxed) != 0
    }

    #[inline(always)]
    fn stream(&self) -> Stream {
        Stream::from_number(self.stream.load(Relaxed))
    }

    fn team(&self) -> TeamHandle {
        TeamHandle(self.team.load(Relaxed))
    }

    fn key(&self) -> (usize, usize) {
        (self.team().0.addr(), ptr::from_ref(self).addr())
    }

    fn destroy(&'static self) {
        lock(&LIVE).remove(&self.key());
        self.stream().quiet();
        self.n_pes.store(0, Relaxed);
        self.team.store(ptr::null_mut(), Relaxed);
        CONTEXTS.release(self);
    }
}

/// Completes and destroys every context.
pub fn destroy_all() {
    destroy_within(..);
}

/// Completes and destroys the contexts of a team.
pub fn destroy_those_of(team: TeamHandle) {
    destroy_within((team.0.addr(), 0)..=(team.0.addr(), usize::MAX));
}

fn destroy_within(keys: impl RangeBounds<(usize, usize)>) {
    let contexts: Vec<_> = lock(&LIVE).range(keys).map(|entry| *entry.1).collect();
    contexts.into_iter().for_each(Context::destroy);
}

pub unsafe fn create(routine: Routine, options: i64, ctx: *mut Ctx) -> c_int {
    // SAFETY: the crate's conditions.
    unsafe { create_on(routine, TeamHandle::WORLD, options, ctx) }
}

/// Every context is thread-safe and orders stores at no cost, so the options change nothing.
pub unsafe fn create_on(routine: Routine, team: TeamHandle, _options: i64, ctx: *mut Ctx) -> c_int {
    // SAFETY: the crate's conditions.
    unsafe { give(routine, "ctx", ctx, Ctx::INVALID) };
    if team == TeamHandle::INVALID {
        return 1;
    }
    // SAFETY: the crate's conditions.
    let peers = &unsafe { team.get(routine) }.peers;
    let context = CONTEXTS.take();
    context.peers.store(peers.as_ptr().cast_mut(), Relaxed);
    context.n_pes.store(peers.len(), Relaxed);
    context.stream.store(Stream::fresh().number(), Relaxed);
    context.team.store(team.0.cast_mut(), Relaxed);
    lock(&LIVE).insert(context.key(), context);
    // SAFETY: the crate's conditions.
    unsafe { ctx.write(Ctx(context)) };
    0
}

pub unsafe fn destroy(routine: Routine, ctx: Ctx) {
    if ctx != Ctx::INVALID && !library::is_finalized() {
        // SAFETY: the crate's conditions.
        match unsafe { ctx.created(routine) } {
            Some(context) => context.destroy(),
            // The default context cannot be destroyed, so only its operations are completed.
            None => Stream::DEFAULT.quiet(),
        }
    }
}

pub unsafe fn get_team(routine: Routine, ctx: Ctx, team: *mut TeamHandle) -> c_int {
    let invalid = ctx == Ctx::INVALID;
    // SAFETY: the crate's conditions.
    unsafe {
        give(
            routine,
            "team",
            team,
            if invalid {
                TeamHandle::INVALID
            } else {
                ctx.team(routine)
            },
        )
    };
    invalid.into()
}

/// A session only permits batching, and small operations between hosts are always batched.
pub unsafe fn session_start(
    routine: Routine,
    ctx: Ctx,
    _options: i64,
    _config: *const SessionConfig,
    _mask: i64,
) {
    if ctx != Ctx::INVALID {
        // SAFETY: the crate's conditions.
        unsafe { ctx.created(routine) };
    }
}

/// Sends what has been batched, without waiting for it.
pub unsafe fn session_stop(routine: Routine, ctx: Ctx) {
    if ctx != Ctx::INVALID {
        // SAFETY: the crate's conditions.
        unsafe { ctx.created(routine) };
        symheap::bridge::poll();
    }
}
