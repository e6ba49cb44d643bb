//! Word that a PE is in the C interface's finalisation, after which it may start again.
//!
//! Finalisations are barriers, so all PEs number them alike. A *farewell* carries that number, and
//! counts only at a PE that has yet to enter the same one: its sender cannot go on before then. So
//! none has to be withdrawn. It also lists the locks that its sender holds.
//!
//! **Cost.** A wait that has become suspect subscribes to the PEs that it depends on, and a
//! finalisation that has become suspect writes to its subscribers, or to all if it holds a lock.
//! Short waits send nothing.

use super::{On, Wait, watchdog};
use crate::heap::Offset;
use crate::job::Pe;
use crate::transport::tagged::{Channel, Envelope, Header, Request, Selector};
use crate::transport::{Peer, Transport};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock};

const SUBSCRIPTION: u64 = 0;
const FAREWELL: u64 = 1;
const SLOTS: usize = 16;

/// The locks that this PE holds, or zeros. One that finds its slot in use displaces the other,
/// whose waiters are then not told.
static HELD: [AtomicU64; SLOTS] = [const { AtomicU64::new(0) }; SLOTS];

/// Set if the C interface is in use.
static BOOK: OnceLock<Mutex<Book>> = OnceLock::new();

/// A lock's offset and home, in one word that is not 0.
#[derive(Clone, Copy)]
pub(crate) struct LockId(u64);

impl LockId {
    /// An offset has 48 bits, of which alignment fixes three.
    const OFFSET_BITS: u32 = 45;

    #[inline]
    pub fn new(home: Pe, offset: Offset) -> Self {
        Self(((u64::from(home.0) + 1) << Self::OFFSET_BITS) | (offset.0 as u64 / 8))
    }
}

#[cfg(feature = "bridge")]
impl LockId {
    #[inline]
    fn slot(self) -> &'static AtomicU64 {
        &HELD[(self.0.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SLOTS.ilog2())) as usize]
    }

    /// Notes that this PE has taken the lock.
    #[inline]
    pub fn hold(self) {
        self.slot().store(self.0, Relaxed);
    }

    /// Notes that this PE is about to release it.
    #[inline]
    pub fn let_go(self) {
        if self.slot().load(Relaxed) == self.0 {
            self.slot().store(0, Relaxed);
        }
    }

    /// Forgets the locks in memory that is being freed, where others may come to lie.
    pub fn forget_within(start: Offset, len: usize) {
        for slot in &HELD {
            let offset = (slot.load(Relaxed) % (1 << Self::OFFSET_BITS)) as usize * 8;
            if (start.0..start.0 + len).contains(&offset) {
                slot.store(0, Relaxed);
            }
        }
    }
}

/// Starts to send and heed farewells. Every PE does so, or none.
#[cfg(feature = "bridge")]
pub(crate) fn enable() {
    BOOK.get_or_init(Mutex::default);
}

pub(crate) fn is_enabled() -> bool {
    BOOK.get().is_some()
}

/// Runs the barrier of a finalisation, once this PE's operations are complete. Only the last of
/// nested ones is announced, since other threads may work on during the rest.
#[cfg(feature = "bridge")]
pub(crate) fn during(is_last: bool, barrier: impl FnOnce()) {
    with_book(|book| book.inside = Some(is_last));
    barrier();
    with_book(|book| {
        book.passed += 1;
        book.inside = None;
        book.told.clear();
        book.farewells.clear();
    });
}

/// Reads subscriptions and farewells, and sends the farewells that are due.
pub(crate) fn attend(transport: &Transport) {
    with_book(|book| {
        book.read(transport);
        if book.inside == Some(true) || transport.finishing.load(Relaxed) {
            // Whoever waits for a lock does not know whom to subscribe to.
            let holds_a_lock = HELD.iter().any(|slot| slot.load(Relaxed) != 0);
            let due: Vec<Pe> = match holds_a_lock {
                true => transport.topology.peers.iter().map(Peer::pe).collect(),
                false => book.subscribers.clone(),
            };
            for pe in due {
                if pe != transport.topology.me && book.told.insert(pe) {
                    book.send(transport, pe, FAREWELL);
                }
            }
        }
    });
}

/// Whether `pe` is known to wait for this PE to finalise, in which case all that it sent has
/// arrived. The first call subscribes to it.
pub(crate) fn has_come_from(transport: &Transport, pe: Pe) -> bool {
    with_book(|book| {
        if book.subscribed.insert(pe) {
            book.send(transport, pe, SUBSCRIPTION);
        }
        book.inside.is_none() && book.farewells.contains_key(&pe)
    })
    .unwrap_or(false)
}

/// The PE that is known to have finished while it holds `lock`.
pub(crate) fn holder_of(lock: LockId) -> Option<Pe> {
    with_book(|book| {
        let mut farewells = book.farewells.iter().filter(|_| book.inside.is_none());
        farewells.find_map(|(&pe, held)| held.contains(&lock.0).then_some(pe))
    })?
}

fn with_book<R>(work: impl FnOnce(&mut Book) -> R) -> Option<R> {
    BOOK.get().map(|book| work(&mut book.lock().unwrap()))
}

#[derive(Default)]
struct Book {
    /// The finalisations that this PE has come out of, which is the number of the next.
    passed: u64,
    /// While this PE is in one, whether it is the last.
    inside: Option<bool>,
    subscribed: BTreeSet<Pe>,
    subscribers: Vec<Pe>,
    /// The PEs that have been sent this finalisation's farewell.
    told: BTreeSet<Pe>,
    /// The PEs that are in the next finalisation, and their locks.
    farewells: BTreeMap<Pe, [u64; SLOTS]>,
    /// A neighbour's inbox may be full, and nothing here waits for its program.
    #[allow(clippy::vec_box, reason = "a pending request must not move")]
    sending: Vec<Box<(Request, [u64; SLOTS])>>,
}

impl Book {
    fn send(&mut self, transport: &Transport, to: Pe, tag: u64) {
        self.sending.retain(|send| send.0.outcome().is_none());
        let held = HELD.each_ref().map(|slot| slot.load(Relaxed));
        self.sending.push(Box::new((Request::default(), held)));
        let (request, held) = &**self.sending.last().expect("it was just added");
        let envelope = Envelope {
            channel: Channel::FAREWELL,
            tag,
            data: self.passed,
        };
        // SAFETY: the request is fresh, and its box is kept until it has an outcome.
        unsafe { transport.send(to, envelope, bytemuck::bytes_of(held), request) };
    }

    fn read(&mut self, transport: &Transport) {
        let any = Selector {
            channel: Channel::FAREWELL,
            source: None,
            tag: 0,
            ignore: !0,
        };
        while let Some(Header {
            source, envelope, ..
        }) = transport.probe(any)
        {
            // A PE may be in the next finalisation before this one has come out of its own.
            if envelope.tag == FAREWELL && envelope.data > self.passed {
                return;
            }
            let (request, mut held) = (Request::default(), [0; SLOTS]);
            let selector = Selector {
                source: Some(source),
                ..any
            };
            // SAFETY: the request is fresh, and it and the buffer outlive the wait.
            unsafe { transport.receive(selector, bytemuck::bytes_of_mut(&mut held), &request) };
            let wait = Wait::new(On::Network, &String::new);
            watchdog::aside(|| super::until(wait, || request.outcome().is_some()));
            if envelope.tag == SUBSCRIPTION {
                self.subscribers.push(source);
            } else if envelope.data == self.passed {
                self.farewells.insert(source, held);
            }
        }
    }
}
