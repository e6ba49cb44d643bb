//! One member's side of a service, in bytes: the batches that it fills, and its share in the end.
//!
//! Requests for a member gather in a *lane*, and leave as one message to its [server]: when the batch
//! is full, when a request needs a reply, or on the server's next tick.
//!
//! **Order.** A batch is sent under its lane's lock, and a server takes a sender's messages in order.
//!
//! **Bounded memory.** A caller waits while this member has a backlog of messages that have not left.
//! Handlers never wait, so a member whose backlog they make long [holds back](Throttle) all callers.
//!
//! **The end.** A batch counts as sent from its first byte, and as handled once its handler has
//! returned. A member whose port is closed adds those counts to the [detector](TerminationDetector).

use crate::irregular::{Progress, TerminationDetector, Throttle, Totals};
use crate::job::NoUnwind;
use crate::lock::{Guard, Lock};
use crate::team::{Team, is_in_handler};
use crate::trace::{self, Event};
use crate::transport::server::{self, Sending, Status};
use crate::transport::wait::{self, On, Wait};
use crate::{Result, transport};
use std::collections::{BTreeSet, VecDeque};
use std::mem::take;
use std::sync::Arc;

/// The bytes of all lanes together, and the bounds on one's.
const ALL_BATCHES: usize = 4 << 20;
const SMALLEST_BATCH: usize = 4 << 10;
const LARGEST_BATCH: usize = 64_000;
/// A batch with less room than this is full.
const SLACK: usize = 256;
/// A backlog above this holds back this member's callers.
const BACKLOG: usize = 4 * LARGEST_BATCH;
/// What a message in the backlog takes beside its bytes.
const OVERHEAD: usize = 256;

/// Who makes a request.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::value) enum Sender {
    Caller,
    /// The service's own handler, which may go on after the port has closed.
    Handler,
}

pub(in crate::value) struct Port {
    pub team: Team,
    /// The same on every member, and different for each service that a PE has.
    pub tag: usize,
    /// By member. Their locks are taken before the one below.
    lanes: Box<[Lock<Vec<u8>>]>,
    batch_len: usize,
    books: Lock<Books>,
    throttle: Throttle,
    /// With whether it has found that no request is left anywhere.
    termination: Lock<(TerminationDetector, bool)>,
}

#[derive(Default)]
struct Books {
    /// The members for which a batch waits in its lane.
    begun: BTreeSet<usize>,
    /// Whether a handler has begun a batch since they were last sent.
    has_forwarded: bool,
    /// Oldest first.
    unsent: VecDeque<Arc<Sending>>,
    backlog: usize,
    totals: Totals,
    is_closed: bool,
}

impl Books {
    fn backlog(&mut self) -> usize {
        while let Some(left) = self.unsent.pop_front_if(|sending| sending.has_left()) {
            self.backlog -= left.len() + OVERHEAD;
        }
        self.backlog
    }
}

impl Port {
    /// Collective.
    #[track_caller]
    pub(super) fn new(team: &Team) -> Result<Self> {
        let termination = TerminationDetector::new(team)?;
        Ok(Self {
            team: team.clone(),
            tag: termination.name(),
            lanes: (0..team.n_pes()).map(|_| Lock::default()).collect(),
            batch_len: (ALL_BATCHES / team.n_pes()).clamp(SMALLEST_BATCH, LARGEST_BATCH),
            books: Lock::default(),
            throttle: Throttle::new(team)?,
            termination: Lock::new((termination, false)),
        })
    }

    /// Lets `append` add to the batch for `pe` within its capacity, if one has been begun.
    #[inline(always)]
    pub fn try_post(&self, pe: usize, append: impl FnOnce(&mut Vec<u8>) -> bool) -> bool {
        self.lanes.get(pe).is_some_and(|lane| {
            let mut batch = lane.lock();
            !batch.is_empty() && append(&mut batch)
        })
    }

    /// Has `append` add a request to the batch for `pe`. One with a `ticket` leaves at once.
    ///
    /// # Panics
    /// If there is no such member, or the port is closed to this sender.
    #[track_caller]
    pub fn submit(
        &self,
        pe: usize,
        sender: Sender,
        ticket: Option<u64>,
        append: impl FnOnce(&mut Vec<u8>),
    ) {
        let name = if ticket.is_some() {
            "call"
        } else {
            "a batch of posts"
        };
        let event = Event::transfer(name, Some(self.team.peer(pe).pe()), 0);
        let _span = trace::begin(|| event);
        transport::get().assert_open();
        let is_in_handler = is_in_handler();
        if !is_in_handler {
            self.wait_for_room();
        }
        let mut batch = self.lanes[pe].lock();
        if batch.len() + SLACK > self.batch_len {
            self.send(pe, &mut batch, 0);
        }
        if batch.is_empty() {
            let mut books = self.books.lock();
            if books.is_closed && sender == Sender::Caller {
                drop((books, batch));
                panic!("the service has finished, so it cannot be called any more");
            }
            books.totals.sent += 1;
            if ticket.is_none() {
                books.begun.insert(pe);
                books.has_forwarded |= is_in_handler;
                drop(books);
                batch.reserve_exact(self.batch_len);
                server::expect_work();
            }
        }
        NoUnwind("a value's `Serialize`").run(|| append(&mut batch));
        if ticket.is_some() || batch.len() >= self.batch_len {
            self.send(pe, &mut batch, ticket.unwrap_or(0));
        }
    }

    fn send(&self, pe: usize, batch: &mut Vec<u8>, ticket: u64) {
        let sending = server::send(self.team.peer(pe).pe(), self.tag as u64, ticket, batch);
        let mut books = self.books.lock();
        books.begun.remove(&pe);
        if let Some(sending) = sending {
            books.backlog += sending.len() + OVERHEAD;
            books.unsent.push_back(sending);
        }
    }

    fn wait_for_room(&self) {
        let describe = || format!("the members of {} to handle a service's calls", self.team);
        wait::until(Wait::new(On::Network, &describe), || {
            self.books.lock().backlog() <= BACKLOG && !self.throttle.holds_producers()
        });
    }

    /// Sends every batch that has been begun.
    pub fn flush(&self) {
        self.send_begun(|lane| Some(lane.lock()));
        transport::flush();
    }

    /// Leaves out the lanes for which `lock` gives nothing.
    fn send_begun(&self, lock: impl Fn(&Lock<Vec<u8>>) -> Option<Guard<'_, Vec<u8>>>) {
        let begun = Vec::from_iter(self.books.lock().begun.iter().copied());
        for pe in begun {
            if let Some(mut batch) = lock(&self.lanes[pe]).filter(|batch| !batch.is_empty()) {
                self.send(pe, &mut batch, 0);
            }
        }
    }

    /// Counts a batch whose handler has returned.
    pub(super) fn count_handled(&self) {
        let mut books = self.books.lock();
        books.totals.handled += 1;
        let backlog = books.backlog();
        drop(books);
        self.follow(backlog);
    }

    /// For the server's thread alone.
    fn follow(&self, backlog: usize) -> bool {
        (self.throttle).follow(backlog, 4 * BACKLOG + self.lanes.len() * self.batch_len)
    }

    /// Sends what handlers have posted. The server has nothing else to do.
    pub(super) fn forward(&self) {
        if take(&mut self.books.lock().has_forwarded) {
            self.send_begun(|lane| lane.try_lock());
        }
    }

    /// Does what the server's tick is for.
    pub(super) fn tick(&self) -> Status {
        self.send_begun(|lane| lane.try_lock());
        let mut books = self.books.lock();
        let (backlog, has_begun) = (books.backlog(), !books.begun.is_empty());
        drop(books);
        let is_busy = self.follow(backlog) || backlog > 0 || has_begun;
        match self.advance() {
            Progress::Ended => Status::Ended,
            Progress::Waiting if !is_busy => Status::Idle,
            _ => Status::Busy,
        }
    }

    /// From now on, only the service's own handler may begin a batch.
    pub(super) fn close(&self) {
        self.books.lock().is_closed = true;
        server::expect_work();
    }

    /// Ends a service that has never been called.
    pub(super) fn abandon(&self) {
        self.termination.lock().1 = true;
    }

    /// Takes this member's part in finding the end as far as it can go.
    pub(super) fn advance(&self) -> Progress {
        let Some(mut termination) = self.termination.try_lock() else {
            return Progress::Waiting;
        };
        let ((detector, has_ended), books) = (&mut *termination, self.books.lock());
        let totals = books.is_closed.then_some(books.totals);
        drop(books);
        let progress = match totals {
            _ if *has_ended => Progress::Ended,
            Some(totals) => detector.advance(totals),
            None => Progress::Waiting,
        };
        *has_ended = progress == Progress::Ended;
        progress
    }
}
