//! A member's own entries, inside a phase.

use super::table::Entries;
use std::fmt;

/// The entries of a [`Map`](super::Map) that this member has, in no particular order.
pub struct LocalEntries<'a, K, V>(pub(super) &'a mut Entries<K, V>);

impl<K, V> LocalEntries<'_, K, V> {
    /// Their number.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each key with its value.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&K, &V)> {
        self.0.iter()
    }

    /// Each key with its value, which may be changed.
    pub fn iter_mut(&mut self) -> impl ExactSizeIterator<Item = (&K, &mut V)> {
        self.0.iter_mut()
    }

    /// Removes the entries for which `keep` returns false.
    pub fn retain(&mut self, keep: impl FnMut(&K, &mut V) -> bool) {
        self.0.retain(keep);
    }

    /// Removes all, and returns them.
    pub fn drain(&mut self) -> impl ExactSizeIterator<Item = (K, V)> {
        self.0.drain()
    }
}

impl<K: fmt::Debug, V: fmt::Debug> fmt::Debug for LocalEntries<'_, K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
