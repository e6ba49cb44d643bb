//! A ring in shared memory that any PE of the host writes control messages to, and its owner reads.
//!
//! A writer reserves whole cache lines by moving the tail, fills them, and stores the first word
//! last. That word carries the parity of the lap, so the reader can tell it from the header that
//! stood there a lap ago without clearing it: a message of one line costs one line's transfer. The
//! other lines of a message are cleared, as users' bytes could pass for a header. Clearing also
//! makes them the reader's alone, which on AMD's processors halves the time of the next write.

use crate::heap::raw::{load_words, store_words};
use crate::sync::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const LINE: u64 = 8;
/// The words before the ring. Writers and the reader each have a pair of lines.
pub(crate) const CONTROL: usize = 32;
const TAIL: usize = 0;
/// A value that the head has had, so that writers seldom fetch the reader's line.
const HEAD_SEEN: usize = 1;
const HEAD: usize = 16;

#[derive(Clone, Copy)]
pub(crate) struct Inbox<'a> {
    control: &'a [AtomicU64],
    ring: &'a [AtomicU64],
}

impl<'a> Inbox<'a> {
    /// `words` start as zeros: [`CONTROL`] of them, and then a power of two.
    pub fn new(words: &'a [AtomicU64]) -> Self {
        let (control, ring) = words.split_at(CONTROL);
        Self { control, ring }
    }

    #[inline]
    fn word(&self, position: u64) -> &AtomicU64 {
        &self.ring[position as usize & (self.ring.len() - 1)]
    }

    /// The `len` words from a position on, before and after the end of the ring.
    #[inline(always)]
    fn runs(&self, position: u64, len: usize) -> [&[AtomicU64]; 2] {
        let rest = &self.ring[position as usize & (self.ring.len() - 1)..];
        let first = len.min(rest.len());
        [&rest[..first], &self.ring[..len - first]]
    }

    #[inline(always)]
    fn write(&self, position: u64, words: &[[u8; 8]]) {
        let [first, second] = self.runs(position, words.len());
        store_words(first, &words[..first.len()]);
        store_words(second, &words[first.len()..]);
    }

    /// The low bits of a header at this position: 1 or 2, by lap.
    #[inline]
    fn mark(&self, position: u64) -> u64 {
        1 + u64::from(position & self.ring.len() as u64 != 0)
    }

    /// Leaves a message of words and then bytes, which are padded to words, unless there is no room.
    #[inline(always)]
    pub fn push(&self, source: u32, head: &[u64], body: &[u8]) -> bool {
        let len = (head.len() + body.len().div_ceil(8)) as u64;
        let span = (1 + len).next_multiple_of(LINE);
        let fits = |tail: u64, head: u64| tail + span <= head + self.ring.len() as u64;
        let reserved = self.control[TAIL].fetch_update(Relaxed, Relaxed, |tail| {
            // Acquire pairs with Release just below, and passes on what that writer acquired.
            if !fits(tail, self.control[HEAD_SEEN].load(Acquire)) {
                // Pairs with Release in `pop`: the reader is done with the lines.
                let head = self.control[HEAD].load(Acquire);
                if !fits(tail, head) {
                    return None;
                }
                self.control[HEAD_SEEN].store(head, Release);
            }
            Some(tail + span)
        });
        let Ok(start) = reserved else { return false };
        let (whole, rest) = body.as_chunks();
        self.write(start + 1, bytemuck::cast_slice(head));
        self.write(start + 1 + head.len() as u64, whole);
        if !rest.is_empty() {
            let mut bytes = [0; 8];
            bytes[..rest.len()].copy_from_slice(rest);
            self.write(start + len, &[bytes]);
        }
        let header = u64::from(source) << 32 | len << 2 | self.mark(start);
        // Pairs with Acquire in `pop`.
        self.word(start).store(header, Release);
        true
    }

    /// An estimate, since others write and read meanwhile.
    pub fn words_in_use(&self) -> usize {
        let [head, tail] = [HEAD, TAIL].map(|at| self.control[at].load(Relaxed));
        tail.saturating_sub(head) as usize
    }

    /// Whether `pop` is worth a call. Any of the owner's threads may ask.
    #[inline]
    pub fn has_message(&self) -> bool {
        let head = self.control[HEAD].load(Relaxed);
        self.word(head).load(Relaxed) & 3 == self.mark(head)
    }

    /// Moves the oldest message into `message` and returns its source. One thread at a time may call it.
    #[inline(always)]
    pub fn pop(&self, message: &mut Vec<u64>) -> Option<u32> {
        let head = self.control[HEAD].load(Relaxed);
        // Pairs with Release in `push`.
        let header = self.word(head).load(Acquire);
        if header & 3 != self.mark(head) {
            return None;
        }
        let end = head + 1 + u64::from(header as u32 >> 2);
        message.clear();
        for run in self.runs(head + 1, (end - head - 1) as usize) {
            load_words(run, message);
        }
        for line in (head + LINE..end).step_by(LINE as usize) {
            self.word(line).store(0, Relaxed);
        }
        // Pairs with Acquire in `push`.
        self.control[HEAD].store(end.next_multiple_of(LINE), Release);
        Some((header >> 32) as u32)
    }
}
