//! One buffer that takes many messages.

use super::pending::ScopedRequest;
use super::receive::{Target, buffer_at};
use super::{Match, Status, unit};
use crate::transport::tagged::{Outcome, Parts};
use crate::transport::wait;
use crate::{Element, Result, Scope, Team};
use bytemuck::Pod;
use std::fmt;
use std::iter::FusedIterator;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// The messages that one buffer takes, from [`Team::recv_many_nb`].
///
/// As an iterator it waits for each in turn, and ends when the buffer is full or closed. The end of
/// the scope closes the buffer too, and messages that it took and that were not read are lost.
#[must_use = "only this tells where the messages lie in the buffer"]
pub struct Messages<'scope, 'env, T> {
    entry: Arc<ScopedRequest>,
    parts: Arc<Parts>,
    /// Where the next message starts.
    next: *mut u8,
    is_first: bool,
    borrows: PhantomData<(&'scope (), &'env mut [T])>,
}

// SAFETY: the pointer stands for the rest of a `&mut [T]`, which `&Messages` does not reach.
unsafe impl<T: Send> Send for Messages<'_, '_, T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Messages<'_, '_, T> {}

impl Team {
    /// Starts to receive messages end to end in `into`, until one does not fit, or it holds as many
    /// messages as it has elements. Later ones stay queued.
    ///
    /// It is an error if not even the first fits, or if one is no whole number of elements.
    ///
    /// ```
    /// # let world = symheap::init()?;
    /// # let me = world.my_pe();
    /// world.send(me, &[1u32, 2]);
    /// world.send(me, &[3u32]);
    /// let mut buffer = [0u32; 1024];
    /// symheap::scope(|scope| {
    ///     let mut messages = world.recv_many_nb(scope, me, &mut buffer);
    ///     assert_eq!(messages.next().unwrap()?.1, [1, 2]);
    ///     assert_eq!(messages.next().unwrap()?.1, [3]);
    ///     Ok::<(), symheap::Error>(())
    /// })?;
    /// # Ok::<(), symheap::Error>(())
    /// ```
    ///
    /// # Panics
    /// If the team has no such member, or `into` is empty.
    #[track_caller]
    pub fn recv_many_nb<'scope, 'env, T: Element>(
        &self,
        scope: &'scope Scope<'env>,
        from: impl Into<Match>,
        into: &'env mut [T],
    ) -> Messages<'scope, 'env, T> {
        assert!(
            !into.is_empty(),
            "a buffer for many messages needs at least one element"
        );
        let parts = Arc::<Parts>::default();
        let target = Target::Many(into, parts.clone());
        let (entry, buffer, _) = self.start_recv(scope, from.into(), target);
        Messages {
            entry,
            parts,
            next: buffer.cast(),
            is_first: true,
            borrows: PhantomData,
        }
    }
}

impl<T: Pod> Messages<'_, '_, T> {
    /// Makes progress, and says whether [`next`](Iterator::next) would return at once.
    pub fn test(&self) -> bool {
        wait::test(|| {
            let has_ended = self.entry.request.outcome().is_some();
            let parts = self.parts.lock().unwrap();
            parts
                .front()
                .map_or(has_ended, |part| part.outcome().is_some())
        })
    }

    /// Takes no more messages. Those that have been taken can still be read.
    pub fn close(&self) {
        self.entry.cancel();
    }
}

impl<'env, T: Pod> Iterator for Messages<'_, 'env, T> {
    type Item = Result<(Status, &'env mut [T])>;

    fn next(&mut self) -> Option<Self::Item> {
        let ScopedRequest {
            request,
            operation,
            team,
            seen,
            ..
        } = &*self.entry;
        let (mut end, mut part) = (None, None);
        operation.until(team, || {
            // In this order, since the last part is listed before the request ends.
            end = request.outcome();
            part = self.parts.lock().unwrap().front().cloned();
            end.is_some() || part.is_some()
        });
        let Some(part) = part else {
            let is_news = !seen.swap(true, Relaxed);
            let is_error = matches!(end, Some(Outcome::TooLong(header))
                if self.is_first || !header.len.is_multiple_of(unit::<T>()));
            let status = operation.status(team, end.filter(|_| is_news && is_error)?)?;
            return status.err().map(Err);
        };
        let outcome = operation.wait(team, &part);
        self.entry.pop_part();
        self.is_first = false;
        Some(operation.status(team, outcome)?.map(|status| {
            let place = std::ptr::slice_from_raw_parts_mut(self.next, status.len * unit::<T>());
            self.next = self.next.wrapping_add(place.len());
            // SAFETY: messages lie end to end, this one has arrived, and it is handed out once.
            (status, unsafe { buffer_at(place) })
        }))
    }
}

impl<T: Pod> FusedIterator for Messages<'_, '_, T> {}

impl<T> fmt::Debug for Messages<'_, '_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Messages({})",
            self.entry.operation.describe(&self.entry.team)
        )
    }
}
