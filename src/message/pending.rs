//! The sends and receives that a scope answers for.
//!
//! The scope, not the handle that the program gets, keeps each request in place and waits for it,
//! so a handle may be dropped or forgotten.

use super::operation::{Goal, Operation};
use crate::job::NoUnwind;
use crate::sym::Requests;
use crate::transport::tagged::{MOST_SENDS, Outcome, Parts, Request};
use crate::transport::wait::{self, On, Wait};
use crate::{Team, transport};
use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard};

/// Sends of scopes that have unwound, whose requests the transport has yet to end.
static ORPHANS: Mutex<List> = Mutex::new(List::new());

/// A non-blocking send or receive, with all that must stay in place until it ends.
pub(super) struct ScopedRequest {
    /// It comes first, so that it is dropped before the buffers in `extra`.
    pub request: Request,
    pub operation: Operation,
    pub team: Team,
    pub extra: Extra,
    /// The program has been told how it ended.
    pub seen: AtomicBool,
}

pub(super) enum Extra {
    None,
    /// The packed bytes of a gather list.
    Gathered(Vec<u8>),
    /// A scatter list, until it has been filled.
    Scattered(Mutex<Option<Scatter>>),
    /// The messages that a buffer has taken, and how many at their front are known to be whole.
    /// The count changes only under the list's lock.
    Many(Arc<Parts>, AtomicUsize),
}

/// A buffer that takes a message, and the places that its bytes are meant for.
pub(super) struct Scatter {
    pub packed: Vec<u8>,
    pub places: Vec<*mut [u8]>,
}

// SAFETY: the places are exclusive borrows of plain bytes, which the scope holds.
unsafe impl Send for Scatter {}

impl ScopedRequest {
    pub fn new(team: &Team, operation: Operation, extra: Extra) -> Arc<Self> {
        Arc::new(Self {
            request: Request::default(),
            operation,
            team: team.clone(),
            extra,
            seen: AtomicBool::new(false),
        })
    }

    /// Waits for the request, and puts a scatter list's bytes in their places.
    pub fn wait(&self) -> Outcome {
        let outcome = self.operation.wait(&self.team, &self.request);
        if let (Extra::Scattered(list), Outcome::Received(header)) = (&self.extra, outcome)
            && let Some(list) = list.lock().unwrap().take()
        {
            let mut rest = &list.packed[..header.len];
            for &place in &list.places {
                let (bytes, after) = rest.split_at(rest.len().min(place.len()));
                // SAFETY: the place is lent to the scope, which has not ended, and is filled once.
                unsafe { place.cast::<u8>().copy_from(bytes.as_ptr(), bytes.len()) };
                rest = after;
            }
        }
        outcome
    }

    /// Ends a receive, unless a message has matched it.
    pub fn cancel(&self) {
        if let (Goal::Receive { from, .. }, None) = (self.operation.goal, self.request.outcome()) {
            transport::get().cancel(from.channel, &self.request);
        }
    }

    /// Takes the oldest message, which is whole, off the list of a buffer for many.
    pub fn pop_part(&self) {
        if let Extra::Many(parts, whole) = &self.extra {
            let mut parts = parts.lock().unwrap();
            parts.pop_front();
            whole.store(whole.load(Relaxed).saturating_sub(1), Relaxed);
        }
    }

    /// Whether the end of the scope would have to wait for it.
    fn is_busy(&self) -> bool {
        match &self.extra {
            Extra::Many(parts, whole) => {
                let (parts, known) = (parts.lock().unwrap(), whole.load(Relaxed));
                let more = parts
                    .range(known..)
                    .take_while(|part| part.outcome().is_some());
                let count = known + more.count();
                whole.store(count, Relaxed);
                count < parts.len()
            }
            _ => self.request.outcome().is_none(),
        }
    }

    /// Returns once the transport is done with the entry and its buffer.
    fn end(&self) -> Outcome {
        if let Extra::Many(..) = self.extra {
            self.cancel();
            let describe = || self.operation.describe(&self.team);
            wait::until(Wait::new(On::Network, &describe), || !self.is_busy());
        }
        self.wait()
    }

    /// Whether the end of the scope would have nothing to do for it.
    fn is_spent(&self) -> bool {
        match (&self.extra, self.request.outcome()) {
            (_, None) => false,
            (Extra::None, Some(Outcome::Received(_))) | (_, Some(Outcome::Sent)) => true,
            _ => self.seen.load(Relaxed) && !self.is_busy(),
        }
    }
}

/// A scope's requests. Spent ones are cleared out, so a scope can live for any length of time.
#[derive(Default)]
struct List {
    /// Oldest first.
    entries: VecDeque<Arc<ScopedRequest>>,
    /// Older requests that have ended but are not spent, set aside so that no test scans them again.
    ended: Vec<Arc<ScopedRequest>>,
    /// Older buffers for many messages that may take more, oldest first.
    open: Vec<Arc<ScopedRequest>>,
    /// How many were left by the last sweep.
    kept: usize,
}

impl List {
    const fn new() -> Self {
        Self {
            entries: VecDeque::new(),
            ended: Vec::new(),
            open: Vec::new(),
            kept: 0,
        }
    }

    fn len(&self) -> usize {
        self.entries.len() + self.ended.len() + self.open.len()
    }

    fn push(&mut self, entry: Arc<ScopedRequest>) {
        self.trim();
        if self.len() > 2 * self.kept + 16 {
            self.sweep();
        }
        self.entries.push_back(entry);
    }

    fn trim(&mut self) {
        while self
            .entries
            .pop_front_if(|entry| entry.is_spent())
            .is_some()
        {}
    }

    fn sweep(&mut self) {
        self.entries.retain(|entry| !entry.is_spent());
        self.ended.retain(|entry| !entry.is_spent());
        self.open.retain(|entry| !entry.is_spent());
        self.kept = self.len();
    }

    /// Whether none is busy.
    fn is_done(&mut self) -> bool {
        // In this order, since the last part is listed before the request ends.
        let has_ended =
            |entry: &ScopedRequest| entry.request.outcome().is_some() && !entry.is_busy();
        while let Some(entry) = self.entries.pop_front_if(|entry| !entry.is_busy()) {
            if !has_ended(&entry) {
                self.open.push(entry);
            } else if !entry.is_spent() {
                self.ended.push(entry);
            }
        }
        (self.ended).extend(self.open.extract_if(.., |entry| has_ended(entry)));
        self.entries.is_empty() && !self.open.iter().any(|entry| entry.is_busy())
    }

    /// Empties the list. Those that have not ended come oldest first.
    fn take(&mut self) -> VecDeque<Arc<ScopedRequest>> {
        let mut all = std::mem::take(&mut self.entries);
        let older = self.ended.drain(..).chain(self.open.drain(..));
        older.rev().for_each(|entry| all.push_front(entry));
        all
    }
}

#[derive(Default)]
pub(super) struct Pending {
    sends: Mutex<List>,
    receives: Mutex<List>,
}

/// Never panics, which would leave buffers with the transport after their borrows end.
fn locked(list: &Mutex<List>) -> MutexGuard<'_, List> {
    list.lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}

impl Pending {
    fn take(&self) -> [VecDeque<Arc<ScopedRequest>>; 2] {
        [&self.sends, &self.receives].map(|list| locked(list).take())
    }

    pub(super) fn add_receive(&self, entry: Arc<ScopedRequest>) {
        locked(&self.receives).push(entry);
    }

    /// Also waits while there are too many.
    pub(super) fn add_send(&self, entry: Arc<ScopedRequest>) {
        let mut sends = locked(&self.sends);
        sends.push(entry);
        if sends.entries.len() <= MOST_SENDS {
            return;
        }
        let oldest = sends.entries[0].clone();
        drop(sends);
        let describe = || {
            let oldest = oldest.operation.describe(&oldest.team);
            format!("room among the {MOST_SENDS} unreceived sends of a scope, first for {oldest}")
        };
        wait::until(Wait::new(On::Anyone, &describe), || {
            let mut sends = locked(&self.sends);
            sends.trim();
            sends.entries.pop_back_if(|entry| entry.is_spent());
            if sends.entries.len() > MOST_SENDS {
                sends.sweep();
            }
            sends.entries.len() <= MOST_SENDS
        });
    }
}

impl Requests for Pending {
    fn is_done(&self) -> bool {
        locked(&self.sends).is_done() && locked(&self.receives).is_done()
    }

    fn complete(&self) {
        let unseen = NoUnwind("the end of a scope").run(|| {
            let [sends, receives] = self.take();
            let mut unseen = None;
            for entry in receives.iter().chain(&sends) {
                let status = entry.operation.status(&entry.team, entry.end());
                let is_news = !entry.seen.load(Relaxed) && !matches!(entry.extra, Extra::Many(..));
                if let (true, Some(Err(error))) = (is_news, status) {
                    unseen.get_or_insert((entry.operation.caller, error));
                }
            }
            unseen
        });
        if let Some((caller, error)) = unseen {
            panic!("the receive at {caller} failed, and nothing waited for its result: {error}");
        }
    }

    fn abandon(&self) {
        let [sends, receives] = self.take();
        if sends.is_empty() && receives.is_empty() {
            return;
        }
        NoUnwind("the end of a scope").run(|| {
            receives.iter().for_each(|entry| entry.cancel());
            let (free, busy): (Vec<_>, _) = sends
                .into_iter()
                .partition(|entry| transport::get().detach(&entry.request));
            receives
                .iter()
                .chain(&busy)
                .for_each(|entry| _ = entry.end());
            let mut orphans = locked(&ORPHANS);
            free.into_iter().for_each(|entry| orphans.push(entry));
            orphans.trim();
        });
    }
}
