//! Atomic operations. The conditions of their `unsafe` functions are those of the [module](super),
//! and an offset is aligned to the size of its type.

use super::nic;
use super::submit::with_network;
use crate::heap::atomic::{Op, Scalar};
use crate::heap::{Offset, Region, raw};
use crate::transport::base::batch::{Batch, Operands};
use crate::transport::base::completion::Completion;
use crate::transport::base::context::Ctx;
use crate::transport::base::loan::Loan;
use crate::transport::base::peer::Peer;
use crate::transport::base::stats::Traffic;
use crate::transport::net::command::Short;
use crate::transport::progress::transport;
use std::{ptr, slice};

impl Peer {
    /// Applies an atomic operation without waiting for it. It takes effect after this thread's
    /// earlier puts to the PE, so it can serve as their signal.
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
                None => self.start_atomic(ctx, at, op, [operand, compare], None, None),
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
        match self.base_for_atomics() {
            // SAFETY: the module's conditions.
            Some(base) => unsafe { T::apply(base.add(at.0).as_ptr(), op, operand, compare, true) },
            None => self.fetch_slow(ctx, at, op, operand, compare),
        }
    }

    #[cold]
    #[inline(never)]
    #[track_caller]
    fn fetch_slow<T: Scalar>(&self, ctx: Ctx, at: Offset, op: Op, operand: T, compare: T) -> T {
        let (_span, mut old) = (self.span("atomic", size_of::<T>()), T::zeroed());
        let room = Some(slice::from_mut(&mut old).into());
        let done = Completion::default();
        // SAFETY: `old` outlives the wait.
        unsafe { self.start_atomic(ctx, at, op, [operand, compare], room, Some(&done)) };
        done.wait(format_args!("an atomic operation on {}", self.pe()));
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
        arguments @ [operand, compare]: [T; 2],
        old: *mut T,
        done: Option<&Completion>,
    ) {
        // SAFETY: the module's conditions.
        unsafe {
            match self.base_for_atomics() {
                Some(base) => old.write(T::apply(
                    base.add(at.0).as_ptr(),
                    op,
                    operand,
                    compare,
                    true,
                )),
                None => {
                    let old = Some(Region::from_raw(old.cast(), size_of::<T>()));
                    self.start_atomic(ctx, at, op, arguments, old, done);
                }
            }
        }
    }

    #[cold]
    #[inline(never)]
    #[track_caller]
    unsafe fn start_atomic<T: Scalar>(
        &self,
        ctx: Ctx,
        at: Offset,
        op: Op,
        arguments @ [operand, compare]: [T; 2],
        old: Option<Region>,
        done: Option<&Completion>,
    ) {
        let _span = self.span("atomic", size_of::<T>());
        let place = self.enter(at, size_of::<T>(), Traffic::Atomic, 1);
        if uses_nic() {
            let operands = Operands::Same(operand);
            let batch = Batch {
                op,
                count: 1,
                indices: None,
                operands,
                compare,
            };
            // SAFETY: the module's conditions.
            unsafe { nic::start(self, ctx, at, &batch, old, done) };
        } else if let Some(place) = place {
            let value = place.apply(0, op, arguments, old.is_some());
            old.into_iter().for_each(|old| old.store(0, value));
        } else {
            let command = Short::atomic(at, op, arguments, old.is_some());
            // SAFETY: the module's conditions.
            self.submit(
                ctx,
                &command,
                old.map(|old| unsafe { Loan::new(old, done) }),
            );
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
        let len = batch.count * size_of::<T>();
        transport::get().assert_open();
        self.count(Traffic::Atomic, batch.count, len);
        let _span = self.span("atomics", len);
        // SAFETY: the module's conditions.
        unsafe {
            let room = (!results.is_null()).then(|| Region::from_raw(results.cast(), len));
            match self.address(array) {
                _ if uses_nic() => nic::start(self, ctx, array, batch, room, done),
                Some(array) => batch.apply(
                    array.as_ptr().cast(),
                    room.map_or(ptr::null_mut(), |room| room.as_ptr().cast()),
                ),
                None => self.send_batch(ctx, array, batch, room, done),
            }
        }
    }

    #[track_caller]
    unsafe fn send_batch<T: Scalar>(
        &self,
        ctx: Ctx,
        array: Offset,
        batch: &Batch<T>,
        mut results: Option<Region>,
        done: Option<&Completion>,
    ) {
        let mut start = 0;
        while start < batch.count {
            with_network(|network| {
                let count = network.batch_step(batch, batch.count - start, results.is_some());
                let room = results
                    .as_mut()
                    .map(|rest| rest.split_off_front(count * size_of::<T>()));
                // SAFETY: the module's conditions.
                let room = room.map(|room| unsafe { Loan::new(room, done) });
                network.batch((self.pe(), ctx, array), batch, start..start + count, room);
                start += count;
            });
        }
    }
}

#[inline(always)]
fn uses_nic() -> bool {
    transport::get().topology.settings.native_atomics
}
