//! The map's handle.
//!
//! **Invariant.** One member's operations return only when they are answered, and the collective ones
//! borrow every member's handle exclusively. So the two kinds never overlap.

use super::key::{self, Key};
use super::local::LocalEntries;
use super::table::{Entries, Operation, Table};
use crate::Result;
use crate::job::NoUnwind;
use crate::team::{Call, CallKind, Origin, Team, refuse_in_handler};
use crate::value::ValueMailbox;
use crate::value::codec::{self, Value, fact};
use crate::value::frames::{self, Frames};
use crate::value::service::{Answer, Hold, start};
use std::cell::RefCell;
use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::fmt;
use std::hash::Hash;
use std::sync::Arc;

/// The most keys in one request, and the most pairs that are merged under one lock.
const CHUNK: usize = 1024;
/// The most requests of one call that may be unanswered.
const WINDOW: usize = 64;

/// A hash map whose entries are spread over a team, in the members' private memory.
///
/// ```
/// # let world = symheap::init()?;
/// let mut counts = world.alloc_map::<String, u64>()?;
/// let words = "the cat and the hat".split(' ').map(String::from);
/// counts.update(words.map(|word| (word, 1)), |count, more| *count += more);
/// assert_eq!(counts.get("the"), Some(2 * world.n_pes() as u64));
/// assert_eq!(counts.len(), 4);
/// # Ok::<(), symheap::Error>(())
/// ```
///
/// A call that takes `&self` is made by one member alone, on any thread but a handler's, and is
/// answered also while the others compute. Dropping the map is local, and this member goes on
/// answering until all have dropped it.
pub struct Map<K, V> {
    port: Hold,
    table: Arc<Table<K, V>>,
    updates: ValueMailbox<(K, V)>,
}

/// A reply that has been asked for.
enum Asked {
    Here(Vec<u8>),
    There(Answer),
}

impl Team {
    /// An empty [`Map`]. Collective. Equal keys must have equal hashes on every member, so `Hash` must
    /// not depend on an address.
    ///
    /// # Errors
    /// As for [`serve`](Self::serve).
    #[track_caller]
    pub fn alloc_map<K: Value + Hash + Eq + Send, V: Value + Send>(&self) -> Result<Map<K, V>> {
        let table = Arc::new(Table::new());
        let (shared, call) = (
            table.clone(),
            Call::new(CallKind::AllocateMap, Origin::caller()),
        );
        let facts = [fact::<K>("keys"), fact::<V>("values"), key::fact()];
        let port = start(self, call, &facts, move |batch| {
            let reply = batch.reply.expect("each request needs a reply");
            shared.answer(batch.bytes, batch.in_world, reply);
        })?;
        let updates = ValueMailbox::new(self)?;
        Ok(Map {
            port,
            table,
            updates,
        })
    }
}

impl<K: Value + Hash + Eq, V: Value> Map<K, V> {
    /// Inserts each member's `pairs`. Where a key has a value, `merge(old, new)` runs on its owner
    /// instead, in the order of each member's pairs. Collective.
    ///
    /// Nothing changes until all members have entered, and it returns when all pairs are merged. The
    /// iterator and `merge` are under the rules of a [mailbox's closures](crate::Mailbox::exchange).
    #[track_caller]
    pub fn update(
        &mut self,
        pairs: impl IntoIterator<Item = (K, V)>,
        merge: impl FnMut(&mut V, V),
    ) {
        let call = Call::new(CallKind::Update, Origin::caller());
        let (me, n) = (self.team().my_pe(), self.team().n_pes());
        let (table, merge) = (&*self.table, RefCell::new(merge));
        let merge_own = |own: &mut Vec<(K, V)>| {
            let (mut entries, mut merge) = (table.lock(), merge.borrow_mut());
            own.drain(..)
                .for_each(|pair| merge_into(&mut entries, pair, &mut *merge));
        };
        let mut arrived = Vec::new();
        self.updates.exchange_blocks(
            call,
            |outbox| {
                let mut own = Vec::new();
                for pair in pairs {
                    match key::owner(&pair.0, n) {
                        pe if pe != me => outbox.push(pe, &pair),
                        _ => own.push(pair),
                    }
                    if own.len() == CHUNK {
                        merge_own(&mut own);
                    }
                }
                merge_own(&mut own);
            },
            |block, _| {
                // With the decoding out of the way, the table's cache misses overlap.
                block.for_each(|pair| arrived.push(pair));
                merge_own(&mut arrived);
            },
        );
    }

    /// A copy of the key's value.
    #[track_caller]
    pub fn get<Q: Key<K> + ?Sized>(&self, key: &Q) -> Option<V> {
        self.ask_about(key, Operation::Get, None)
    }

    /// Sets the key's value, and returns the one that it had.
    #[track_caller]
    pub fn insert(&self, key: K, value: V) -> Option<V> {
        self.ask_about(&key, Operation::Insert, Some(&value))
    }

    /// Removes the key, and returns the value that it had.
    #[track_caller]
    pub fn remove<Q: Key<K> + ?Sized>(&self, key: &Q) -> Option<V> {
        self.ask_about(key, Operation::Remove, None)
    }

    /// Does a [`get`](Self::get) for each key, with one message for many.
    #[track_caller]
    pub fn get_many<'a, Q: Key<K> + ?Sized + 'a>(
        &self,
        keys: impl IntoIterator<Item = &'a Q>,
    ) -> Vec<Option<V>> {
        let (mut by_owner, mut values) = (vec![Vec::new(); self.team().n_pes()], Vec::new());
        for (position, key) in keys.into_iter().enumerate() {
            by_owner[self.owner(key)].push((position, key));
            values.push(None);
        }
        let (mut open, mut chunks) = (VecDeque::new(), Vec::new());
        for (pe, keys) in by_owner.iter().enumerate() {
            chunks.extend(
                keys.chunks(CHUNK)
                    .enumerate()
                    .map(|(round, keys)| (round, pe, keys)),
            );
        }
        chunks.sort_by_key(|&(round, ..)| round);
        let mut settle = |(asked, keys): (Asked, &[(usize, &Q)])| {
            let (reply, sender) = self.wait(asked);
            for (frame, &(position, _)) in Frames(&reply).zip(keys) {
                values[position] = codec::decode(frame, sender);
            }
        };
        for (_, pe, keys) in chunks {
            let asked = self.ask(pe, Operation::Get, |request| {
                keys.iter()
                    .for_each(|(_, key)| frames::append::<K>(*key, request));
            });
            open.push_back((asked, keys));
            open.drain(..open.len().saturating_sub(WINDOW))
                .for_each(&mut settle);
        }
        open.into_iter().for_each(settle);
        values
    }

    /// The number of entries. It asks every member, so where all need it, a sum in a
    /// [`local_phase`](Self::local_phase) is faster.
    #[track_caller]
    pub fn len(&self) -> usize {
        let mut all = Vec::new();
        for pe in 0..self.team().n_pes() {
            all.push(self.ask(pe, Operation::Len, |_| ()));
        }
        all.into_iter()
            .map(|asked| self.result::<usize>(asked))
            .sum()
    }

    /// Whether [`len`](Self::len) is 0.
    #[track_caller]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Runs `body` on the entries that this member has. Collective: no other operation on the map
    /// runs meanwhile. A panic inside it ends the job.
    #[track_caller]
    pub fn local_phase<R>(&mut self, body: impl FnOnce(LocalEntries<'_, K, V>) -> R) -> R {
        let [enter, leave] = [CallKind::EnterLocalPhase, CallKind::LeaveLocalPhase];
        let origin = Origin::caller();
        let round =
            |kind| (self.team()).empty_round(Call::new(kind, origin).with([self.port.tag, 0]));
        round(enter);
        let span = self.team().phase_span("local phase", origin);
        let result =
            NoUnwind("a map's local phase").run(|| body(LocalEntries(&mut self.table.lock())));
        drop(span);
        round(leave);
        result
    }

    /// The member that has the key, or would have it.
    pub fn owner<Q: Key<K> + ?Sized>(&self, key: &Q) -> usize {
        key::owner(key, self.team().n_pes())
    }

    /// The team that made it, whose ranks it uses.
    pub fn team(&self) -> &Team {
        &self.port.team
    }

    #[track_caller]
    fn ask_about<Q: Key<K> + ?Sized>(
        &self,
        key: &Q,
        operation: Operation,
        value: Option<&V>,
    ) -> Option<V> {
        self.result(self.ask(self.owner(key), operation, |request| {
            frames::append::<K>(key, request);
            value.inspect(|value| frames::append::<V>(*value, request));
        }))
    }

    #[track_caller]
    fn ask(&self, pe: usize, operation: Operation, append: impl FnOnce(&mut Vec<u8>)) -> Asked {
        // Also where this member has the key, so that the mistake shows with any number of PEs.
        refuse_in_handler("an operation on a map");
        let write = |request: &mut Vec<u8>| {
            request.push(operation as u8);
            append(request);
        };
        if pe != self.team().my_pe() {
            return Asked::There(Answer::ask(&self.port, pe, write));
        }
        let (mut request, mut reply, me) = (Vec::new(), Vec::new(), self.team().world_pe(pe));
        write(&mut request);
        NoUnwind("an operation on a map").run(|| self.table.answer(&request, me, &mut reply));
        Asked::Here(reply)
    }

    /// Returns the reply, and the PE of the world that gave it.
    fn wait(&self, asked: Asked) -> (Vec<u8>, usize) {
        match asked {
            Asked::Here(reply) => (reply, self.team().world_pe(self.team().my_pe())),
            Asked::There(answer) => {
                let sender = answer.from;
                (answer.wait(), sender)
            }
        }
    }

    fn result<T: Value>(&self, asked: Asked) -> T {
        let (reply, sender) = self.wait(asked);
        codec::decode(Frames(&reply).next().expect("the reply is whole"), sender)
    }
}

#[inline(always)]
fn merge_into<K: Hash + Eq, V>(
    entries: &mut Entries<K, V>,
    (key, value): (K, V),
    merge: &mut impl FnMut(&mut V, V),
) {
    match entries.entry(key) {
        Entry::Occupied(mut old) => merge(old.get_mut(), value),
        Entry::Vacant(place) => drop(place.insert(value)),
    }
}

impl<K, V> fmt::Debug for Map<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (key, value) = (std::any::type_name::<K>(), std::any::type_name::<V>());
        write!(f, "Map(from {key} to {value} in {})", self.port.team)
    }
}
