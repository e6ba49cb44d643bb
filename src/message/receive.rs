//! Receiving one message, and looking at one without receiving it.

use super::operation::{Goal, Operation};
use super::pending::{Extra, Pending, Scatter, ScopedRequest};
use super::{Match, Status, unit};
use crate::heap::Region;
use crate::job::NoUnwind;
use crate::trace;
use crate::transport::tagged::{Parts, Request, Room, Selector};
use crate::transport::wait;
use crate::{Element, Result, Scope, Team, transport};
use bytemuck::Pod;
use std::fmt;
use std::marker::PhantomData;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

/// A receive that has been started, and that hands back its buffer `B` when it is done.
///
/// It may be dropped: the scope then waits for the message, and panics if that did not fit.
pub struct Receive<'scope, B> {
    entry: Arc<ScopedRequest>,
    /// The buffer as raw pointers, since no reference to it may be moved while it is being written.
    places: Places<B>,
    scope: PhantomData<(&'scope (), B)>,
}

/// A buffer's addresses, and the function that makes a `B` of them once the receive has ended.
enum Places<B> {
    One(*mut [u8], unsafe fn(*mut [u8]) -> B),
    List(Vec<*mut [u8]>, unsafe fn(Vec<*mut [u8]>) -> B),
}

/// Where a non-blocking receive puts what it takes.
pub(super) enum Target<'env, T> {
    One(&'env mut [T]),
    /// A buffer that takes messages end to end, and their list.
    Many(&'env mut [T], Arc<Parts>),
    /// Buffers that one message fills in turn.
    List(Vec<&'env mut [T]>),
}

// SAFETY: the pointers stand for a `B`, and `&Receive` does not reach them.
unsafe impl<B: Send> Send for Receive<'_, B> {}
// SAFETY: as above.
unsafe impl<B> Sync for Receive<'_, B> {}

fn place_of<T: Pod>(buffer: &mut [T]) -> *mut [u8] {
    std::ptr::slice_from_raw_parts_mut(buffer.as_mut_ptr().cast(), buffer.len() * unit::<T>())
}

/// # Safety
/// `place` is all or part of a `&'env mut [T]` that nothing else uses any more.
pub(super) unsafe fn buffer_at<'env, T: Pod>(place: *mut [u8]) -> &'env mut [T] {
    // SAFETY: the caller vouches for the borrow, and any bytes make a `T`.
    unsafe { std::slice::from_raw_parts_mut(place.cast(), place.len() / unit::<T>()) }
}

/// # Safety
/// As for [`buffer_at`], for each place.
unsafe fn buffers_at<'env, T: Pod>(places: Vec<*mut [u8]>) -> Vec<&'env mut [T]> {
    // SAFETY: the caller vouches for each place.
    (places.into_iter().map(|place| unsafe { buffer_at(place) })).collect()
}

/// Receiving [messages](crate::message). None of these is collective, and each panics if the team
/// has no such member.
///
/// A message may be shorter than the buffer. If it is longer, the error is
/// [`Truncated`](crate::ErrorKind::Truncated), and if it is no whole number of elements,
/// [`Mismatch`](crate::ErrorKind::Mismatch). It then stays queued, and the buffer is untouched.
impl Team {
    /// Waits for a message, and puts it at the start of `into`.
    ///
    /// # Errors
    /// If the message is too long, or no whole number of elements. It then stays queued.
    #[inline]
    #[track_caller]
    pub fn recv<T: Element>(&self, from: impl Into<Match>, into: &mut [T]) -> Result<Status> {
        self.recv_bytes(from.into(), bytemuck::cast_slice_mut(into), unit::<T>())
    }

    /// Starts to receive a message into `into`, where it is when the scope ends.
    ///
    /// ```
    /// # let world = symheap::init()?;
    /// # let me = world.my_pe();
    /// let mut buffer = [0u32; 8];
    /// symheap::scope(|scope| {
    ///     let receive = world.recv_nb(scope, me, &mut buffer);
    ///     world.send(me, &[1u32, 2]);
    ///     let (status, buffer) = receive.wait()?;
    ///     assert_eq!(buffer[..status.len], [1, 2]);
    ///     Ok::<(), symheap::Error>(())
    /// })?;
    /// # Ok::<(), symheap::Error>(())
    /// ```
    ///
    /// The buffer has to outlive the scope:
    ///
    /// ```compile_fail,E0597
    /// # let world = symheap::init().unwrap();
    /// symheap::scope(|scope| {
    ///     let mut buffer = [0u32; 8];
    ///     std::mem::forget(world.recv_nb(scope, 0, &mut buffer));
    /// });
    /// ```
    #[track_caller]
    pub fn recv_nb<'scope, 'env, T: Element>(
        &self,
        scope: &'scope Scope<'env>,
        from: impl Into<Match>,
        into: &'env mut [T],
    ) -> Receive<'scope, &'env mut [T]> {
        let (entry, buffer, _) = self.start_recv(scope, from.into(), Target::One(into));
        Receive {
            entry,
            places: Places::One(buffer, buffer_at),
            scope: PhantomData,
        }
    }

    /// Waits for a message, and fills `parts` with it in turn, by way of one more copy.
    ///
    /// # Errors
    /// As for [`recv`](Self::recv).
    #[track_caller]
    pub fn recv_vectored<'a, T: Element>(
        &self,
        from: impl Into<Match>,
        parts: impl IntoIterator<Item = &'a mut [T]>,
    ) -> Result<Status> {
        let parts: Vec<_> = parts.into_iter().collect();
        let mut packed = bytemuck::zeroed_vec(parts.iter().map(|part| part.len()).sum());
        let status = self.recv::<T>(from, &mut packed)?;
        let mut rest = &packed[..status.len];
        for part in parts {
            let (values, after) = rest.split_at(rest.len().min(part.len()));
            part[..values.len()].copy_from_slice(values);
            rest = after;
        }
        Ok(status)
    }

    /// Starts to receive a message that fills `parts` in turn.
    #[track_caller]
    pub fn recv_vectored_nb<'scope, 'env, T: Element>(
        &self,
        scope: &'scope Scope<'env>,
        from: impl Into<Match>,
        parts: impl IntoIterator<Item = &'env mut [T]>,
    ) -> Receive<'scope, Vec<&'env mut [T]>> {
        let target = Target::List(parts.into_iter().collect());
        let (entry, _, list) = self.start_recv(scope, from.into(), target);
        Receive {
            entry,
            places: Places::List(list, buffers_at),
            scope: PhantomData,
        }
    }

    /// Waits for a message, and describes it in elements of `T` without receiving it.
    ///
    /// Another thread that receives with the same team may take it first.
    ///
    /// # Errors
    /// If the message is no whole number of elements.
    #[track_caller]
    pub fn probe<T: Element>(&self, from: impl Into<Match>) -> Result<Status> {
        let (from, unit, mut found) = (from.into().resolve(self), unit::<T>(), None);
        transport::get().assert_open();
        Operation::new(Goal::Receive {
            from,
            unit,
            room: 0,
        })
        .until(self, || {
            found = transport::get().probe(from);
            found.is_some()
        });
        Status::new(self, found.expect("it was waited for"), unit)
    }

    /// Makes progress, and describes the message that a receive would take now, if there is one.
    ///
    /// # Errors
    /// As for [`probe`](Self::probe).
    #[track_caller]
    pub fn try_probe<T: Element>(&self, from: impl Into<Match>) -> Result<Option<Status>> {
        let (from, mut found) = (from.into().resolve(self), None);
        transport::get().assert_open();
        wait::test(|| {
            found = transport::get().probe(from);
            found.is_some()
        });
        found
            .map(|header| Status::new(self, header, unit::<T>()))
            .transpose()
    }

    #[track_caller]
    fn recv_bytes(&self, from: Match, into: &mut [u8], unit: usize) -> Result<Status> {
        let (transport, from) = (transport::get(), from.resolve(self));
        transport.assert_open();
        match transport.receive_at_once(from, into, unit) {
            Some(header) => Status::new(self, header, unit),
            None => self.post_and_wait(from, into, unit),
        }
    }

    #[inline(never)]
    #[track_caller]
    fn post_and_wait(&self, from: Selector, into: &mut [u8], unit: usize) -> Result<Status> {
        let (transport, request) = (transport::get(), Request::default());
        let operation = Operation::new(Goal::Receive {
            from,
            unit,
            room: into.len(),
        });
        let _span = trace::begin(|| operation.event(self));
        let room = Room {
            buffer: into.into(),
            unit,
            many: None,
        };
        let outcome = NoUnwind("a receive").run(|| {
            // SAFETY: the request and the buffer outlive the wait.
            unsafe { transport.receive(from, room, &request) };
            operation.wait(self, &request)
        });
        operation
            .status(self, outcome)
            .expect("nothing can cancel it")
    }

    /// Also returns the address of the buffer that takes the bytes, and those of a list's buffers.
    #[inline]
    #[track_caller]
    pub(super) fn start_recv<'env, T: Pod>(
        &self,
        scope: &Scope<'env>,
        from: Match,
        target: Target<'env, T>,
    ) -> (Arc<ScopedRequest>, *mut [u8], Vec<*mut [u8]>) {
        let mut list = Vec::new();
        let (buffer, many, extra) = match target {
            Target::One(into) => (place_of(into), None, Extra::None),
            Target::Many(into, parts) => {
                let many = Some((parts.clone(), into.len()));
                (place_of(into), many, Extra::Many(parts, 0.into()))
            }
            Target::List(buffers) => {
                list.extend(buffers.into_iter().map(place_of));
                let mut packed = vec![0u8; list.iter().map(|place| place.len()).sum()];
                let buffer = std::ptr::slice_from_raw_parts_mut(packed.as_mut_ptr(), packed.len());
                let places = list.clone();
                let scatter = Mutex::new(Some(Scatter { packed, places }));
                (buffer, None, Extra::Scattered(scatter))
            }
        };
        let unit = unit::<T>();
        let from = from.resolve(self);
        let goal = Goal::Receive {
            from,
            unit,
            room: buffer.len(),
        };
        let entry = ScopedRequest::new(self, Operation::new(goal), extra);
        // SAFETY: the scope keeps the entry until it has ended. The buffer is borrowed for the
        // whole scope, or is the entry's own and left alone until then.
        unsafe {
            let buffer = Region::from_raw(buffer.cast(), buffer.len());
            transport::get().receive(from, Room { buffer, unit, many }, &entry.request);
        }
        drop(trace::begin(|| entry.operation.event(self)));
        scope.messages::<Pending>().add_receive(entry.clone());
        (entry, buffer, list)
    }
}

impl<B> Receive<'_, B> {
    /// Makes progress, and says whether [`wait`](Self::wait) would return at once.
    pub fn test(&self) -> bool {
        wait::test(|| self.entry.request.outcome().is_some())
    }

    /// Waits for the message, and returns its description and the whole buffer.
    ///
    /// # Errors
    /// As for [`Team::recv`]. The buffer, untouched, is then the caller's again when the scope ends.
    pub fn wait(self) -> Result<(Status, B)> {
        let (status, buffer) = self.end();
        Ok((status.expect("only its handle cancels a receive")?, buffer))
    }

    /// Withdraws the receive, and returns the buffer. If a message has matched it already, this
    /// waits for that message and describes it, so none is lost.
    ///
    /// # Errors
    /// As for [`wait`](Self::wait).
    pub fn cancel(self) -> Result<(Option<Status>, B)> {
        self.entry.cancel();
        let (status, buffer) = self.end();
        Ok((status.transpose()?, buffer))
    }

    fn end(self) -> (Option<Result<Status>>, B) {
        let entry = &self.entry;
        let status = entry.operation.status(&entry.team, entry.wait());
        entry.seen.store(true, Relaxed);
        // SAFETY: the receive has ended, and this uses up its one handle.
        let buffer = unsafe {
            match self.places {
                Places::One(place, restore) => restore(place),
                Places::List(list, restore) => restore(list),
            }
        };
        (status, buffer)
    }
}

impl<B> fmt::Debug for Receive<'_, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Receive({})",
            self.entry.operation.describe(&self.entry.team)
        )
    }
}
