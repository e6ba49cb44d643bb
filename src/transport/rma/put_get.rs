//! Puts and gets. The conditions of their `unsafe` functions are those of the [module](super).

use super::submit::with_network;
use crate::heap::{Offset, Region, Source, raw};
use crate::transport::base::completion::Completion;
use crate::transport::base::context::Ctx;
use crate::transport::base::fences;
use crate::transport::base::loan::Loan;
use crate::transport::base::peer::Peer;
use crate::transport::base::stats::Traffic;
use crate::transport::net::command::Short;
use crate::transport::net::config::LONGEST_COMMAND_GET;
use crate::transport::progress::transport;
use bytemuck::Pod;
use std::slice;

impl Peer {
    /// Puts one value.
    #[cfg(feature = "bridge")]
    #[inline(always)]
    #[track_caller]
    pub unsafe fn store<T: Pod>(&self, ctx: Ctx, at: Offset, value: T) {
        match self.base() {
            // SAFETY: the module's conditions.
            Some(base) => unsafe { raw::store(base.add(at.0).as_ptr(), value) },
            None => self.store_slow(ctx, at, value),
        }
    }

    #[cold]
    #[inline(never)]
    #[track_caller]
    pub fn store_slow<T: Pod>(&self, ctx: Ctx, at: Offset, value: T) {
        if !raw::is_scalar::<T>() {
            return self.put_slow(ctx, at, slice::from_ref(&value).into());
        }
        let _span = self.span("put", size_of::<T>());
        match self.enter(at, size_of::<T>(), Traffic::Put, 1) {
            Some(place) => place.store(0, value),
            None => self.submit(ctx, &Short::store(at, value), None),
        }
    }

    /// Gets one value.
    #[cfg(feature = "bridge")]
    #[inline(always)]
    #[track_caller]
    pub unsafe fn load<T: Pod>(&self, ctx: Ctx, at: Offset) -> T {
        match self.base() {
            // SAFETY: the module's conditions.
            Some(base) => unsafe { raw::load(base.add(at.0).as_ptr()) },
            None => self.load_slow(ctx, at),
        }
    }

    #[cold]
    #[inline(never)]
    #[track_caller]
    pub fn load_slow<T: Pod>(&self, ctx: Ctx, at: Offset) -> T {
        let mut value = T::zeroed();
        self.get_slow(ctx, at, slice::from_mut(&mut value).into());
        value
    }

    /// Gets a value that is being waited for: it acquires, and within a host it is not counted.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn observe<T: Pod>(&self, ctx: Ctx, at: Offset) -> T {
        let uncounted = || {
            self.address(Offset(0))
                .filter(|_| !transport::get().is_closed())
        };
        let value = match self.base().or_else(uncounted) {
            // SAFETY: the module's conditions.
            Some(base) => unsafe { raw::load(base.add(at.0).as_ptr()) },
            None => self.load_slow(ctx, at),
        };
        fences::after_observing();
        value
    }

    /// Puts bytes, and returns when `from` may be reused.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn put(&self, ctx: Ctx, at: Offset, from: Source) {
        // SAFETY: the module's conditions.
        unsafe {
            match self.base() {
                Some(base) => raw::copy_whole(from.as_ptr(), base.add(at.0).as_ptr(), from.len()),
                None => self.put_slow(ctx, at, from),
            }
        }
    }

    #[cold]
    #[inline(never)]
    #[track_caller]
    fn put_slow(&self, ctx: Ctx, at: Offset, from: Source) {
        let (_span, done) = (self.span("put", from.len()), Completion::default());
        // SAFETY: the wait outlasts the use of `from`.
        unsafe { self.start_put(ctx, at, from, Some(&done)) };
        done.wait(format_args!("a put to {}", self.pe()));
    }

    /// Starts to put bytes.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn put_nb(&self, ctx: Ctx, at: Offset, from: Source, done: Option<&Completion>) {
        // SAFETY: the module's conditions.
        unsafe {
            match self.base() {
                Some(base) => raw::copy_whole(from.as_ptr(), base.add(at.0).as_ptr(), from.len()),
                None => self.start_put(ctx, at, from, done),
            }
        }
    }

    #[cold]
    #[inline(never)]
    #[track_caller]
    unsafe fn start_put(&self, ctx: Ctx, at: Offset, from: Source, done: Option<&Completion>) {
        let _span = self.span("put", from.len());
        match self.enter(at, from.len(), Traffic::Put, 1) {
            Some(place) => place.copy_whole_from(from),
            None if from.is_empty() => {}
            None if from.len() <= Short::LONGEST_PUT => {
                self.submit(ctx, &Short::put(at, from), None)
            }
            None => with_network(|network| {
                // SAFETY: the module's conditions.
                let bytes = unsafe { Loan::new(from, done) };
                network.put(self.pe(), ctx, at, bytes, || transport::get().now());
            }),
        }
    }

    /// Gets bytes.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn get(&self, ctx: Ctx, at: Offset, to: Region) {
        // SAFETY: the module's conditions.
        unsafe {
            match self.base() {
                Some(base) => raw::copy_whole(base.add(at.0).as_ptr(), to.as_ptr(), to.len()),
                None => self.get_slow(ctx, at, to),
            }
        }
    }

    #[cold]
    #[inline(never)]
    #[track_caller]
    fn get_slow(&self, ctx: Ctx, at: Offset, to: Region) {
        let (_span, done) = (self.span("get", to.len()), Completion::default());
        // SAFETY: the wait outlasts the use of `to`.
        unsafe { self.start_get(ctx, at, to, Some(&done)) };
        done.wait(format_args!("a get from {}", self.pe()));
    }

    /// Starts to get bytes.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn get_nb(&self, ctx: Ctx, at: Offset, to: Region, done: Option<&Completion>) {
        // SAFETY: the module's conditions.
        unsafe {
            match self.base() {
                Some(base) => raw::copy_whole(base.add(at.0).as_ptr(), to.as_ptr(), to.len()),
                None => self.start_get(ctx, at, to, done),
            }
        }
    }

    #[cold]
    #[inline(never)]
    #[track_caller]
    unsafe fn start_get(&self, ctx: Ctx, at: Offset, to: Region, done: Option<&Completion>) {
        // SAFETY: the module's conditions.
        let lend = || unsafe { Loan::new(to, done) };
        let _span = self.span("get", to.len());
        match self.enter(at, to.len(), Traffic::Get, 1) {
            Some(place) => to.copy_whole_from(place.source()),
            None if to.is_empty() => {}
            None if to.len() <= LONGEST_COMMAND_GET => {
                self.submit(ctx, &Short::get(at, to.len()), Some(lend()))
            }
            None => with_network(|network| {
                network.read(self.pe(), ctx, at, lend(), transport::get().now())
            }),
        }
    }
}
