//! One-sided operations on one PE.
//!
//! Each has an inlined half, which loads the PE's base address and accesses memory, and a called
//! half for when that address is null. Statistics and finalisation null it too, which is why they
//! cost the inlined half nothing.
//!
//! # Safety
//! Every operation needs its range to lie in the PE's mapping, with no Rust reference to it that
//! the operation would violate, and a typed one needs it aligned. One that takes a [`Completion`]
//! returns early, and uses the caller's memory until that is done or the context is quiet.

use super::{nic, remote};
use crate::config::Settings;
use crate::heap::atomic::{Op, Scalar};
use crate::heap::{Offset, Region, raw};
use crate::job::Pe;
use crate::transport::net::Sink;
use crate::transport::stats::{Counters, Traffic};
use crate::transport::{Completion, Ctx};
use bytemuck::{Pod, Zeroable};
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{self, AtomicPtr};

pub(crate) struct Peer {
    /// The base address for puts and gets, or null for the called half.
    data: AtomicPtr<u8>,
    /// The same for atomics, which a job may leave to the NIC even within a host.
    atomics: AtomicPtr<u8>,
    /// The PE's memory, if it is on this host.
    mapping: Option<Region<'static>>,
    pe: Pe,
    host: u32,
    /// Its process id, which means something only on its host.
    process: u32,
    /// The job leaves atomics to the provider.
    by_nic: bool,
    pub(crate) counters: Option<Box<Counters>>,
}

/// One operation on many elements of a PE's array.
#[derive(Clone, Copy)]
pub(crate) struct Batch<'a, T> {
    pub op: Op,
    pub count: usize,
    /// Which elements; without it, the first `count`.
    pub indices: Option<&'a [u32]>,
    pub operands: Operands<'a, T>,
    pub compare: T,
}

#[derive(Clone, Copy)]
pub(crate) enum Operands<'a, T> {
    Same(T),
    Each(&'a [T]),
}

impl<'a, T: Pod> Operands<'a, T> {
    #[inline(always)]
    pub fn at(&self, position: usize) -> &T {
        match self {
            Self::Same(operand) => operand,
            Self::Each(operands) => &operands[position],
        }
    }

    /// The same bits as a type of the same size, for which a slice of them is aligned.
    #[inline(always)]
    pub fn cast<W: Pod>(self) -> Operands<'a, W> {
        match self {
            Self::Same(operand) => Operands::Same(bytemuck::cast(operand)),
            Self::Each(operands) => Operands::Each(bytemuck::cast_slice(operands)),
        }
    }
}

impl<T: Scalar> Batch<'_, T> {
    #[inline(always)]
    pub fn index(&self, position: usize) -> usize {
        self.indices
            .map_or(position, |indices| indices[position] as usize)
    }

    /// Applies the batch by CPU instructions, writing old values to `results` unless it is null.
    ///
    /// # Safety
    /// Every element of the batch is valid for [`Scalar::apply`], and `results` for `count` values.
    #[inline]
    pub unsafe fn apply(&self, array: *mut T, results: *mut T) {
        // The commonest get loops of their own: short ones keep more misses in flight.
        // SAFETY: the caller's conditions.
        unsafe {
            match (self.op, self.indices, results.is_null()) {
                (Op::Read, Some(_), false) => self.apply_as(Op::Read, array, results),
                (Op::Sum, Some(_), true) => self.apply_as(Op::Sum, array, ptr::null_mut()),
                (op, ..) => self.apply_as(op, array, results),
            }
        }
    }

    /// `op` is the batch's own. The conditions are those of [`apply`](Self::apply).
    #[inline(always)]
    unsafe fn apply_as(self, op: Op, array: *mut T, results: *mut T) {
        /// Far enough ahead to hide a miss to memory.
        const AHEAD: usize = 64;
        let prefetch = |&index: &u32| raw::prefetch(array.wrapping_add(index as usize).cast());
        let indices = self.indices.unwrap_or_default();
        indices.iter().take(AHEAD).for_each(prefetch);
        for position in 0..self.count {
            if let Some(later) = indices.get(position + AHEAD) {
                prefetch(later);
            }
            let operand = *self.operands.at(position);
            // SAFETY: the caller vouches for the element and for the place of its result.
            unsafe {
                let at = array.add(self.index(position)).cast();
                let old = T::apply(at, op, operand, self.compare, !results.is_null());
                if !results.is_null() {
                    results.add(position).write(old);
                }
            }
        }
    }
}

impl Peer {
    pub fn new(
        pe: Pe,
        host: usize,
        process: u32,
        mapping: Option<Region<'static>>,
        settings: &Settings,
    ) -> Self {
        let base = mapping
            .filter(|_| !settings.stats)
            .map_or(ptr::null_mut(), Region::as_ptr);
        let by_nic = settings.native_atomics;
        let counters = settings.stats.then(Box::default);
        Self {
            data: base.into(),
            atomics: if by_nic { ptr::null_mut() } else { base }.into(),
            by_nic,
            mapping,
            pe,
            host: host as u32,
            process,
            counters,
        }
    }

    #[inline(always)]
    pub fn pe(&self) -> Pe {
        self.pe
    }

    /// The number of the PE's host: PEs with the same one map each other's memory.
    pub fn host(&self) -> usize {
        self.host as usize
    }

    #[inline(always)]
    pub fn is_same_host(&self) -> bool {
        self.mapping.is_some()
    }

    /// The process id of a same-host PE.
    pub(crate) fn process(&self) -> Option<u32> {
        self.mapping.map(|_| self.process)
    }

    /// Where an offset of a same-host PE lies in this process.
    #[inline(always)]
    pub fn address(&self, at: Offset) -> Option<NonNull<u8>> {
        NonNull::new(self.mapping?.as_ptr().wrapping_add(at.0))
    }

    /// Bytes of a same-host PE, if they lie in its mapping.
    #[inline(always)]
    pub fn region(&self, at: Offset, len: usize) -> Option<Region<'static>> {
        self.mapping?.get(at.0, len)
    }

    pub(crate) fn close(&self) {
        self.data.store(ptr::null_mut(), Relaxed);
        self.atomics.store(ptr::null_mut(), Relaxed);
    }

    /// The start of every called half: returns the address if the PE is on this host after all.
    #[inline]
    #[track_caller]
    fn detour(
        &self,
        at: Offset,
        traffic: Traffic,
        operations: usize,
        bytes: usize,
    ) -> Option<*mut u8> {
        crate::transport::get().assert_open();
        self.count(traffic, operations, bytes);
        self.address(at).map(NonNull::as_ptr)
    }

    #[inline(always)]
    pub(crate) fn count(&self, traffic: Traffic, operations: usize, bytes: usize) {
        if let Some(counters) = &self.counters {
            counters.add(traffic, operations, bytes);
        }
    }

    /// The base address for puts and gets, unless they must take the called half.
    #[inline(always)]
    pub fn base(&self) -> Option<NonNull<u8>> {
        NonNull::new(self.data.load(Relaxed))
    }

    /// The same for atomics.
    #[inline(always)]
    pub fn base_for_atomics(&self) -> Option<NonNull<u8>> {
        NonNull::new(self.atomics.load(Relaxed))
    }

    /// Puts one value.
    #[cfg(feature = "bridge")]
    #[inline(always)]
    #[track_caller]
    pub unsafe fn store<T: Pod>(&self, ctx: Ctx, at: Offset, value: T) {
        // SAFETY: the module's conditions.
        unsafe {
            match self.base() {
                Some(base) => raw::store(base.add(at.0).as_ptr(), value),
                None => self.store_slow(ctx, at, value),
            }
        }
    }

    #[cold]
    #[inline(never)]
    #[track_caller]
    pub unsafe fn store_slow<T: Pod>(&self, ctx: Ctx, at: Offset, value: T) {
        if !raw::is_scalar::<T>() {
            // SAFETY: the module's conditions.
            return unsafe { self.put(ctx, at, (&raw const value).cast(), size_of::<T>()) };
        }
        match self.detour(at, Traffic::Put, 1, size_of::<T>()) {
            // SAFETY: the module's conditions.
            Some(address) => unsafe { raw::store(address, value) },
            None => remote::store(self.pe, ctx, at, value),
        }
    }

    /// Gets one value.
    #[cfg(feature = "bridge")]
    #[inline(always)]
    #[track_caller]
    pub unsafe fn load<T: Pod>(&self, ctx: Ctx, at: Offset) -> T {
        // SAFETY: the module's conditions.
        unsafe {
            match self.base() {
                Some(base) => raw::load(base.add(at.0).as_ptr()),
                None => self.load_slow(ctx, at),
            }
        }
    }

    #[cold]
    #[inline(never)]
    #[track_caller]
    pub unsafe fn load_slow<T: Pod>(&self, ctx: Ctx, at: Offset) -> T {
        if let Some(address) = self.detour(at, Traffic::Get, 1, size_of::<T>()) {
            // SAFETY: the module's conditions.
            return unsafe { raw::load(address) };
        }
        let (mut value, done) = (<T as Zeroable>::zeroed(), Completion::default());
        // SAFETY: `value` outlives the wait.
        unsafe {
            remote::get(
                self.pe,
                ctx,
                at,
                (&raw mut value).cast(),
                size_of::<T>(),
                Some(&done),
            )
        };
        done.wait(format_args!("a get from {}", self.pe));
        value
    }

    /// Gets a value that is being waited for: it acquires, and within a host it is not counted.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn observe<T: Pod>(&self, ctx: Ctx, at: Offset) -> T {
        let uncounted = || {
            NonNull::new(
                self.mapping
                    .filter(|_| !crate::transport::get().is_closed())?
                    .as_ptr(),
            )
        };
        // SAFETY: the module's conditions.
        let value = unsafe {
            match self.base().or_else(uncounted) {
                Some(base) => raw::load(base.add(at.0).as_ptr()),
                None => self.load_slow(ctx, at),
            }
        };
        // Pairs with the Release of an atomic write, or of the fence before a put.
        atomic::fence(Acquire);
        value
    }

    /// Puts bytes, and returns when `from` may be reused.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn put(&self, ctx: Ctx, at: Offset, from: *const u8, len: usize) {
        // SAFETY: the module's conditions; the wait outlasts the use of `from`.
        unsafe {
            match self.base() {
                Some(base) => raw::copy(from, base.add(at.0).as_ptr(), len),
                None => self.waiting("a put to", |done| self.put_slow(ctx, at, from, len, done)),
            }
        }
    }

    /// Starts to put bytes.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn put_nb(
        &self,
        ctx: Ctx,
        at: Offset,
        from: *const u8,
        len: usize,
        done: Option<&Completion>,
    ) {
        // SAFETY: the module's conditions.
        unsafe {
            match self.base() {
                Some(base) => raw::copy(from, base.add(at.0).as_ptr(), len),
                None => self.put_slow(ctx, at, from, len, done),
            }
        }
    }

    #[cold]
    #[inline(never)]
    #[track_caller]
    unsafe fn put_slow(
        &self,
        ctx: Ctx,
        at: Offset,
        from: *const u8,
        len: usize,
        done: Option<&Completion>,
    ) {
        // SAFETY: the module's conditions.
        unsafe {
            match self.detour(at, Traffic::Put, 1, len) {
                Some(address) => raw::copy(from, address, len),
                None => remote::put(self.pe, ctx, at, from, len, done),
            }
        }
    }

    /// Gets bytes.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn get(&self, ctx: Ctx, at: Offset, to: *mut u8, len: usize) {
        // SAFETY: the module's conditions; the wait outlasts the use of `to`.
        unsafe {
            match self.base() {
                Some(base) => raw::copy(base.add(at.0).as_ptr(), to, len),
                None => self.waiting("a get from", |done| self.get_slow(ctx, at, to, len, done)),
            }
        }
    }

    /// Starts to get bytes.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn get_nb(
        &self,
        ctx: Ctx,
        at: Offset,
        to: *mut u8,
        len: usize,
        done: Option<&Completion>,
    ) {
        // SAFETY: the module's conditions.
        unsafe {
            match self.base() {
                Some(base) => raw::copy(base.add(at.0).as_ptr(), to, len),
                None => self.get_slow(ctx, at, to, len, done),
            }
        }
    }

    #[cold]
    #[inline(never)]
    #[track_caller]
    unsafe fn get_slow(
        &self,
        ctx: Ctx,
        at: Offset,
        to: *mut u8,
        len: usize,
        done: Option<&Completion>,
    ) {
        // SAFETY: the module's conditions.
        unsafe {
            match self.detour(at, Traffic::Get, 1, len) {
                Some(address) => raw::copy(address, to, len),
                None => remote::get(self.pe, ctx, at, to, len, done),
            }
        }
    }

    /// Runs `start`, and waits for what it started. `what` goes before the PE in a report.
    #[cold]
    #[inline(never)]
    #[track_caller]
    pub fn waiting(&self, what: &str, start: impl FnOnce(Option<&Completion>)) {
        crate::transport::get().assert_open();
        let done = Completion::default();
        start(Some(&done));
        done.wait(format_args!("{what} {}", self.pe));
    }

    /// Applies an atomic operation without waiting for it. The offset is aligned to the type's size.
    /// It takes effect after this thread's earlier puts to the PE, so it can serve as their signal.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn apply<T: Scalar>(&self, ctx: Ctx, at: Offset, op: Op, operand: T, compare: T) {
        // SAFETY: the module's conditions.
        unsafe {
            match self.base_for_atomics() {
                Some(base) => {
                    // A locked instruction waits for the one before it, but its miss need not.
                    raw::prefetch_to_write(base.add(at.0).as_ptr());
                    T::apply(base.add(at.0).as_ptr(), op, operand, compare, false);
                }
                None => self.atomic_slow(ctx, at, op, [operand, compare], ptr::null_mut(), None),
            }
        }
    }

    /// Applies an atomic operation and returns the value from before.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn fetch<T: Scalar>(
        &self,
        ctx: Ctx,
        at: Offset,
        op: Op,
        operand: T,
        compare: T,
    ) -> T {
        // SAFETY: the module's conditions.
        unsafe {
            match self.base_for_atomics() {
                Some(base) => T::apply(base.add(at.0).as_ptr(), op, operand, compare, true),
                None => self.fetch_slow(ctx, at, op, operand, compare),
            }
        }
    }

    #[cold]
    #[inline(never)]
    #[track_caller]
    unsafe fn fetch_slow<T: Scalar>(
        &self,
        ctx: Ctx,
        at: Offset,
        op: Op,
        operand: T,
        compare: T,
    ) -> T {
        let (mut old, done) = (T::zeroed(), Completion::default());
        // SAFETY: the module's conditions; `old` outlives the wait.
        unsafe { self.atomic_slow(ctx, at, op, [operand, compare], &raw mut old, Some(&done)) };
        done.wait(format_args!("an atomic operation on {}", self.pe));
        old
    }

    /// Starts an atomic operation that writes the value from before to `old`. The two arguments
    /// are the operand and the value to compare with.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn fetch_nb<T: Scalar>(
        &self,
        ctx: Ctx,
        at: Offset,
        op: Op,
        arguments: [T; 2],
        old: *mut T,
        done: Option<&Completion>,
    ) {
        // SAFETY: the module's conditions.
        unsafe {
            match self.base_for_atomics() {
                Some(base) => old.write(T::apply(
                    base.add(at.0).as_ptr(),
                    op,
                    arguments[0],
                    arguments[1],
                    true,
                )),
                None => self.atomic_slow(ctx, at, op, arguments, old, done),
            }
        }
    }

    /// `old` is null for an operation that does not fetch.
    #[cold]
    #[inline(never)]
    #[track_caller]
    unsafe fn atomic_slow<T: Scalar>(
        &self,
        ctx: Ctx,
        at: Offset,
        op: Op,
        [operand, compare]: [T; 2],
        old: *mut T,
        done: Option<&Completion>,
    ) {
        // SAFETY: the module's conditions.
        unsafe {
            if self.by_nic {
                let batch = Batch {
                    op,
                    count: 1,
                    indices: None,
                    operands: Operands::Same(operand),
                    compare,
                };
                self.batch(ctx, at, &batch, old, done);
            } else if let Some(address) = self.detour(at, Traffic::Atomic, 1, size_of::<T>()) {
                let value = T::apply(address, op, operand, compare, !old.is_null());
                if !old.is_null() {
                    old.write(value);
                }
            } else {
                let sink = (!old.is_null()).then(|| Sink::new(old.cast(), size_of::<T>(), done));
                remote::atomic(self.pe, ctx, at, op, operand, compare, sink);
            }
        }
    }

    /// Starts a batch on the array at `array`. Old values go to `results` unless it is null.
    /// The indices and operands may be reused on return.
    #[inline]
    #[track_caller]
    pub unsafe fn batch<T: Scalar>(
        &self,
        ctx: Ctx,
        array: Offset,
        batch: &Batch<T>,
        results: *mut T,
        done: Option<&Completion>,
    ) {
        // SAFETY: the module's conditions.
        unsafe {
            match self.detour(
                array,
                Traffic::Atomic,
                batch.count,
                batch.count * size_of::<T>(),
            ) {
                _ if self.by_nic => nic::batch(self, ctx, array, batch, results, done),
                Some(address) => batch.apply(address.cast(), results),
                None => remote::batch(self.pe, ctx, array, batch, results, done),
            }
        }
    }
}
