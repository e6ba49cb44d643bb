//! Sync slots: the shared words through which a team's members on one host run a short all-reduce.
//!
//! **Cost.** One cache-line transfer for up to 8 members, and one more for each factor of 8.
//!
//! Each member writes only its own slots. At each level it posts what it has, and reads one member
//! of each of the 8 groups that make up its next larger group. Everybody combines in the same order,
//! so all get the same bits. Nobody reads back its own post: a reader may have taken the line away,
//! and fetching it again costs another transfer.
//!
//! **Invariant.** Slots alternate by the parity of the epoch. A member posts for epoch `e + 2` only
//! after finishing `e + 1`, which every member has then entered, and so has finished reading `e`.

use crate::sync::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::task::{Poll, ready};

/// The members that read each other's slots at one level.
pub(crate) const RADIX: usize = 8;
const LEVELS: usize = 4;
pub(crate) const MAX_MEMBERS: usize = RADIX.pow(LEVELS as u32);
/// The result slot, in which a host's leader posts the result over all hosts.
pub(crate) const RESULT: usize = LEVELS;

/// Identifies a call: the epoch in the top half of the first word, then its kind and arguments.
pub(crate) type Signature = [u64; 3];
/// The most words that a round can carry. The first five share the signature's cache line.
pub(crate) const PAYLOAD: usize = SLOT - 3;
const SLOT: usize = 64;
pub(crate) const WORDS: usize = 2 * (LEVELS + 1) * SLOT;

/// One member's slots: two for each level, and two for the result.
#[derive(Clone, Copy)]
pub(crate) struct SyncSlots<'a>(pub &'a [AtomicU64]);

/// A member whose call differs, with the signature that it posted.
pub(crate) type Mismatch = (usize, Signature);

/// What [`all_reduce`] needs from its caller.
pub(crate) trait Combiner {
    /// Is ready once `posted` says so, which is up to this member. It may wait for that.
    fn wait(&self, member: usize, posted: impl Fn() -> bool) -> Poll<()>;
    /// Wakes the members that sleep in `wait`. Only one that has seen its whole group calls it, so
    /// that a sleeper wakes once, not for each arrival.
    fn wake_others(&self) {}
    /// Folds a later group's words into those of the groups before it.
    fn combine(&mut self, earlier: &mut [u64], later: &[u64]);
}

/// How far a member has come, so that it can go on after a wait that was not ready.
#[derive(Default)]
pub(crate) struct Cursor {
    level: usize,
    /// The first member of the next group to read, once this one has posted at the level.
    group: Option<usize>,
}

impl SyncSlots<'_> {
    #[inline(always)]
    fn slot(&self, slot: usize, signature: &Signature) -> &[AtomicU64] {
        &self.0[(2 * slot + (signature[0] >> 32) as usize % 2) * SLOT..][..SLOT]
    }

    /// Readies the slots for epoch 1.
    pub fn clear(&self) {
        self.0
            .iter()
            .step_by(SLOT)
            .for_each(|first| first.store(0, Relaxed));
    }

    #[inline(always)]
    pub fn post(&self, slot: usize, signature: &Signature, payload: &[u64]) {
        let slot = self.slot(slot, signature);
        slot[3..]
            .iter()
            .zip(payload)
            .for_each(|(place, &word)| place.store(word, Relaxed));
        slot[2].store(signature[2], Relaxed);
        slot[1].store(signature[1], Relaxed);
        // Pairs with Acquire in `has_posted`.
        slot[0].store(signature[0], Release);
    }

    /// Starts a split-phase barrier. It posts at every level, where a member that is in
    /// [`all_reduce`] instead would look.
    pub fn arrive(&self, signature: &Signature) {
        (0..LEVELS).for_each(|level| self.post(level, signature, &[]));
    }

    #[inline(always)]
    pub fn has_posted(&self, slot: usize, signature: &Signature) -> bool {
        // Pairs with Release in `post`.
        self.slot(slot, signature)[0].load(Acquire) >> 32 == signature[0] >> 32
    }

    /// Reads a slot that has been posted. It fails with the signature there if that is not `signature`.
    #[inline(always)]
    pub fn read(
        &self,
        slot: usize,
        signature: &Signature,
        payload: &mut [u64],
    ) -> Result<(), Signature> {
        let slot = self.slot(slot, signature);
        let theirs = [0, 1, 2].map(|word| slot[word].load(Relaxed));
        payload
            .iter_mut()
            .zip(&slot[3..])
            .for_each(|(word, place)| *word = place.load(Relaxed));
        if theirs == *signature {
            Ok(())
        } else {
            Err(theirs)
        }
    }
}

/// Combines every member's `payload` into every member's. `own` and `scratch` are as long as it.
/// `FAN` is [`RADIX`], except in models that are too small for that.
#[inline(always)]
pub(crate) fn all_reduce<const FAN: usize>(
    members: &[SyncSlots],
    me: usize,
    signature: &Signature,
    payload: &mut [u64],
    [own, scratch]: [&mut [u64]; 2],
    cursor: &mut Cursor,
    combiner: &mut impl Combiner,
) -> Poll<Result<(), Mismatch>> {
    loop {
        let (level, size) = (cursor.level, 1 << (cursor.level * FAN.ilog2() as usize));
        if size >= members.len() {
            break;
        }
        let first = me & !(size * FAN - 1);
        let end = members.len().min(first + size * FAN);
        if cursor.group.is_none() {
            members[me].post(level, signature, payload);
            if level > 0 {
                combiner.wake_others();
            }
            if me >= first + size {
                own.copy_from_slice(payload);
            }
        }
        let group = cursor.group.get_or_insert(first);
        while *group < end {
            // The last group may be short; its last member then stands in for the missing ones.
            let member = (*group + (me & (size - 1))).min(end - 1);
            if member != me {
                let theirs = members[member];
                ready!(combiner.wait(member, || theirs.has_posted(level, signature)));
                let into = if *group == first {
                    &mut *payload
                } else {
                    &mut *scratch
                };
                theirs
                    .read(level, signature, into)
                    .map_err(|theirs| (member, theirs))?;
            }
            if *group != first {
                combiner.combine(payload, if member == me { own } else { scratch });
            }
            *group += size;
        }
        (cursor.level, cursor.group) = (level + 1, None);
    }
    if cursor.level > 0 {
        combiner.wake_others();
    }
    Poll::Ready(Ok(()))
}

/// Ends a split-phase barrier within the host: is ready when all other members have arrived.
pub(crate) fn await_arrivals(
    members: &[SyncSlots],
    me: usize,
    signature: &Signature,
    cursor: &mut Cursor,
    combiner: &impl Combiner,
) -> Poll<Result<(), Mismatch>> {
    let member = cursor.group.get_or_insert(0);
    while let Some(slots) = members.get(*member) {
        if *member != me {
            ready!(combiner.wait(*member, || slots.has_posted(0, signature)));
            (slots.read(0, signature, &mut [])).map_err(|theirs| (*member, theirs))?;
        }
        *member += 1;
    }
    Poll::Ready(Ok(()))
}
