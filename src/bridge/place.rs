//! One-sided operations on a place in a PE's mapping.

use bytemuck::Pod;

use super::{Op, Scalar};
use crate::heap::{Offset, Region, Source};
use crate::sym::held::LockId;
use crate::sym::lock::Tickets;
use crate::transport::{self, Ctx};

/// A PE, as the target of operations.
#[repr(transparent)]
pub struct Peer(transport::Peer);

impl Peer {
    pub(super) fn all(peers: &'static [transport::Peer]) -> &'static [Self] {
        // SAFETY: the wrapper is transparent.
        unsafe { std::slice::from_raw_parts(peers.as_ptr().cast(), peers.len()) }
    }

    pub(super) fn wrap(peer: &'static transport::Peer) -> &'static Self {
        &Self::all(std::slice::from_ref(peer))[0]
    }

    /// Its world rank.
    pub fn world_pe(&self) -> usize {
        self.0.pe().index()
    }

    /// Its process, if it is on this host.
    pub fn process(&self) -> Option<u32> {
        self.0.process()
    }

    /// Where `offset` lies in this process, if the PE is on this host.
    pub fn address(&self, offset: usize) -> Option<*mut u8> {
        Some(self.0.address(Offset(offset))?.as_ptr())
    }

    /// The place at `offset`, to be reached through `stream`.
    #[inline(always)]
    pub fn at(&'static self, stream: Stream, offset: usize) -> Place {
        Place {
            peer: &self.0,
            ctx: stream.0,
            at: Offset(offset),
        }
    }
}

/// Operations that are completed together: the core of a context. There is nothing to free.
#[derive(Clone, Copy)]
pub struct Stream(Ctx);

impl Stream {
    /// The default context's.
    pub const DEFAULT: Self = Self(Ctx::DEFAULT);

    /// Another stream.
    pub fn fresh() -> Self {
        Self(Ctx::fresh())
    }

    /// The stream as a number, for storage.
    pub fn number(self) -> u8 {
        self.0.number()
    }

    /// The inverse of [`number`](Self::number).
    #[inline(always)]
    pub fn from_number(number: u8) -> Self {
        Self(Ctx::from_number(number))
    }

    /// Completes the stream's operations, and is a full memory fence.
    #[inline(always)]
    pub fn quiet(self) {
        transport::quiet(self.0.alone());
    }

    /// As [`quiet`](Self::quiet), for the operations on `peers` at least.
    pub fn quiet_towards(self, peers: impl Iterator<Item = &'static Peer>) {
        let remote = peers.filter(|peer| !peer.0.is_same_host()).count();
        if remote > 0 {
            self.quiet();
        } else {
            // Pairs with the fence of another PE's quiet.
            std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
        }
    }

    /// Orders earlier writes ahead of later ones, for each destination.
    #[inline(always)]
    pub fn fence(self) {
        transport::fence();
    }
}

/// An offset on a PE, and the stream to reach it by.
#[derive(Clone, Copy)]
pub struct Place {
    pub(super) peer: &'static transport::Peer,
    pub(super) ctx: Ctx,
    pub(super) at: Offset,
}

/// Defines methods that are one call into the transport.
macro_rules! operations {
    ($($(#[$doc:meta])* fn $name:ident$(<$t:ident: $bound:ident>)?($place:ident $(, $parameter:ident: $type:ty)*) $(-> $result:ty)? $body:block)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        pub unsafe fn $name$(<$t: $bound>)?(self $(, $parameter: $type)*) $(-> $result)? {
            let $place = self;
            // SAFETY: the module's conditions.
            unsafe { $body }
        }
    )*};
}

impl Place {
    /// The place `bytes` further on.
    #[inline(always)]
    pub fn advanced(self, bytes: isize) -> Self {
        Self {
            at: Offset(self.at.0.wrapping_add_signed(bytes)),
            ..self
        }
    }

    /// Sends what is buffered for the PE, which is likely to be waiting for it.
    #[inline(always)]
    pub fn flush(self) {
        transport::flush_to(self.peer);
    }

    operations! {
        /// Puts one value.
        fn store<T: Pod>(p, value: T) { p.peer.store(p.ctx, p.at, value) }
        /// Gets one value.
        fn load<T: Pod>(p) -> T { p.peer.load(p.ctx, p.at) }
        /// Puts bytes, and returns when `from` may be reused.
        fn put(p, from: *const u8, len: usize) { p.peer.put(p.ctx, p.at, Source::from_raw(from, len)) }
        /// Gets bytes.
        fn get(p, to: *mut u8, len: usize) { p.peer.get(p.ctx, p.at, Region::from_raw(to, len)) }
        /// Starts a put, which uses `from` until the stream is quiet.
        fn start_put(p, from: *const u8, len: usize) { p.peer.put_nb(p.ctx, p.at, Source::from_raw(from, len), None) }
        /// Starts a get, which has filled `to` when the stream is quiet.
        fn start_get(p, to: *mut u8, len: usize) { p.peer.get_nb(p.ctx, p.at, Region::from_raw(to, len), None) }
        /// Applies an atomic operation, after this thread's earlier puts to the PE.
        fn apply<T: Scalar>(p, op: Op, operand: T) { p.peer.apply(p.ctx, p.at, op, operand, operand) }
        /// Applies an atomic operation and returns the value from before. The arguments are the
        /// operand and the value to compare with.
        fn fetch<T: Scalar>(p, op: Op, arguments: [T; 2]) -> T {
            p.peer.fetch(p.ctx, p.at, op, arguments[0], arguments[1])
        }
        /// Starts a [`fetch`](Self::fetch), whose result is in `old` when the stream is quiet.
        fn start_fetch<T: Scalar>(p, op: Op, arguments: [T; 2], old: *mut T) {
            p.peer.fetch_nb(p.ctx, p.at, op, arguments, old, None)
        }
    }

    /// Puts `count` blocks of `len` bytes, `stride` apart here and `local_stride` apart in `from`.
    pub unsafe fn put_blocks(
        self,
        stride: isize,
        from: *const u8,
        local_stride: isize,
        len: usize,
        count: usize,
    ) {
        let blocks = self.blocks(stride, from.cast_mut(), local_stride, count);
        // SAFETY: the module's conditions; the wait outlasts the use of `from`.
        unsafe {
            match len {
                4 if self.is_aligned(stride, 4) => {
                    blocks.for_each(|(to, from)| to.store(from.cast::<u32>().read_unaligned()))
                }
                8 if self.is_aligned(stride, 8) => {
                    blocks.for_each(|(to, from)| to.store(from.cast::<u64>().read_unaligned()))
                }
                _ => self.peer.waiting("a put to", |done| {
                    blocks.for_each(|(to, from)| {
                        self.peer
                            .put_nb(self.ctx, to.at, Source::from_raw(from, len), done)
                    });
                }),
            }
        }
    }

    /// Gets `count` blocks of `len` bytes, `stride` apart here and `local_stride` apart in `to`.
    pub unsafe fn get_blocks(
        self,
        stride: isize,
        to: *mut u8,
        local_stride: isize,
        len: usize,
        count: usize,
    ) {
        let blocks = self.blocks(stride, to, local_stride, count);
        let by_loads = |size| self.peer.is_same_host() && self.is_aligned(stride, size);
        // SAFETY: the module's conditions; the wait outlasts the use of `to`.
        unsafe {
            match len {
                4 if by_loads(4) => {
                    blocks.for_each(|(from, to)| to.cast::<u32>().write_unaligned(from.load()))
                }
                8 if by_loads(8) => {
                    blocks.for_each(|(from, to)| to.cast::<u64>().write_unaligned(from.load()))
                }
                _ => self.peer.waiting("a get from", |done| {
                    blocks.for_each(|(from, to)| {
                        self.peer
                            .get_nb(self.ctx, from.at, Region::from_raw(to, len), done)
                    });
                }),
            }
        }
    }

    fn blocks(
        self,
        stride: isize,
        local: *mut u8,
        local_stride: isize,
        count: usize,
    ) -> impl Iterator<Item = (Self, *mut u8)> {
        (0..count as isize).map(move |index| {
            (
                self.advanced(index * stride),
                local.wrapping_offset(index * local_stride),
            )
        })
    }

    fn is_aligned(self, stride: isize, size: usize) -> bool {
        (self.at.0 | stride as usize).is_multiple_of(size)
    }
}

/// A first-come, first-served lock.
pub struct Lock(Tickets, LockId);

impl Lock {
    /// The lock whose state is the 8 bytes at `home`, which started as zeros and serve nothing else.
    pub unsafe fn at(home: Place) -> Self {
        // SAFETY: the caller vouches for the word.
        let tickets = unsafe { Tickets::at(home.peer, home.at) };
        Self(tickets, LockId::new(home.peer.pe(), home.at))
    }

    /// Waits for the lock. `routine` is for the report of a stuck wait.
    pub fn acquire(&self, routine: &str) {
        self.0.acquire(&routine);
        self.1.hold();
    }

    /// Takes the lock if it is free.
    pub fn try_acquire(&self) -> bool {
        let taken = self.0.try_acquire();
        if taken {
            self.1.hold();
        }
        taken
    }

    /// Completes this PE's operations, and lets the next one in.
    pub fn release(&self) {
        self.1.let_go();
        self.0.release();
    }
}
