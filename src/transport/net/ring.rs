//! Each thread's log of small operations.
//!
//! The thread appends with plain stores and takes no lock; whichever thread holds the engine moves the
//! entries into frames. A log is one ring for all destinations, so its size does not grow with the
//! job. Logs are never freed, and one whose thread has ended goes to the next new thread.

use super::Sink;
use crate::job::Pe;
use crate::transport::wait::{self, On, Wait};
use crate::transport::{self, Ctx};
use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

const WORDS: usize = 8192;

#[repr(align(128))]
struct Padded<T>(T);

pub(crate) struct Ring {
    /// Words ever written. Only the owner stores it.
    tail: Padded<AtomicUsize>,
    /// Words ever drained. Only the holder of the engine stores it.
    head: Padded<AtomicUsize>,
    owned: AtomicBool,
    ring: Box<[AtomicU64; WORDS]>,
}

/// The first word of an entry. A sink, if there is one, and the command follow.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Label(u64);

impl Label {
    #[inline(always)]
    fn new(pe: Pe, ctx: Ctx, words: usize, has_sink: bool) -> Self {
        Self(
            u64::from(pe.0)
                | u64::from(ctx.0) << 32
                | (words as u64) << 40
                | u64::from(has_sink) << 63,
        )
    }

    pub fn pe(self) -> Pe {
        Pe(self.0 as u32)
    }

    pub fn ctx(self) -> Ctx {
        Ctx((self.0 >> 32) as u8)
    }

    /// The length of the command.
    pub fn words(self) -> usize {
        (self.0 >> 40) as u8 as usize
    }

    pub fn has_sink(self) -> bool {
        self.0 >> 63 != 0
    }
}

struct Disown;

impl Drop for Disown {
    fn drop(&mut self) {
        if let Some(log) = MINE.take() {
            // Pairs with Acquire in `adopt`.
            log.owned.store(false, Release);
        }
    }
}

thread_local! {
    /// It has no destructor, so reading it is one load, and it works while the thread exits.
    static MINE: Cell<Option<&'static Ring>> = const { Cell::new(None) };
    static DISOWN: Disown = const { Disown };
}

#[inline(always)]
pub(crate) fn push(pe: Pe, ctx: Ctx, command: &[u64], sink: Option<Sink>) {
    let log = MINE.get().unwrap_or_else(adopt);
    let mut tail = log.tail.0.load(Relaxed);
    let end = tail + 1 + sink.as_ref().map_or(0, |_| Sink::WORDS) + command.len();
    if !log.has_room(end) {
        log.make_room(end);
    }
    let mut write = |word| {
        log.ring[tail % WORDS].store(word, Relaxed);
        tail += 1;
    };
    write(Label::new(pe, ctx, command.len(), sink.is_some()).0);
    sink.into_iter()
        .flat_map(Sink::into_words)
        .for_each(&mut write);
    command.iter().copied().for_each(write);
    // Pairs with Acquire in `reader`.
    log.tail.0.store(end, Release);
}

#[cold]
fn adopt() -> &'static Ring {
    let log = transport::get().in_engine(|engine| {
        let rings = &mut engine.protocol().rings;
        // Pairs with Release in `Disown`.
        rings
            .iter()
            .copied()
            .find(|log| !log.owned.swap(true, Acquire))
            .unwrap_or_else(|| {
                let ring = (0..WORDS).map(|_| AtomicU64::new(0)).collect::<Box<[_]>>();
                let (tail, head) = (Padded(0.into()), Padded(0.into()));
                let ring = ring.try_into().expect("it has that length");
                let log = &*Box::leak(Box::new(Ring {
                    tail,
                    head,
                    owned: true.into(),
                    ring,
                }));
                rings.push(log);
                log
            })
    });
    // This fails in a thread that is already exiting, which then keeps the log.
    let _ = DISOWN.try_with(|_| {});
    MINE.set(Some(log));
    log
}

impl Ring {
    #[inline(always)]
    fn has_room(&self, end: usize) -> bool {
        // Pairs with Release in `Reader::drop`.
        end - self.head.0.load(Acquire) <= WORDS
    }

    #[cold]
    fn make_room(&self, end: usize) {
        let transport = transport::get();
        transport.polled.store(true, Relaxed);
        // This sends the frames that are full and, unlike a wait, lets the others go on filling.
        transport.in_engine(|engine| engine.protocol().poll());
        wait::until(
            Wait::new(On::Network, &|| "room in the network's queues".into()),
            || self.has_room(end),
        );
    }

    /// The entries so far. Only the holder of the engine may call it.
    #[inline]
    pub fn reader(&self) -> Option<Reader<'_>> {
        // Pairs with Release in `push`.
        let (head, tail) = (self.head.0.load(Relaxed), self.tail.0.load(Acquire));
        (head != tail).then(|| Reader {
            log: self,
            head,
            tail,
        })
    }
}

pub(crate) struct Reader<'a> {
    log: &'a Ring,
    head: usize,
    tail: usize,
}

impl Reader<'_> {
    #[inline(always)]
    fn word(&mut self) -> u64 {
        self.head += 1;
        self.log.ring[(self.head - 1) % WORDS].load(Relaxed)
    }

    /// The next entry's label, without moving on.
    #[inline(always)]
    pub fn peek(&self) -> Option<Label> {
        (self.head != self.tail).then(|| Label(self.log.ring[self.head % WORDS].load(Relaxed)))
    }

    /// Moves on to the next entry's command, and returns its sink.
    #[inline(always)]
    pub fn open(&mut self) -> Option<Sink> {
        Label(self.word())
            .has_sink()
            .then(|| Sink::from_words(std::array::from_fn(|_| self.word())))
    }

    /// Moves the open entry's command to `frame`.
    #[inline(always)]
    pub fn read(&mut self, label: Label, frame: &mut Vec<u64>) {
        frame.extend((0..label.words()).map(|_| self.word()));
    }
}

impl Drop for Reader<'_> {
    fn drop(&mut self) {
        // Pairs with Acquire in `has_room`.
        self.log.head.0.store(self.head, Release);
    }
}
