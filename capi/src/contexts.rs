//! Contexts and sessions.

use std::ffi::c_int;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicUsize};

use symheap::bridge::{Peer, Stream};

use crate::error::{Routine, fail, give};
use crate::state::library;
use crate::state::slots::Slots;
use crate::state::team_handle::{Slot, TeamHandle};

/// `SHMEM_CTX_SERIALIZED | SHMEM_CTX_PRIVATE | SHMEM_CTX_NOSTORE`. Every context is thread-safe and
/// orders stores at no cost, so they change nothing.
const OPTIONS: i64 = 0b111;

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

    unsafe fn team(self, routine: Routine) -> TeamHandle {
        // SAFETY: the crate's conditions.
        unsafe { self.created(routine) }.map_or(TeamHandle::WORLD, Context::team)
    }

    /// The live context, or none for the default one.
    #[inline]
    unsafe fn created(self, routine: Routine) -> Option<&'static Context> {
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
        library::get(routine);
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

    fn destroy(&'static self) {
        self.stream().quiet();
        self.n_pes.store(0, Relaxed);
        self.team.store(ptr::null_mut(), Relaxed);
        CONTEXTS.release(self);
    }
}

/// Completes and destroys the contexts of one team, or of all.
pub fn destroy_all(of: Option<TeamHandle>) {
    let chosen = |team| team != TeamHandle::INVALID && of.is_none_or(|of| of == team);
    CONTEXTS
        .all()
        .into_iter()
        .filter(|context| chosen(context.team()))
        .for_each(Context::destroy);
}

pub unsafe fn create(routine: Routine, options: i64, ctx: *mut Ctx) -> c_int {
    // SAFETY: the crate's conditions.
    unsafe { create_on(routine, TeamHandle::WORLD, options, ctx) }
}

pub unsafe fn create_on(routine: Routine, team: TeamHandle, options: i64, ctx: *mut Ctx) -> c_int {
    // SAFETY: the crate's conditions.
    unsafe { give(routine, "ctx", ctx, Ctx::INVALID) };
    if team == TeamHandle::INVALID {
        return 1;
    }
    if options & !OPTIONS != 0 {
        fail!(
            routine,
            "options {options:#x} is not a combination of the SHMEM_CTX_* constants"
        );
    }
    // SAFETY: the crate's conditions.
    let peers = &unsafe { team.get(routine) }.peers;
    let context = CONTEXTS.take();
    context.peers.store(peers.as_ptr().cast_mut(), Relaxed);
    context.n_pes.store(peers.len(), Relaxed);
    context.stream.store(Stream::fresh().number(), Relaxed);
    context.team.store(team.0.cast_mut(), Relaxed);
    // SAFETY: the crate's conditions.
    unsafe { ctx.write(Ctx(context)) };
    0
}

pub unsafe fn destroy(routine: Routine, ctx: Ctx) {
    if ctx != Ctx::INVALID && !library::has_exited() {
        // SAFETY: the crate's conditions.
        match unsafe { ctx.created(routine) } {
            Some(context) => context.destroy(),
            None => fail!(
                routine,
                "SHMEM_CTX_DEFAULT is predefined and cannot be destroyed"
            ),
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
    config: *const SessionConfig,
    mask: i64,
) {
    if ctx != Ctx::INVALID {
        // SAFETY: the crate's conditions.
        unsafe { ctx.created(routine) };
    }
    if mask != 0 && config.is_null() {
        fail!(
            routine,
            "config_mask is {mask:#x}, but `config` is a null pointer"
        );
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
