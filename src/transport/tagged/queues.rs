//! The posted and the unexpected queue.
//!
//! Most searches end at the front of a queue, so new entries wait in a plain list. A search that
//! would pass more than a few of them moves them all into an index, once. From then on, finding the
//! oldest match takes one look-up for each *pattern* in use: each mask, with or without a source.

use super::envelope::{Header, Selector};
use std::collections::{BTreeMap, BTreeSet, VecDeque};

/// The most entries that a search passes in the plain list.
const SCAN: usize = 8;
/// The most patterns by which unexpected messages are indexed. Further ones search linearly.
const PATTERNS: usize = 8;

/// Which parts of a header a selector compares.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Pattern {
    any_source: bool,
    ignore: u64,
}

/// A pattern, with the channel, source and tag as it sees them.
type Key = (Pattern, u64, u32, u64);

impl Pattern {
    fn key(self, header: &Header) -> Key {
        let source = if self.any_source { 0 } else { header.source.0 };
        (
            self,
            header.envelope.channel.0,
            source,
            header.envelope.tag & !self.ignore,
        )
    }
}

fn key_of(selector: &Selector) -> Key {
    let Selector {
        channel,
        source,
        tag,
        ignore,
    } = *selector;
    let any_source = source.is_none();
    (
        Pattern { any_source, ignore },
        channel.0,
        source.map_or(0, |pe| pe.0),
        tag & !ignore,
    )
}

/// Entries by their serial. The oldest has the lowest.
struct Entries<T> {
    /// All of these are newer than those in `indexed`.
    recent: VecDeque<(u64, T)>,
    indexed: BTreeMap<u64, T>,
    index: BTreeSet<(Key, u64)>,
}

impl<T> Default for Entries<T> {
    fn default() -> Self {
        Self {
            recent: VecDeque::new(),
            indexed: BTreeMap::new(),
            index: BTreeSet::new(),
        }
    }
}

impl<T> Entries<T> {
    #[inline]
    fn is_empty(&self) -> bool {
        self.recent.is_empty() && self.indexed.is_empty()
    }

    fn oldest_with(&self, key: Key) -> Option<u64> {
        let mut serials = self.index.range((key, 0)..=(key, u64::MAX));
        serials.next().map(|&(_, serial)| serial)
    }

    #[inline]
    fn scan(&self, mut matches: impl FnMut(&T) -> bool) -> Option<usize> {
        self.recent
            .iter()
            .take(SCAN)
            .position(|(_, entry)| matches(entry))
    }
}

/// Receives that wait for a message.
pub(super) struct PostedQueue<T> {
    entries: Entries<(Selector, T)>,
    /// How many indexed entries have each pattern.
    patterns: BTreeMap<Pattern, usize>,
}

impl<T> Default for PostedQueue<T> {
    fn default() -> Self {
        Self {
            entries: Entries::default(),
            patterns: BTreeMap::new(),
        }
    }
}

impl<T> PostedQueue<T> {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Adds a new receive, or puts back one that was just taken.
    #[inline]
    pub fn insert(&mut self, serial: u64, selector: Selector, receive: T) {
        let Entries {
            recent, indexed, ..
        } = &mut self.entries;
        if recent.back().is_some_and(|&(newest, _)| newest < serial) {
            recent.push_back((serial, (selector, receive)));
        } else if indexed
            .last_key_value()
            .is_some_and(|(&newest, _)| serial < newest)
        {
            self.add_to_index(serial, (selector, receive));
        } else {
            let position = recent.partition_point(|&(other, _)| other < serial);
            recent.insert(position, (serial, (selector, receive)));
        }
    }

    fn add_to_index(&mut self, serial: u64, entry: (Selector, T)) {
        let key = key_of(&entry.0);
        *self.patterns.entry(key.0).or_default() += 1;
        self.entries.index.insert((key, serial));
        self.entries.indexed.insert(serial, entry);
    }

    fn index_all(&mut self) {
        while let Some((serial, entry)) = self.entries.recent.pop_front() {
            self.add_to_index(serial, entry);
        }
    }

    /// Removes the oldest receive that takes a message, and returns it with its serial.
    #[inline]
    pub fn take(&mut self, header: &Header) -> Option<(u64, T)> {
        if !self.patterns.is_empty()
            && let Some(found) = self.take_indexed(header)
        {
            return Some(found);
        }
        if let Some(position) = self.entries.scan(|(selector, _)| selector.takes(header)) {
            let (serial, (_, receive)) = self.entries.recent.remove(position)?;
            return Some((serial, receive));
        }
        (self.entries.recent.len() > SCAN).then(|| {
            self.index_all();
            self.take_indexed(header)
        })?
    }

    #[inline(never)]
    fn take_indexed(&mut self, header: &Header) -> Option<(u64, T)> {
        let oldest = |pattern: &Pattern| self.entries.oldest_with(pattern.key(header));
        let serial = self.patterns.keys().filter_map(oldest).min()?;
        Some((serial, self.remove_indexed(serial)?))
    }

    fn remove_indexed(&mut self, serial: u64) -> Option<T> {
        let (selector, receive) = self.entries.indexed.remove(&serial)?;
        let key = key_of(&selector);
        self.entries.index.remove(&(key, serial));
        match self.patterns.get_mut(&key.0)? {
            1 => drop(self.patterns.remove(&key.0)),
            count => *count -= 1,
        }
        Some(receive)
    }

    /// Removes the receive with this serial, if it is here.
    pub fn remove(&mut self, serial: u64) -> Option<T> {
        let recent = &mut self.entries.recent;
        if let Ok(position) = recent.binary_search_by_key(&serial, |&(serial, _)| serial) {
            if position.min(recent.len() - position) <= SCAN {
                return recent.remove(position).map(|(_, (_, receive))| receive);
            }
            self.index_all();
        }
        self.remove_indexed(serial)
    }
}

/// Messages that wait for a receive.
pub(super) struct UnexpectedQueue<T> {
    entries: Entries<(Header, T)>,
    /// The patterns by which every indexed entry can be found.
    patterns: Vec<Pattern>,
}

impl<T> Default for UnexpectedQueue<T> {
    fn default() -> Self {
        Self {
            entries: Entries::default(),
            patterns: Vec::new(),
        }
    }
}

/// Where [`UnexpectedQueue::find`] found a message. It holds until the queue is next changed.
pub(super) enum Found {
    Recent(usize),
    Indexed(u64),
}

impl<T> UnexpectedQueue<T> {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    #[inline]
    pub fn push(&mut self, serial: u64, header: Header, body: T) {
        self.entries.recent.push_back((serial, (header, body)));
    }

    /// The oldest message that a selector takes.
    #[inline]
    pub fn find(&mut self, selector: &Selector) -> Option<(Found, Header)> {
        if !self.entries.indexed.is_empty()
            && let Some(found) = self.find_indexed(selector)
        {
            return Some(found);
        }
        if let Some(position) = self.entries.scan(|(header, _)| selector.takes(header)) {
            return Some((Found::Recent(position), self.entries.recent[position].1.0));
        }
        (self.entries.recent.len() > SCAN).then(|| {
            let Entries {
                recent,
                indexed,
                index,
            } = &mut self.entries;
            for (serial, entry) in recent.drain(..) {
                index.extend(
                    self.patterns
                        .iter()
                        .map(|pattern| (pattern.key(&entry.0), serial)),
                );
                indexed.insert(serial, entry);
            }
            self.find_indexed(selector)
        })?
    }

    #[inline(never)]
    fn find_indexed(&mut self, selector: &Selector) -> Option<(Found, Header)> {
        let (key @ (pattern, ..), Entries { indexed, index, .. }) =
            (key_of(selector), &mut self.entries);
        if !self.patterns.contains(&pattern) && self.patterns.len() < PATTERNS {
            self.patterns.push(pattern);
            index.extend(
                indexed
                    .iter()
                    .map(|(&serial, (header, _))| (pattern.key(header), serial)),
            );
        }
        let serial = match self.patterns.contains(&pattern) {
            true => self.entries.oldest_with(key)?,
            false => {
                *indexed
                    .iter()
                    .find(|(_, (header, _))| selector.takes(header))?
                    .0
            }
        };
        Some((Found::Indexed(serial), self.entries.indexed[&serial].0))
    }

    #[inline]
    pub fn remove(&mut self, found: Found) -> T {
        let entry = match found {
            Found::Recent(position) => self.entries.recent.remove(position).map(|(_, entry)| entry),
            Found::Indexed(serial) => {
                self.entries.indexed.remove(&serial).inspect(|(header, _)| {
                    for pattern in &self.patterns {
                        self.entries.index.remove(&(pattern.key(header), serial));
                    }
                    if self.entries.indexed.is_empty() {
                        self.patterns.clear();
                    }
                })
            }
        };
        entry.expect("it was just found").1
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::Pe;
    use crate::transport::tagged::envelope::{Channel, Envelope};
    use fastrand::Rng;

    fn header(rng: &mut Rng) -> Header {
        let (channel, tag) = (Channel::user(rng.u64(..2)), rng.u64(..16));
        Header {
            source: Pe(rng.u32(..4)),
            envelope: Envelope {
                channel,
                tag,
                data: 0,
            },
            len: 0,
        }
    }

    fn selector(rng: &mut Rng) -> Selector {
        let Header {
            source,
            envelope: Envelope { channel, tag, .. },
            ..
        } = header(rng);
        let ignore = if rng.u8(..4) == 0 { rng.u64(..16) } else { 0 };
        Selector {
            channel,
            source: (rng.u8(..4) > 0).then_some(source),
            tag,
            ignore,
        }
    }

    #[test]
    fn posted_receives_match_as_in_a_plain_list() {
        for seed in 0..50 {
            let (mut rng, mut queue, mut list) =
                (Rng::with_seed(seed), PostedQueue::default(), Vec::new());
            for serial in 1..1000 {
                if rng.u64(..100) < 25 + seed {
                    list.push((serial, selector(&mut rng)));
                    queue.insert(serial, list[list.len() - 1].1, serial);
                } else if rng.u8(..8) == 0 {
                    let victim = rng.u64(..serial);
                    let expected = list.extract_if(.., |entry| entry.0 == victim).next();
                    assert_eq!(
                        queue.remove(victim),
                        expected.map(|entry| entry.0),
                        "seed {seed}"
                    );
                } else {
                    let header = header(&mut rng);
                    let position = list
                        .iter()
                        .position(|(_, selector)| selector.takes(&header));
                    let expected = position.map(|position| (list[position].0, list[position].0));
                    assert_eq!(queue.take(&header), expected, "seed {seed}");
                    match position {
                        Some(at) if rng.bool() => queue.insert(list[at].0, list[at].1, list[at].0),
                        Some(at) => drop(list.remove(at)),
                        None => {}
                    }
                }
                assert_eq!(queue.is_empty(), list.is_empty());
            }
        }
    }

    #[test]
    fn unexpected_messages_match_as_in_a_plain_list() {
        for seed in 0..50 {
            let (mut rng, mut queue, mut list) =
                (Rng::with_seed(seed), UnexpectedQueue::default(), Vec::new());
            for serial in 1..1000 {
                if rng.u64(..100) < 10 + seed {
                    list.push((serial, header(&mut rng)));
                    queue.push(serial, list[list.len() - 1].1, serial);
                } else {
                    let selector = selector(&mut rng);
                    let position = list.iter().position(|(_, header)| selector.takes(header));
                    let taken = queue.find(&selector).map(|(found, _)| queue.remove(found));
                    assert_eq!(taken, position.map(|at| list.remove(at).0), "seed {seed}");
                }
                assert_eq!(queue.is_empty(), list.is_empty());
            }
        }
    }
}
