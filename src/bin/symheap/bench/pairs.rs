//! Tests between the two PEs of each pair.
//!
//! Operation `i` uses slot `i % window` of each buffer. Operations start in batches, and a batch
//! starts once the one that last used its slots is complete.

use super::catalogue::Operation;
use super::data::{Local, Pattern, Word, check};
use super::options::{Direction, Memory, Options};
use super::pairing::{Role, Shape};
use super::report::Row;
use super::timing::{seconds_each, timed, transport};
use crate::command::Failure;
use std::collections::VecDeque;
use symheap::message::{Match, To};
use symheap::op::SwapIfEq;
use symheap::prelude::*;
use symheap::{RemoteSlice, Scope};

const DATA: u64 = 0;
const RECEIPT: u64 = 1;

struct Rig<'a, T> {
    world: &'a World,
    role: Role,
    /// The elements of one operation.
    len: usize,
    /// What the partner operates on.
    target: SymSlice<T>,
    source: Local<T>,
    /// Where gets, receives and fetches leave their results.
    sink: Local<T>,
    /// That of the current run, with `--verify`.
    pattern: Option<Pattern>,
}

pub fn measure(
    world: &World,
    options: &Options,
    operation: Operation,
    size: usize,
) -> Result<Row, Failure> {
    let pairs = options.pairs.unwrap_or(world.n_pes() / 2);
    let (role, shape) = (
        Role::new(world, pairs, options.direction),
        Shape::new(options, size),
    );
    let times = |run: &mut dyn FnMut(Shape, usize) -> Result<f64, Failure>| {
        let (alone, _) = seconds_each(options, 1, |count| run(Shape::SINGLE, count))?;
        Ok::<_, Failure>((
            alone,
            seconds_each(options, shape.window, |count| run(shape, count))?,
        ))
    };
    let (latency, (interval, iterations)) = if options.memory.contains(&Memory::Device) {
        cfg_select! {
            feature = "cuda" => {
                let mut rig = super::device::Rig::new(world, options, role, size, shape)?;
                times(&mut |shape, count| rig.transfers(operation, shape, count))?
            }
            _ => { unreachable!("the options were checked") }
        }
    } else if operation.is_atomic() {
        let mut rig = Rig::new(world, options, role, size / 8, shape)?;
        times(&mut |shape, count| rig.atomics(operation, shape, count))?
    } else {
        let mut rig = Rig::new(world, options, role, size, shape)?;
        times(&mut |shape, count| rig.transfers(operation, shape, count))?
    };
    let streams = pairs
        * if options.direction == Direction::Both {
            2
        } else {
            1
        };
    let is_same_host =
        world.shares_host(role.partner) && !(operation.is_atomic() && world.uses_nic_atomics());
    Ok(Row {
        test: operation.name(),
        size,
        iterations,
        window: shape.window,
        batch: shape.batch,
        latency,
        rate: streams as f64 / interval,
        transport: transport(world, role.starts.then_some(is_same_host)),
    })
}

impl<'a, T: Word> Rig<'a, T> {
    fn new(
        world: &'a World,
        options: &Options,
        role: Role,
        len: usize,
        shape: Shape,
    ) -> Result<Self, Failure> {
        let total = len * shape.window;
        Ok(Self {
            world,
            role,
            len,
            target: world.alloc_slice(total)?,
            source: Local::new(world, total, options.in_heap)?,
            sink: Local::new(world, total, options.in_heap)?,
            pattern: options.verify.then(Pattern::default),
        })
    }

    /// With `--verify`, renews the data, and clears where it should end up.
    fn prepare(&mut self, is_target_read: bool) {
        let (Some(pattern), me) = (&mut self.pattern, self.world.my_pe()) else {
            return;
        };
        pattern.advance();
        pattern.fill(me, self.source.get());
        self.sink.get().fill(T::zeroed());
        let contents = if is_target_read {
            self.source.get()
        } else {
            self.sink.get()
        };
        self.target.local().put(contents);
    }

    /// Times `count` calls of `start` with a slot of the partner's target, of the source and of the sink.
    fn one_sided(
        &mut self,
        shape: Shape,
        count: usize,
        start: impl for<'env> Fn(&Scope<'env>, RemoteSlice<T>, &'env [T], &'env mut [T]),
    ) -> f64 {
        let (len, target) = (self.len, self.target.on(self.role.partner));
        let (source, sink) = (&*self.source.get(), self.sink.get().as_mut_ptr());
        let contexts: Vec<_> = (0..shape.depth()).map(|_| self.world.context()).collect();
        let count = if self.role.starts { count } else { 0 };
        timed(self.world, || {
            symheap::scope(|scope| {
                for (slots, context) in shape.batches(count).zip(contexts.iter().cycle()) {
                    context.quiet();
                    for slot in slots {
                        let part = slot * len..(slot + 1) * len;
                        // SAFETY: the slot lies in the sink, and the quiet has ended its last use.
                        let into =
                            unsafe { std::slice::from_raw_parts_mut(sink.add(part.start), len) };
                        start(
                            scope,
                            target.slice(part.clone()).via(context),
                            &source[part],
                            into,
                        );
                    }
                    if contexts.len() > 1 {
                        self.world.progress();
                    }
                }
            });
            contexts.iter().for_each(|context| context.quiet());
        })
    }
}

impl Rig<'_, u8> {
    fn transfers(
        &mut self,
        operation: Operation,
        shape: Shape,
        count: usize,
    ) -> Result<f64, Failure> {
        self.prepare(operation == Operation::Get);
        let Role {
            partner,
            starts,
            serves,
        } = self.role;
        let (seconds, has_data) = match operation {
            Operation::Put => (
                self.one_sided(shape, count, |scope, target, from, _| {
                    target.put_nb(scope, from)
                }),
                serves,
            ),
            Operation::Get => (
                self.one_sided(shape, count, |scope, target, _, into| {
                    target.get_nb(scope, into)
                }),
                starts,
            ),
            _ if shape.alone => (self.ping_pong(count), starts || serves),
            _ => (self.stream(shape, count), serves),
        };
        if let (Some(pattern), true) = (self.pattern, has_data) {
            let used = count.min(shape.window) * self.len;
            let found = match operation {
                Operation::Put => &self.target.local().slice(..used).to_vec(),
                _ => &self.sink.get()[..used],
            };
            check(found, |index| pattern.at(partner, index))?;
        }
        Ok(seconds)
    }

    /// Half the time of `count` round trips.
    fn ping_pong(&mut self, count: usize) -> f64 {
        let (
            world,
            Role {
                partner,
                starts,
                serves,
            },
        ) = (self.world, self.role);
        let (from, into) = (
            &self.source.get()[..self.len],
            &mut self.sink.get()[..self.len],
        );
        let is_first = starts && (!serves || world.my_pe() < partner);
        let count = if starts || serves { count } else { 0 };
        0.5 * timed(world, || {
            for _ in 0..count {
                if is_first {
                    world.send(partner, from);
                }
                world.recv(partner, into).expect("the lengths agree");
                if !is_first {
                    world.send(partner, from);
                }
            }
        })
    }

    /// The receiver keeps a window of receives posted, and answers each batch with a receipt.
    fn stream(&mut self, shape: Shape, count: usize) -> f64 {
        let (
            world,
            len,
            Role {
                partner,
                starts,
                serves,
            },
        ) = (self.world, self.len, self.role);
        let (source, sink) = (&*self.source.get(), self.sink.get());
        let (data, receipts) = (
            Match::pe(partner).tag(DATA),
            Match::pe(partner).tag(RECEIPT),
        );
        let await_receipt = || _ = world.recv::<u8>(receipts, &mut []).expect("it is empty");
        let mut unposted = if serves { count } else { 0 };
        timed(world, || {
            symheap::scope(|scope| {
                let slots = sink.chunks_mut(len).take(unposted.min(shape.window));
                let mut posted: VecDeque<_> =
                    slots.map(|into| world.recv_nb(scope, data, into)).collect();
                unposted -= posted.len();
                let mut unanswered = 0;
                for slots in shape.batches(count) {
                    if starts {
                        if unanswered == shape.depth() {
                            await_receipt();
                            unanswered -= 1;
                        }
                        for from in source[slots.start * len..slots.end * len].chunks(len) {
                            world.send_nb(scope, To::pe(partner).tag(DATA), from);
                        }
                        unanswered += 1;
                    }
                    if serves {
                        for _ in slots {
                            let receive = posted.pop_front().expect("each message has a receive");
                            let (_, into) = receive.wait().expect("the lengths agree");
                            if unposted > 0 {
                                posted.push_back(world.recv_nb(scope, data, into));
                                unposted -= 1;
                            }
                        }
                        world.send_nb::<u8>(scope, To::pe(partner).tag(RECEIPT), &[]);
                    }
                }
                (0..unanswered).for_each(|_| await_receipt());
            });
        })
    }
}

impl Rig<'_, u64> {
    fn atomics(
        &mut self,
        operation: Operation,
        shape: Shape,
        count: usize,
    ) -> Result<f64, Failure> {
        self.prepare(false);
        let (role, len, me) = (self.role, self.len, self.world.my_pe());
        let seconds = match operation {
            Operation::Add => self.one_sided(shape, count, |_, target, from, _| match *from {
                [one] => target.at(0).add(one),
                _ => target.apply(Sum, from),
            }),
            Operation::FetchAdd => self.fetching(shape, count, Sum),
            _ => self.fetching(shape, count, SwapIfEq(0)),
        };
        let Some(pattern) = self.pattern else {
            return Ok(seconds);
        };
        // A word's value once all but `undone` of `pe`'s operations on it have been applied.
        let value = |pe, index: usize, undone: u64| {
            let times = (count - index / len).div_ceil(shape.window) as u64 - undone;
            let times = if operation == Operation::CompareSwap {
                times.min(1)
            } else {
                times
            };
            pattern.at::<u64>(pe, index).wrapping_mul(times)
        };
        let used = count.min(shape.window) * len;
        if role.serves {
            check(&self.target.local().slice(..used).to_vec(), |index| {
                value(role.partner, index, 0)
            })?;
        }
        if role.starts && operation != Operation::Add {
            check(&self.sink.get()[..used], |index| value(me, index, 1))?;
        }
        Ok(seconds)
    }

    fn fetching(&mut self, shape: Shape, count: usize, op: impl symheap::op::AtomicOp<u64>) -> f64 {
        self.one_sided(shape, count, |scope, target, from, into| match into {
            [old] => target.at(0).fetch_apply_nb(scope, op, from[0], old),
            _ => target.fetch_apply_nb(scope, op, from, into),
        })
    }
}
