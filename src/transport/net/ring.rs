//! A submission ring: words that one thread writes with plain stores and no lock, and that the
//! holder of the progress engine's lock reads.

use crate::sync::{AtomicU64, AtomicUsize};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

#[repr(align(128))]
#[derive(Default)]
struct Padded<T>(T);

/// It has one writer and one reader at a time.
pub(crate) struct Ring {
    /// Words ever written. Only the writer stores it.
    tail: Padded<AtomicUsize>,
    /// Words ever read. Only the reader stores it.
    head: Padded<AtomicUsize>,
    words: Box<[AtomicU64]>,
}

/// A position in a ring's words.
pub(crate) struct Cursor<'a> {
    words: &'a [AtomicU64],
    position: usize,
}

/// What had been written when it was made. Dropping it frees the words that it has passed.
pub(crate) struct Reader<'a> {
    ring: &'a Ring,
    next: Cursor<'a>,
    end: usize,
}

impl Ring {
    /// `len` is a power of two.
    pub fn new(len: usize) -> Self {
        assert!(len.is_power_of_two());
        Self {
            tail: Padded::default(),
            head: Padded::default(),
            words: (0..len).map(|_| AtomicU64::new(0)).collect(),
        }
    }

    #[inline(always)]
    fn cursor(&self, position: usize) -> Cursor<'_> {
        let words = &self.words;
        Cursor { words, position }
    }

    /// Whether the writer may add `len` words.
    #[inline(always)]
    pub fn has_room(&self, len: usize) -> bool {
        // Pairs with Release in `Reader::drop`.
        self.tail.0.load(Relaxed) + len - self.head.0.load(Acquire) <= self.words.len()
    }

    /// Publishes, all at once, the words that `write` writes. There must be room for them.
    #[inline(always)]
    pub fn push(&self, write: impl FnOnce(&mut Cursor)) {
        let mut cursor = self.cursor(self.tail.0.load(Relaxed));
        write(&mut cursor);
        // Pairs with Acquire in `reader`.
        self.tail.0.store(cursor.position, Release);
    }

    /// `None` if the ring is empty.
    #[inline]
    pub fn reader(&self) -> Option<Reader<'_>> {
        // Pairs with Release in `push`.
        let (head, end) = (self.head.0.load(Relaxed), self.tail.0.load(Acquire));
        (head != end).then(|| Reader {
            ring: self,
            next: self.cursor(head),
            end,
        })
    }
}

impl Cursor<'_> {
    #[inline(always)]
    fn word(&self) -> &AtomicU64 {
        &self.words[self.position & (self.words.len() - 1)]
    }

    #[inline(always)]
    pub fn write(&mut self, word: u64) {
        self.word().store(word, Relaxed);
        self.position += 1;
    }
}

impl Reader<'_> {
    /// The next word, if there is one, without moving on.
    #[inline(always)]
    pub fn peek(&self) -> Option<u64> {
        (self.next.position != self.end).then(|| self.next.word().load(Relaxed))
    }

    /// The next word, which the caller knows to be there.
    #[inline(always)]
    pub fn read(&mut self) -> u64 {
        let word = self.next.word().load(Relaxed);
        self.next.position += 1;
        word
    }
}

impl Drop for Reader<'_> {
    fn drop(&mut self) {
        // Pairs with Acquire in `has_room`.
        self.ring.head.0.store(self.next.position, Release);
    }
}
