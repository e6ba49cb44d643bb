//! The sends and receives that a scope answers for.
//!
//! The scope, not the handle that the program gets, keeps each request in place and waits for it,
//! so a handle may be dropped or forgotten.

use super::operation::{Goal, Operation};
use crate::job::NoUnwind;
use crate::sym::Requests;
use crate::transport::tagged::{Outcome, Parts, Request};
use crate::transport::wait::{self, On, Wait};
use crate::{Team, transport};
use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};

/// With this many sends unreceived, a scope's next one waits. Each costs the receiver an envelope.
const MOST_SENDS: usize = 16 << 10;

/// Sends of scopes that have unwound, whose requests the transport has yet to end.
static ORPHANS: Mutex<Vec<Arc<ScopedRequest>>> = Mutex::new(Vec::new());

/// A non-blocking send or receive, with all that must stay in place until it ends.
pub(super) struct ScopedRequest {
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
    Many(Arc<Parts>),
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

    /// Whether the end of the scope would have to wait for it.
    fn is_busy(&self) -> bool {
        match &self.extra {
            Extra::Many(parts) => parts
                .lock()
                .unwrap()
                .iter()
                .any(|part| part.outcome().is_none()),
            _ => self.request.outcome().is_none(),
        }
    }

    /// Returns once the transport is done with the entry and its buffer.
    fn end(&self) -> Outcome {
        if let Extra::Many(_) = self.extra {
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

/// Entries, oldest first. Spent ones are cleared out, so a scope can live for any length of time.
#[derive(Default)]
struct List {
    entries: VecDeque<Arc<ScopedRequest>>,
    /// How many were left by the last sweep.
    kept: usize,
}

impl List {
    fn push(&mut self, entry: Arc<ScopedRequest>) {
        self.trim();
        if self.entries.len() > 2 * self.kept + 16 {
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
        self.kept = self.entries.len();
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
        [&self.sends, &self.receives].map(|list| std::mem::take(&mut locked(list).entries))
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
            if sends.entries.len() > MOST_SENDS {
                sends.sweep();
            }
            sends.entries.len() <= MOST_SENDS
        });
    }
}

impl Requests for Pending {
    fn is_done(&self) -> bool {
        [&self.sends, &self.receives].into_iter().all(|list| {
            let mut list = locked(list);
            list.trim();
            !list.entries.iter().any(|entry| entry.is_busy())
        })
    }

    fn complete(&self) {
        let unseen = NoUnwind("the end of a scope").run(|| {
            let [sends, receives] = self.take();
            let mut unseen = None;
            for entry in receives.iter().chain(&sends) {
                let status = entry.operation.status(&entry.team, entry.end());
                let is_news = !entry.seen.load(Relaxed) && !matches!(entry.extra, Extra::Many(_));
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
            let mut orphans = ORPHANS.lock().unwrap();
            orphans.extend(free);
            orphans.retain(|entry| entry.is_busy());
        });
    }
}
