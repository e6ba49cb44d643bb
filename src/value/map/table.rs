//! One member's entries, and the requests that it answers.
//!
//! A request is an [`Operation`] and then its frames. The reply is a frame for each result.

use crate::value::codec::{self, Value};
use crate::value::frames::{self, Frames};
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Mutex, MutexGuard};

pub(super) type Entries<K, V> = HashMap<K, V, foldhash::fast::RandomState>;

#[derive(Clone, Copy)]
pub(super) enum Operation {
    /// Any number of keys.
    Get,
    /// A key and a value.
    Insert,
    Remove,
    Len,
}

pub(super) struct Table<K, V>(Mutex<Entries<K, V>>);

impl<K, V> Table<K, V> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    pub fn lock(&self) -> MutexGuard<'_, Entries<K, V>> {
        self.0.lock().expect("a panic has ended the job")
    }
}

impl<K: Value + Hash + Eq, V: Value> Table<K, V> {
    /// `sender` is a PE of the world.
    pub fn answer(&self, request: &[u8], sender: usize, reply: &mut Vec<u8>) {
        use Operation::{Get, Insert, Len, Remove};
        let (mut entries, mut frames) = (self.lock(), Frames(&request[1..]));
        let mut next = || frames.next().expect("the request is whole");
        let old = match [Get, Insert, Remove, Len][usize::from(request[0])] {
            Get => {
                let found = frames.map(|key| entries.get(&codec::decode::<K>(key, sender)));
                return found.for_each(|value| frames::append::<Option<V>>(&value, reply));
            }
            Len => return frames::append::<usize>(&entries.len(), reply),
            Insert => entries.insert(codec::decode(next(), sender), codec::decode(next(), sender)),
            Remove => entries.remove(&codec::decode::<K>(next(), sender)),
        };
        frames::append::<Option<V>>(&old, reply);
    }
}
