//! Puts that announce their own arrival.

use super::{Remote, RemoteSlice, Scope, check_len, scope};
use crate::transport;
use bytemuck::Pod;

/// What a put does to its signal word once its data has arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Signal {
    /// Stores this value.
    Set(u64),
    /// Adds this value.
    Add(u64),
}

impl<T: Pod> RemoteSlice<'_, T> {
    /// Writes `values`, and then updates `word` atomically. A PE that sees the update, by
    /// [`wait_until`](Remote::wait_until) for instance, sees all of the values.
    ///
    /// ```
    /// # use symheap::prelude::*;
    /// # let world = symheap::init()?;
    /// let (inbox, arrived) = (world.alloc_slice::<f64>(2)?, world.alloc(0u64)?);
    /// let next = (world.my_pe() + 1) % world.n_pes();
    /// inbox.on(next).put_signal(&[1.0, 2.0], arrived.on(next), Signal::Add(1));
    /// arrived.local().wait_until(Cmp::Ge, 1);
    /// assert_eq!(inbox.local().to_vec(), [1.0, 2.0]);
    /// # Ok::<(), symheap::Error>(())
    /// ```
    ///
    /// Both use this view's context.
    ///
    /// # Panics
    /// If the lengths differ, or `word` is on another PE.
    #[inline]
    #[track_caller]
    pub fn put_signal(self, values: &[T], word: Remote<'_, u64>, signal: Signal) {
        self.check_signal(values, word);
        scope(|scope| self.put_signal_nb(scope, values, word, signal));
    }

    /// Starts a [`put_signal`](Self::put_signal), whose `values` stay borrowed until the scope ends.
    #[inline]
    #[track_caller]
    pub fn put_signal_nb<'env>(
        self,
        scope: &Scope<'env>,
        values: &'env [T],
        word: Remote<'_, u64>,
        signal: Signal,
    ) {
        self.check_signal(values, word);
        self.put_nb(scope, values);
        let word = Remote::<u64>::new(super::Place {
            ctx: self.place.ctx,
            ..word.place
        });
        match signal {
            Signal::Set(value) => word.store(value),
            Signal::Add(value) => word.add(value),
        }
        transport::flush_to(self.place.peer);
    }

    #[inline]
    #[track_caller]
    fn check_signal(self, values: &[T], word: Remote<'_, u64>) {
        check_len(self.len(), values.len());
        let (data, word) = (self.place.peer.pe(), word.place.peer.pe());
        assert!(
            data == word,
            "the data goes to {data}, but its signal word is on {word}"
        );
    }
}
