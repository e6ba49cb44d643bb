//! Starts a collective's schedule in the background, and waits for it.

use super::call::{Call, CallKind};
use super::members::Team;
use super::queue::{Steps, Task, Tasks};
use super::round::Collective;
use super::serving;
use crate::trace;
use crate::transport::wait::{self, steps};
use crate::transport::{self, Activity};
use std::fmt;

/// The most non-blocking collectives that may be open on one team.
const MOST_OPEN: u64 = 1 << 16;

/// Names a non-blocking collective.
#[derive(Clone)]
pub(crate) struct Ticket {
    team: Team,
    number: u64,
    call: Call,
}

impl Team {
    /// Starts a collective that advances in every wait and test, and on the progress thread. Check
    /// arguments before it. `schedule` calls only the `async` methods of its argument.
    ///
    /// # Safety
    /// What `schedule` borrows stays valid until the ticket is no longer [open](Ticket::is_open). What
    /// it holds may be used and dropped on any thread.
    ///
    /// # Panics
    /// If too many are open.
    #[inline]
    #[track_caller]
    pub(crate) unsafe fn start(
        &self,
        call: Call,
        schedule: impl AsyncFnOnce(&mut Collective),
    ) -> Ticket {
        let team = self.clone();
        let schedule: Steps<'_> = Box::pin(async move {
            let mut state = team.take_turn(call);
            let mut collective = Collective {
                team: &team,
                call,
                state: &mut state,
                blocks: false,
            };
            schedule(&mut collective).await;
        });
        // SAFETY: only the lifetime changes, and the task is dropped before its ticket closes.
        let schedule = unsafe { std::mem::transmute::<Steps<'_>, Steps<'static>>(schedule) };
        self.enqueue(Task { call, schedule })
    }

    #[track_caller]
    fn enqueue(&self, task: Task) -> Ticket {
        let (transport, queue, call) = (transport::get(), &self.0.queue, task.call);
        let _span = trace::begin(|| self.event(&call));
        transport.assert_open();
        self.check_thread(call);
        assert!(
            !queue.is_open((queue.started() + 1).saturating_sub(MOST_OPEN)),
            "{call} cannot start: {MOST_OPEN} non-blocking collectives are open on {self}, which \
             is the limit; wait for an earlier one first"
        );
        let mut tasks = queue.lock();
        self.check_arrival(&tasks, call);
        let number = queue.started() + 1;
        if call.kind == CallKind::Arrive {
            tasks.arrival = Some((call, number));
        }
        let left = queue.push(&mut tasks, task);
        drop(tasks);
        if left > usize::from(self.is_one_post(&call)) {
            transport.leave_schedules_to_thread();
        }
        let team = self.clone();
        Ticket { team, number, call }
    }

    /// Ends the open ones, ahead of a blocking `call`.
    #[inline(never)]
    pub(super) fn close_open(&self, call: Call) {
        self.check_thread(call);
        self.check_arrival(&self.0.queue.lock(), call);
        self.wait_for(self.0.queue.started(), &call);
    }

    /// Ends the job if this thread is inside an operator or a handler, or inside a collective of the team.
    fn check_thread(&self, call: Call) {
        if !self.0.queue.has_open() && self.0.rounds.is_held_by_this_thread() {
            self.reentered(call);
        }
        serving::check(&call, || self.n_pes());
    }

    fn check_arrival(&self, tasks: &Tasks, call: Call) {
        if let Some((arrival, number)) = &tasks.arrival
            && self.0.queue.is_open(*number)
        {
            self.refuse_inside(call, arrival.signature(0)[0], &arrival.origin.words());
        }
    }

    fn wait_for(&self, number: u64, call: &Call) {
        if !self.0.queue.close(number) {
            let _span = trace::begin(|| self.event(call).continued());
            transport::get().note(Activity::Polled);
            steps::drive(&|| self.awaiting(call), &mut || {
                self.0.queue.advance_to(number)
            });
        }
    }
}

impl Ticket {
    /// Whether the program has yet to learn that it has ended.
    pub fn is_open(&self) -> bool {
        self.team.0.queue.is_open(self.number)
    }

    /// Whether it is an earlier one of the same team.
    pub fn precedes(&self, other: &Self) -> bool {
        self.team == other.team && self.number < other.number
    }

    /// Whether it has ended, without making progress.
    pub fn is_done(&self) -> bool {
        self.team.0.queue.close(self.number)
    }

    pub fn test(&self) -> bool {
        wait::test(|| self.is_done())
    }

    pub fn wait(&self) {
        if self.is_open() {
            serving::check(&self.call, || self.team.n_pes());
            self.team.wait_for(self.number, &self.call);
        }
    }
}

impl fmt::Display for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {}", self.call, self.team)
    }
}
