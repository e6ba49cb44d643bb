//! A team's non-blocking collectives, numbered from 1 in the order in which they were started.
//!
//! Only the oldest runs. That costs no generality: a collective ends on no member before all have
//! entered it, and by then all have started the earlier ones too.

use super::call::{self, Call};
use super::serving::while_serving;
use crate::job::NoUnwind;
use crate::lock::{Guard, Lock};
use crate::transport::schedule::{self, Advance, Schedule};
use crate::transport::wait::On;
use crate::transport::wait::steps::{self, Stall};
use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const NO_COLLECTIVES: &str = "an operator must not run collectives";

pub(super) type Steps<'a> = Pin<Box<dyn Future<Output = ()> + 'a>>;

pub(super) struct Task {
    pub call: Call,
    pub schedule: Steps<'static>,
}

// SAFETY: it is a condition of `Team::start`, which makes every task.
unsafe impl Send for Task {}

pub(super) struct Tasks {
    /// Those that have not ended, oldest first.
    waiting: VecDeque<Task>,
    /// Where the oldest stands. The steps are those of all so far.
    stall: Stall,
    /// Whether the transport has the queue on its list of schedules.
    is_listed: bool,
    /// The last split-phase barrier, and its number.
    pub arrival: Option<(Call, u64)>,
}

pub(super) struct Queue {
    started: AtomicU64,
    ended: AtomicU64,
    /// The last that the program knows to have ended. Later ones are *open*.
    seen: AtomicU64,
    tasks: Lock<Tasks>,
}

impl Default for Queue {
    fn default() -> Self {
        let tasks = Tasks {
            waiting: VecDeque::new(),
            stall: Stall {
                on: On::Network,
                steps: 0,
            },
            is_listed: false,
            arrival: None,
        };
        Self {
            started: 0.into(),
            ended: 0.into(),
            seen: 0.into(),
            tasks: Lock::new(tasks),
        }
    }
}

impl Queue {
    #[inline]
    pub fn started(&self) -> u64 {
        self.started.load(Relaxed)
    }

    #[inline]
    pub fn is_open(&self, number: u64) -> bool {
        // Pairs with Release in `close`.
        number > self.seen.load(Acquire)
    }

    #[inline(always)]
    pub fn has_open(&self) -> bool {
        self.is_open(self.started())
    }

    /// If that collective has ended, it says so, and counts it and the earlier ones as seen.
    #[inline]
    pub fn close(&self, number: u64) -> bool {
        // Pairs with Release in `run`.
        let has_ended = self.ended.load(Acquire) >= number;
        if has_ended {
            self.seen.fetch_max(number, Release);
        }
        has_ended
    }

    pub fn lock(&self) -> Guard<'_, Tasks> {
        self.tasks.lock()
    }

    /// Adds a task, and takes the steps that are due. It returns how many tasks are left.
    pub fn push(self: &Arc<Self>, tasks: &mut Tasks, task: Task) -> usize {
        self.started.store(self.started() + 1, Relaxed);
        tasks.waiting.push_back(task);
        self.run(tasks);
        if !tasks.waiting.is_empty() && !std::mem::replace(&mut tasks.is_listed, true) {
            schedule::list(self.clone());
        }
        tasks.waiting.len()
    }

    /// Takes the steps that are due. Unless that collective can then be [closed](Self::close), it says
    /// where the queue stands.
    pub fn advance_to(&self, number: u64) -> Option<Stall> {
        /// Another thread is taking steps, so the wait depends on no other PE's program.
        const BUSY: Stall = Stall {
            on: On::Network,
            steps: u64::MAX,
        };
        let stall = self.tasks.try_lock_politely().map_or(BUSY, |mut tasks| {
            self.run(&mut tasks);
            tasks.stall
        });
        (!self.close(number)).then_some(stall)
    }

    fn run(&self, tasks: &mut Tasks) {
        let before = steps::last().steps;
        while let Some(Task { call, schedule }) = tasks.waiting.front_mut() {
            let mut advance = || NoUnwind(call.name()).run(|| steps::advance(schedule.as_mut()));
            let has_ended = match call::has_closure(call.signature(0)[0]) {
                true => while_serving(Some((*call, NO_COLLECTIVES)), advance),
                false => advance(),
            };
            if !has_ended {
                break;
            }
            // What it has borrowed is free before anybody learns of its end.
            tasks.waiting.pop_front();
            self.ended.store(self.ended.load(Relaxed) + 1, Release);
        }
        let Stall { on, steps } = steps::last();
        let steps = tasks.stall.steps + (steps - before);
        tasks.stall = Stall { on, steps };
    }
}

impl Schedule for Queue {
    fn advance(&self) -> Advance {
        let Some(mut tasks) = self.tasks.try_lock_politely() else {
            return Advance::Stalled;
        };
        if tasks.waiting.is_empty() && std::mem::take(&mut tasks.is_listed) {
            return Advance::Ended;
        }
        let before = tasks.stall.steps;
        self.run(&mut tasks);
        match tasks.stall.steps == before {
            true => Advance::Stalled,
            false => Advance::Moved,
        }
    }
}
