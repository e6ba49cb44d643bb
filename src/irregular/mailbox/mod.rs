//! Mailboxes: items pushed to any member, and handled there by a closure.
//!
//! Items gather in a block for each destination, and blocks cross [rings](rings). A block that
//! finds its ring full joins a backlog. The exchange ends by a [count](termination) of blocks.
//!
//! **No deadlock.** A handler's push never waits, and a member that waits keeps handling. So every
//! ring is emptied, and with it every backlog.
//!
//! **Bounded memory.** A producer waits while its member has a backlog. Handlers may add to one,
//! so a member with a long backlog holds back every member's producer until it has shrunk.

mod conveyor;
mod rings;
mod termination;
mod throttle;

#[cfg(feature = "serde")]
pub(crate) use {
    rings::Totals,
    termination::{Progress, TerminationDetector},
    throttle::Throttle,
};

use crate::Element;
use crate::Result;
use crate::team::{Call, CallKind, Origin, Team, while_serving};
use crate::transport::wait::{self, On, Wait};
use bytemuck::Pod;
use conveyor::{Conveyor, Handler};
use std::fmt;

/// A member that waits in another collective does not empty its rings.
const NO_COLLECTIVES: &str = "nested exchanges and other collectives stop this one's items, even on \
    different teams, so run them one after the other, or send both kinds of item through one mailbox";

/// Carries items of type `T` between a team's members, each to a closure that runs on its owner.
///
/// ```
/// use symheap::prelude::*;
/// # let world = symheap::init()?;
/// let bins = Distribution::cyclic(&world, 100);
/// let mut counts = vec![0; bins.local_len()];
///
/// world.alloc_mailbox::<usize>()?.exchange(
///     |outbox| {
///         for bin in [7, 42, 7] {
///             let (owner, offset) = bins.locate(bin);
///             outbox.push(owner, offset);
///         }
///     },
///     |offset, _sender, _outbox| counts[offset] += 1,
/// );
/// assert_eq!(world.reduce(counts.iter().sum::<usize>(), Sum), 3 * world.n_pes());
/// # Ok::<(), symheap::Error>(())
/// ```
pub struct Mailbox<T: Pod> {
    conveyor: Conveyor<T>,
}

/// Where the closures of an [exchange](Mailbox::exchange) push items.
pub struct Outbox<'a, T: Pod> {
    conveyor: &'a mut Conveyor<T>,
    /// The producer's has it, and the handler's own does not.
    handler: Option<&'a mut Handler<'a, T>>,
}

impl Team {
    /// A mailbox, which serves any number of exchanges. Collective.
    ///
    /// It takes up to 4 MiB of each member's symmetric heap, or 8 KiB for each member in a team of
    /// more than 512, and always room for 8 items from each member.
    ///
    /// # Errors
    /// As for [`alloc`](Self::alloc).
    #[track_caller]
    pub fn alloc_mailbox<T: Element>(&self) -> Result<Mailbox<T>> {
        const { assert!(size_of::<T>() > 0, "a mailbox's items need a size") };
        Ok(Mailbox {
            conveyor: Conveyor::new(self)?,
        })
    }
}

impl<T: Pod> Mailbox<T> {
    /// Runs `produce` once, and `handle(item, sender, outbox)` for each item that any member pushes
    /// to this one. It returns what `produce` does, when no item is left anywhere. Collective.
    ///
    /// Each item is handled once, in the order of its sender's pushes. The handler runs on this
    /// thread, inside the producer's pushes and after it has returned, and may push more itself.
    /// Items may stay buffered until their sender's producer returns, so neither closure may wait
    /// for another member's. A collective of this team, one with other PEs on any team, or a panic in
    /// either closure ends the job.
    #[inline]
    #[track_caller]
    pub fn exchange<R>(
        &mut self,
        produce: impl FnOnce(&mut Outbox<'_, T>) -> R,
        mut handle: impl FnMut(T, usize, &mut Outbox<'_, T>),
    ) -> R {
        let call = Call::new(CallKind::Exchange, Origin::caller());
        self.exchange_blocks(
            call.with([self.name(), size_of::<T>()]),
            |mut outbox| produce(&mut outbox),
            move |items, sender, outbox| handle_block(&mut handle, items, sender, outbox),
        )
    }

    /// The same on every member, and different for each of the team's mailboxes.
    pub(crate) fn name(&self) -> usize {
        self.conveyor.name()
    }

    /// An exchange whose handler takes a sender's items a block at a time.
    #[inline]
    pub(crate) fn exchange_blocks<R>(
        &mut self,
        call: Call,
        produce: impl FnOnce(Outbox<'_, T>) -> R,
        mut handle: impl FnMut(&[T], usize, Outbox<'_, T>),
    ) -> R {
        let conveyor = &mut self.conveyor;
        let mut handler = move |items: &[T], sender, conveyor: &mut Conveyor<T>| {
            let handler = None;
            // The producer could otherwise catch a panic that comes out of its own push.
            crate::job::NoUnwind("a mailbox's exchange")
                .run(|| handle(items, sender, Outbox { conveyor, handler }));
        };
        conveyor.team().clone().collective(call, |collective| {
            collective.sync();
            let has_others = conveyor.team().n_pes() > 1;
            let run = || {
                let result = produce(Outbox {
                    conveyor,
                    handler: Some(&mut handler),
                });
                let describe = || format!("other members' items in {call}");
                conveyor.serve_to_the_end(&mut handler, &describe);
                result
            };
            while_serving(has_others.then_some((call, NO_COLLECTIVES)), run)
        })
    }

    /// The team that made it, whose ranks it uses.
    pub fn team(&self) -> &Team {
        self.conveyor.team()
    }
}

/// A function of its own, whose arguments tell the optimiser that the handler's state and the
/// items are apart.
#[inline(never)]
fn handle_block<T: Pod>(
    handle: &mut impl FnMut(T, usize, &mut Outbox<'_, T>),
    items: &[T],
    sender: usize,
    mut outbox: Outbox<'_, T>,
) {
    for &item in items {
        handle(item, sender, &mut outbox);
    }
}

impl<T: Pod> Outbox<'_, T> {
    /// Sends `item` to member `pe`, which may be this one.
    ///
    /// The producer's push handles items that have arrived, and waits while their receivers are
    /// behind. The handler's never waits.
    ///
    /// # Panics
    /// If the team has no such member.
    #[inline(always)]
    #[track_caller]
    pub fn push(&mut self, pe: usize, item: T) {
        match self.conveyor.filling.get_mut(pe) {
            Some(block) if block.len() != block.capacity() => block.push(item),
            _ => self.push_to_new_block(pe, item),
        }
    }

    #[cold]
    #[inline(never)]
    #[track_caller]
    fn push_to_new_block(&mut self, pe: usize, item: T) {
        // It panics if there is no such member.
        self.conveyor.team().peer(pe);
        if self.conveyor.start_block(pe, item) {
            self.catch_up();
        }
    }

    /// The block that is being filled for `pe`. Items may be added within its capacity.
    #[cfg(feature = "serde")]
    #[inline(always)]
    pub(crate) fn block(&mut self, pe: usize) -> Option<&mut Vec<T>> {
        self.conveyor.filling.get_mut(pe)
    }

    /// Pushes `items` to a member, with no handler's push between them.
    #[cfg(feature = "serde")]
    pub(crate) fn push_all(&mut self, pe: usize, mut items: &[T]) {
        let mut has_sent = false;
        loop {
            let block = &mut self.conveyor.filling[pe];
            let (fitting, rest) = items.split_at(items.len().min(block.capacity() - block.len()));
            block.extend_from_slice(fitting);
            let Some((&first, rest)) = rest.split_first() else {
                break;
            };
            has_sent |= self.conveyor.start_block(pe, first);
            items = rest;
        }
        if has_sent {
            self.catch_up();
        }
    }

    #[cfg(feature = "serde")]
    pub(crate) fn team(&self) -> &Team {
        self.conveyor.team()
    }

    /// Has the producer handle what has arrived, and wait while receivers are behind.
    fn catch_up(&mut self) {
        if let Some(handler) = self.handler.as_deref_mut() {
            let describe = || "other members to handle a mailbox's items".into();
            self.conveyor.serve(handler);
            while self.conveyor.holds_producer() {
                wait::until(Wait::new(On::Anyone, &describe), || {
                    self.conveyor.serve(handler) || !self.conveyor.holds_producer()
                });
            }
        }
    }
}

impl<T: Pod> fmt::Debug for Mailbox<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let item = std::any::type_name::<T>();
        write!(f, "Mailbox(of {item} in {})", self.team())
    }
}

impl<T: Pod> fmt::Debug for Outbox<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let item = std::any::type_name::<T>();
        write!(f, "Outbox(of {item} in {})", self.conveyor.team())
    }
}
