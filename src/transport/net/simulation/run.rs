//! Interleaves a job's threads, its progress engines and its fabric at random.

use super::job::{COUNTER, Job, PEER_TIMEOUT};
use super::messages::Messages;
use super::thread::Thread;
use crate::job::Pe;
use crate::transport::fabric::simulator::Loss;
use crate::transport::net::protocol::Protocol;
use std::time::Duration;

/// A run that takes more steps than this is in a livelock.
const MOST_STEPS: usize = 1_000_000;

struct Run {
    threads: Vec<Thread>,
    messages: Messages,
    lost: Option<Pe>,
    /// The one PE whose CPU runs, if the others are stopped.
    alone: Option<Pe>,
    /// How often a thread has got somewhere.
    advances: u64,
    job: Job,
}

impl Run {
    fn new(seed: u64, hardware_rma: bool) -> Self {
        let mut job = Job::new(seed, hardware_rma);
        let n_pes = job.protocols.len();
        let (count, operations) = (n_pes + job.rng.usize(..=n_pes.min(3)), (48 / n_pes).max(4));
        let threads = (0..count)
            .map(|thread| Thread::new(&mut job, Pe((thread % n_pes) as u32), operations))
            .collect();
        Self {
            threads,
            messages: Messages::default(),
            lost: None,
            alone: None,
            advances: 0,
            job,
        }
    }

    fn activity(&self) -> u64 {
        self.advances + self.job.simulator.borrow().activity
    }

    fn step_thread(&mut self, index: usize) {
        let thread = &mut self.threads[index];
        if self.lost != Some(thread.pe) {
            self.advances += u64::from(thread.step(&mut self.job, &mut self.messages));
            self.messages.follow_up(&mut self.job, thread.pe);
        }
    }

    fn poll(&mut self, pe: Pe, flushes: bool) {
        if self.lost == Some(pe) || self.alone.is_some_and(|alone| alone != pe) {
            return;
        }
        let protocol = &mut self.job.protocols[pe.index()];
        if flushes {
            protocol.flush();
        }
        if protocol.poll() {
            // A window of commands, the replies to another, and a few probes and acknowledgements.
            let (held, window) = (protocol.most_frames_held(), protocol.config().window);
            assert!(
                held <= 3 * window + 4,
                "{pe} holds {held} frames for one PE, with a window of {window}"
            );
            self.job.check_memory_of(pe);
        }
        self.messages.follow_up(&mut self.job, pe);
    }

    fn random_step(&mut self) {
        match self.job.rng.u8(..8) {
            0 | 1 => {
                let thread = self.job.rng.usize(..self.threads.len());
                self.step_thread(thread);
            }
            2..5 => {
                let (pe, flushes) = (self.job.random_pe(), self.job.rng.bool());
                self.poll(pe, flushes);
            }
            _ => {
                let concerned = self.job.simulator.borrow_mut().step();
                concerned
                    .into_iter()
                    .for_each(|pe| self.job.check_memory_of(pe));
            }
        }
    }

    /// Lets everything happen that can, once, and says whether anything did.
    fn calm_round(&mut self) -> bool {
        let before = self.activity();
        self.job.simulator.borrow_mut().is_calm = true;
        for pe in (0..self.job.protocols.len() as u32).map(Pe) {
            self.poll(pe, true);
        }
        self.job.simulator.borrow_mut().sweep();
        (0..self.threads.len()).for_each(|thread| self.step_thread(thread));
        self.job.simulator.borrow_mut().is_calm = false;
        self.activity() != before
    }

    /// Takes random steps until `is_over`, and says whether that came before a deadlock.
    fn until(&mut self, mut is_over: impl FnMut(&mut Self) -> bool) -> bool {
        const STEPS: usize = 32;
        for _ in 0..MOST_STEPS / STEPS {
            if is_over(self) {
                return true;
            }
            let before = self.activity();
            (0..STEPS).for_each(|_| self.random_step());
            if self.activity() == before && !self.calm_round() {
                return is_over(self);
            }
        }
        panic!("the job is in a livelock");
    }

    fn pass_time(&mut self, elapsed: Duration) {
        for pe in (0..self.job.protocols.len() as u32)
            .map(Pe)
            .filter(|&pe| self.lost != Some(pe))
        {
            self.job.protocols[pe.index()].pass_time(elapsed);
            self.messages.follow_up(&mut self.job, pe);
        }
    }
}

pub(super) fn healthy(seed: u64) {
    to_the_end(&mut Run::new(seed, false));
}

fn to_the_end(run: &mut Run) {
    // A ping prompts an acknowledgement, and could hide that one is missing. So only some jobs age.
    let mut pings = if run.job.rng.bool() { 3 } else { 0 };
    let has_ended = run.until(|run| {
        if pings > 0 && run.job.rng.u8(..8) == 0 {
            (pings, run.job.now) = (pings - 1, run.job.now + PEER_TIMEOUT / 4);
            run.pass_time(PEER_TIMEOUT / 4);
        }
        run.threads.iter().all(Thread::has_ended) && run.messages.have_all_arrived()
    });
    assert!(has_ended, "the job is in a deadlock");

    let is_drained = |run: &mut Run| run.job.protocols.iter_mut().all(Protocol::drain);
    assert!(run.until(is_drained), "the job cannot finalise");
    assert_eq!(run.messages.reported, []);
    let Job {
        areas,
        counters,
        segments,
        ..
    } = &mut run.job;
    areas
        .iter_mut()
        .flatten()
        .for_each(|area| area.check_all_arrived());
    for ((added, fetched), segment) in counters.iter_mut().zip(segments) {
        assert_eq!(
            segment.load::<u64>(COUNTER.0),
            *added,
            "an addition is lost or repeated"
        );
        fetched.sort_unstable();
        fetched.push(*added);
        assert!(
            fetched.is_sorted_by(|a, b| a < b),
            "fetching additions gave {fetched:?}"
        );
    }
}

pub(super) fn with_loss(seed: u64) {
    let mut run = Run::new(seed, false);
    (0..run.job.rng.usize(..600)).for_each(|_| run.random_step());
    let (lost, loss) = (
        run.job.random_pe(),
        [Loss::Fail, Loss::Hang, Loss::Refuse][run.job.rng.usize(..3)],
    );
    run.job.simulator.borrow_mut().lose(lost, loss);
    run.lost = Some(lost);
    // A ping may be a quarter of the timeout away, and the silence after it must exceed the whole.
    for _ in 0..6 {
        if run.until(|run| !run.messages.reported.is_empty()) {
            break;
        }
        run.pass_time(PEER_TIMEOUT / 4);
    }
    // Operations that hang keep their slots, so other PEs may seem silent at the same moment.
    let reported = &run.messages.reported;
    assert!(
        reported.iter().any(|&(pe, _)| pe == lost),
        "{lost} is lost, but {reported:?} are reported"
    );
    assert!(
        reported.iter().all(|&(pe, is_lost)| pe == lost || !is_lost),
        "{reported:?}"
    );
}

/// After any program, all but one PE stop, and that one goes on with lone puts and gets.
pub(super) fn with_stopped_targets(seed: u64) {
    let mut run = Run::new(seed, true);
    to_the_end(&mut run);
    run.alone = Some(run.threads[0].pe);
    run.threads[0].keep_to_lone_operations(40);
    assert!(
        run.until(|run| run.threads[0].has_ended()),
        "an operation needs its target's CPU"
    );
}
