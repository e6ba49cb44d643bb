//! A thread of a simulated PE, which makes its program up as it goes.

use super::job::{COUNTER, Job};
use super::messages::Messages;
use super::model::{Area, WORDS};
use crate::heap::atomic::{Datatype, Op};
use crate::heap::{Offset, Region};
use crate::job::Pe;
use crate::transport::base::completion::Completion;
use crate::transport::base::context::{Contexts, Ctx};
use crate::transport::base::loan::Loan;
use crate::transport::fabric::endpoint::AtomicKind;
use crate::transport::fabric::simulator::SimulatedEndpoint;
use crate::transport::net::command::Short;
use crate::transport::net::protocol::{FEW, Protocol, Ticket};
use crate::transport::net::ring::Ring;
use crate::transport::net::submission::Submission;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::sync::Arc;

/// Puts and gets of up to this many words go through the ring.
const SHORT: usize = 6;
/// The longest entry of a ring.
const ENTRY: usize = 3 + SHORT;

/// The last kind of operation.
const QUIET_ALL: u8 = 19;

/// What to check or do when a loan has come back.
enum Purpose {
    Put,
    /// It started at this word of an area, when the next put had this number.
    Get {
        area: (usize, usize),
        first: usize,
        next: u64,
    },
    FetchAdd {
        target: Pe,
    },
}

struct Pending {
    purpose: Purpose,
    ctx: Ctx,
    buffer: Region<'static>,
    /// A job that fails or loses a PE ends while this is pending.
    done: Box<ManuallyDrop<Completion>>,
}

enum Blocked {
    No,
    /// Until no loan is out.
    Loans,
    /// With the next number of each of its areas when the quiet began.
    Quiet(Ticket, Contexts, Vec<u64>),
}

pub(super) struct Thread {
    pub pe: Pe,
    ring: Arc<Ring>,
    areas: Vec<(usize, usize)>,
    /// The operations that it has yet to start.
    left: usize,
    /// It repeats its last kind of operation this many more times.
    burst: (u8, usize),
    /// It keeps to what needs nothing of a target's CPU.
    lone: bool,
    pending: Vec<Pending>,
    blocked: Blocked,
}

impl Thread {
    pub fn new(job: &mut Job, pe: Pe, left: usize) -> Self {
        let ring = Arc::new(Ring::new(16 << job.rng.u8(..4)));
        job.protocols[pe.index()].add_ring(ring.clone());
        let areas = (0..job.rng.usize(1..=2))
            .map(|_| job.new_area(pe))
            .collect();
        Self {
            pe,
            ring,
            areas,
            left,
            burst: (0, 0),
            lone: false,
            pending: Vec::new(),
            blocked: Blocked::No,
        }
    }

    pub fn has_ended(&self) -> bool {
        self.left == 0 && self.pending.is_empty() && matches!(self.blocked, Blocked::No)
    }

    /// Starts the next operation unless it has to wait, and says whether it got anywhere.
    pub fn step(&mut self, job: &mut Job, messages: &mut Messages) -> bool {
        let collected = self.collect(job);
        let protocol = &job.protocols[self.pe.index()];
        match &self.blocked {
            Blocked::No if self.left > 0 && protocol.has_room() && self.ring.has_room(ENTRY) => {
                self.start(job, messages);
                return true;
            }
            Blocked::Loans if self.pending.is_empty() => {}
            Blocked::Quiet(ticket, contexts, nexts) if protocol.is_complete(*ticket) => {
                let is_covered = |pending: &Pending| contexts.overlap(pending.ctx.alone());
                assert!(
                    !self.pending.iter().any(is_covered),
                    "quiet has ended before a loan came back"
                );
                for (&(target, index), &next) in self.areas.iter().zip(nexts) {
                    job.areas[target][index].quiet(next, *contexts);
                }
            }
            _ => return collected,
        }
        self.blocked = Blocked::No;
        true
    }

    /// Checks the operations whose loans have come back.
    fn collect(&mut self, job: &mut Job) -> bool {
        let before = self.pending.len();
        for Pending {
            purpose, buffer, ..
        } in self
            .pending
            .extract_if(.., |pending| pending.done.is_done())
        {
            match purpose {
                // The program reuses its buffer.
                Purpose::Put => buffer.copy_from(&vec![0xff_u8; buffer.len()][..]),
                Purpose::Get {
                    area: (target, index),
                    first,
                    next,
                } => {
                    for word in 0..buffer.len() / 8 {
                        job.areas[target][index].check_get(
                            first + word,
                            buffer.load(8 * word),
                            next,
                        );
                    }
                }
                Purpose::FetchAdd { target } => job.counters[target.index()].1.push(buffer.load(0)),
            }
        }
        self.pending.len() < before
    }

    /// From now on it makes only a few puts, gets and fences between two quiets, `left` in all.
    pub fn keep_to_lone_operations(&mut self, left: usize) {
        (self.left, self.lone) = (left, true);
    }

    fn start(&mut self, job: &mut Job, messages: &mut Messages) {
        self.burst = match self.burst {
            _ if self.lone && self.left % FEW == 1 => (QUIET_ALL, 0),
            _ if self.lone => ([0, 0, 6, 14][job.rng.usize(..4)], 0),
            (kind, more @ 1..) => (kind, more - 1),
            _ if job.rng.u8(..12) == 0 => (job.rng.u8(..13), job.rng.usize(4..24)),
            _ => (job.rng.u8(..20), 0),
        };
        self.left -= usize::from(self.burst.1 == 0);
        let area = self.areas[job.rng.usize(..self.areas.len())];
        let (target, ctx) = (Pe(area.0 as u32), Ctx(job.rng.u8(..2)));
        let longest = [1, SHORT, WORDS][job.rng.usize(..3)];
        let len = job.rng.usize(1..=longest);
        // Most operations overlap at the start of the area.
        let first = if job.rng.bool() {
            0
        } else {
            job.rng.usize(..=WORDS - len)
        };
        match self.burst.0 {
            0..6 => self.put(job, area, ctx, first..first + len),
            6..9 => self.get(job, area, ctx, first..first + len),
            9 => {
                let model = &mut job.areas[area.0][area.1];
                let (at, number) = (model.start + 8 * WORDS, model.signal(ctx));
                self.atomic(job, (target, ctx, at), Op::Write, number, None);
            }
            10 | 11 => {
                job.counters[target.index()].0 += 1;
                let old = (self.burst.0 == 11).then(|| {
                    let buffer = job.memory.words(1, !0);
                    self.lend(Purpose::FetchAdd { target }, ctx, buffer, buffer)
                });
                self.atomic(job, (target, ctx, COUNTER), Op::Sum, 1, old);
            }
            12 => messages.send_short(job, self.pe, target),
            13 => messages.send_long(job, self.pe, target),
            14..17 => {
                self.locked(job).fence();
                self.areas
                    .iter()
                    .for_each(|&(target, index)| job.areas[target][index].fence());
            }
            17 => self.blocked = Blocked::Loans,
            kind => {
                let contexts = if kind >= QUIET_ALL {
                    Contexts::ALL
                } else {
                    ctx.alone()
                };
                let nexts = self
                    .areas
                    .iter()
                    .map(|&(target, index)| job.areas[target][index].next())
                    .collect();
                self.blocked = Blocked::Quiet(self.locked(job).ticket(contexts), contexts, nexts);
            }
        }
    }

    /// The protocol, as a thread gets it that takes the engine's lock.
    fn locked<'a>(&self, job: &'a mut Job) -> &'a mut Protocol<SimulatedEndpoint> {
        let protocol = &mut job.protocols[self.pe.index()];
        protocol.drain_rings();
        protocol
    }

    fn submit(&self, pe: Pe, ctx: Ctx, command: &[u64], answer: Option<Loan>) {
        // SAFETY: `step` has checked for room, and the ring is this thread's.
        unsafe {
            Submission {
                pe,
                ctx,
                command,
                answer,
            }
            .write_to(&self.ring)
        };
    }

    fn lend<const W: bool>(
        &mut self,
        purpose: Purpose,
        ctx: Ctx,
        buffer: Region<'static>,
        lent: Region<W>,
    ) -> Loan<W> {
        let done = Box::<ManuallyDrop<Completion>>::default();
        // SAFETY: the job's memory lasts, and the box is kept until it is done or the job has ended.
        let loan = unsafe { Loan::new(lent, Some(&done)) };
        self.pending.push(Pending {
            purpose,
            ctx,
            buffer,
            done,
        });
        loan
    }

    fn put(
        &mut self,
        job: &mut Job,
        (target, index): (usize, usize),
        ctx: Ctx,
        words: Range<usize>,
    ) {
        let area: &mut Area = &mut job.areas[target][index];
        let (pe, at, len) = (area.target, area.start + 8 * words.start, words.len());
        let (number, now) = (area.put(words, ctx), job.now);
        let buffer = job.memory.words(len, number);
        match len {
            1 => self.submit(pe, ctx, &Short::store(at, number), None),
            ..=SHORT => self.submit(pe, ctx, &Short::put(at, buffer.source()), None),
            _ => {
                let bytes = self.lend(Purpose::Put, ctx, buffer, buffer.source());
                self.locked(job).put(pe, ctx, at, bytes, || now);
            }
        }
    }

    fn get(&mut self, job: &mut Job, area: (usize, usize), ctx: Ctx, words: Range<usize>) {
        let (model, first, now) = (&job.areas[area.0][area.1], words.start, job.now);
        let (pe, at, next) = (model.target, model.start + 8 * first, model.next());
        let buffer = job.memory.words(words.len(), !0);
        let room = self.lend(Purpose::Get { area, first, next }, ctx, buffer, buffer);
        match words.len() {
            ..=SHORT => self.submit(pe, ctx, &Short::get(at, buffer.len()), Some(room)),
            _ => self.locked(job).read(pe, ctx, at, room, now),
        }
    }

    fn atomic(
        &self,
        job: &mut Job,
        place @ (pe, ctx, at): (Pe, Ctx, Offset),
        op: Op,
        operand: u64,
        old: Option<Loan>,
    ) {
        if !job.uses_nic_atomics {
            return self.submit(
                pe,
                ctx,
                &Short::atomic(at, op, [operand; 2], old.is_some()),
                old,
            );
        }
        let (kind, now) = (
            AtomicKind {
                op,
                datatype: Datatype::U64,
            },
            job.now,
        );
        let results = old.unwrap_or(Region::EMPTY.into());
        self.locked(job)
            .nic_atomic(place, (kind, 8), &[operand], results, now);
    }
}
