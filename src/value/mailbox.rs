//! Mailboxes of values: a [`Mailbox`] of bytes, in which each sender's are a stream of frames.

use super::codec::{self, Value};
use super::frames::{self, Reassembly};
use crate::team::{Call, CallKind, Origin, Team};
use crate::{Mailbox, Outbox, Result};
use std::any::type_name;
use std::fmt;
use std::marker::PhantomData;

/// A [`Mailbox`] whose items are [values](Value) of any length.
///
/// ```
/// # let world = symheap::init()?;
/// let mut words = Vec::new();
/// world.alloc_value_mailbox::<String>()?.exchange(
///     |outbox| outbox.push(0, &"hello".into()),
///     |word, _sender, _outbox| words.push(word),
/// );
/// assert_eq!(words.len(), if world.my_pe() == 0 { world.n_pes() } else { 0 });
/// # Ok::<(), symheap::Error>(())
/// ```
pub struct ValueMailbox<T> {
    bytes: Mailbox<u8>,
    /// By sender.
    streams: Box<[Reassembly]>,
    values: PhantomData<fn(T) -> T>,
}

/// Where the closures of an [exchange](ValueMailbox::exchange) push values.
pub struct ValueOutbox<'a, T> {
    bytes: Outbox<'a, u8>,
    values: PhantomData<fn(T)>,
}

impl Team {
    /// Like [`alloc_mailbox`](Self::alloc_mailbox), for [values](Value). Collective.
    ///
    /// # Errors
    /// If the members' types differ, or the heap is full. Every member gets the same error.
    #[track_caller]
    pub fn alloc_value_mailbox<T: Value>(&self) -> Result<ValueMailbox<T>> {
        let call = Call::new(CallKind::AllocateValueMailbox, Origin::caller());
        self.check_same(call, &[codec::fact::<T>("items")])?;
        ValueMailbox::new(self)
    }
}

impl<T: Value> ValueMailbox<T> {
    /// The members have compared the type.
    #[track_caller]
    pub(super) fn new(team: &Team) -> Result<Self> {
        Ok(Self {
            bytes: team.alloc_mailbox()?,
            streams: vec![Reassembly::default(); team.n_pes()].into(),
            values: PhantomData,
        })
    }

    /// As [`Mailbox::exchange`]. Collective.
    #[inline]
    #[track_caller]
    pub fn exchange<R>(
        &mut self,
        produce: impl FnOnce(&mut ValueOutbox<'_, T>) -> R,
        mut handle: impl FnMut(T, usize, &mut ValueOutbox<'_, T>),
    ) -> R {
        let call = Call::new(CallKind::Exchange, Origin::caller());
        self.exchange_blocks(call, produce, |block, outbox| {
            let sender = block.sender;
            block.for_each(|value| handle(value, sender, outbox));
        })
    }

    /// An exchange whose handler takes a sender's values a block at a time.
    #[inline]
    pub(super) fn exchange_blocks<R>(
        &mut self,
        call: Call,
        produce: impl FnOnce(&mut ValueOutbox<'_, T>) -> R,
        mut handle: impl FnMut(Block<'_, T>, &mut ValueOutbox<'_, T>),
    ) -> R {
        let (team, streams) = (self.bytes.team().clone(), &mut self.streams);
        self.bytes.exchange_blocks(
            call.with([self.bytes.name(), 1]),
            |outbox| produce(&mut ValueOutbox::new(outbox)),
            |bytes, sender, outbox| {
                let block = Block {
                    bytes,
                    sender,
                    in_world: team.world_pe(sender),
                    stream: &mut streams[sender],
                    values: PhantomData,
                };
                handle(block, &mut ValueOutbox::new(outbox));
            },
        )
    }

    /// The team that made it, whose ranks it uses.
    pub fn team(&self) -> &Team {
        self.bytes.team()
    }
}

/// The values that one piece of a sender's stream completes.
pub(super) struct Block<'a, T> {
    bytes: &'a [u8],
    sender: usize,
    in_world: usize,
    stream: &'a mut Reassembly,
    values: PhantomData<fn() -> T>,
}

impl<T: Value> Block<'_, T> {
    #[inline]
    pub fn for_each(self, mut visit: impl FnMut(T)) {
        (self.stream).feed(self.bytes, |frame| {
            visit(codec::decode(frame, self.in_world))
        });
    }
}

impl<'a, T: Value> ValueOutbox<'a, T> {
    fn new(bytes: Outbox<'a, u8>) -> Self {
        let values = PhantomData;
        Self { bytes, values }
    }

    /// As [`Outbox::push`].
    ///
    /// # Panics
    /// If the team has no such member.
    #[inline(always)]
    #[track_caller]
    pub fn push(&mut self, pe: usize, value: &T) {
        let append = |block| frames::try_append(value, block);
        if !self.bytes.block(pe).is_some_and(append) {
            self.push_across_blocks(pe, value);
        }
    }

    #[cold]
    #[inline(never)]
    #[track_caller]
    fn push_across_blocks(&mut self, pe: usize, value: &T) {
        self.bytes.team().peer(pe);
        let mut frame = Vec::new();
        frames::append::<T>(value, &mut frame);
        self.bytes.push_all(pe, &frame);
    }
}

impl<T> fmt::Debug for ValueMailbox<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "ValueMailbox(of {} in {})",
            type_name::<T>(),
            self.bytes.team()
        )
    }
}

impl<T> fmt::Debug for ValueOutbox<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "ValueOutbox(of {} in {})",
            type_name::<T>(),
            self.bytes.team()
        )
    }
}
