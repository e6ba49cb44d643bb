//! Sorts a batch's items by owner, and puts what comes back into the caller's order.
//!
//! Indices travel as 32 bits, so there is a lane for each member and each 2³² elements of its
//! slice. A full lane leaves at once, and sorting goes on while a few are in flight.

use super::action::{Action, Part};
use crate::heap::Offset;
use crate::irregular::Distribution;
use crate::team::Allocation;
use crate::transport::{self, Completion, Operands, Peer};
use bytemuck::Pod;
use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::rc::Rc;

/// The bytes of elements in all lanes together, unless that leaves a lane too few.
const ALL_LANES: usize = 512 << 10;
const LANE: std::ops::RangeInclusive<usize> = 2 << 10..=64 << 10;
/// The bytes of results that may be in flight.
const IN_FLIGHT: usize = 512 << 10;

/// The results of one lane, which the network writes until `done`.
struct Flight<T> {
    /// It comes first, so that it is dropped before the results, and it stays in place when the
    /// flight moves.
    done: Rc<Completion>,
    results: Vec<T>,
    positions: Vec<usize>,
}

impl<T> Drop for Flight<T> {
    /// The caller's iterator may panic with results under way.
    fn drop(&mut self) {
        self.done.wait("the results of a batch");
    }
}

pub(super) struct Lanes<'a, T, A: Action<T>> {
    array: Array<'a>,
    action: A,
    results: &'a mut [T],
    /// The slots of a lane: a power of two. Lane `n` starts at slot `n * room`.
    room: usize,
    /// Each lane's first vacant slot. Those before it hold items.
    next: Box<[usize]>,
    /// By slot, as the next two are.
    indices: Box<[MaybeUninit<u32>]>,
    /// Empty while there is a `same`.
    operands: Box<[MaybeUninit<A::Operand>]>,
    /// Where each result goes; empty unless the action fetches.
    positions: Box<[MaybeUninit<usize>]>,
    /// The operand of all items so far. Counting and marking use one throughout, which is then
    /// neither stored nor sent for each.
    same: Option<A::Operand>,
    /// Oldest first.
    flights: VecDeque<Flight<T>>,
    most_flights: usize,
    /// Flights that have landed, kept for their capacity.
    spare: Vec<Flight<T>>,
}

/// A slice, and a distribution over its team that fits it.
#[derive(Clone, Copy)]
pub(in crate::irregular) struct Array<'a> {
    pub object: &'a Allocation,
    pub distribution: Distribution,
}

impl Array<'_> {
    /// The PE of a lane, and the place of the element that is its index 0.
    fn window(&self, lane: usize, size: usize) -> (&'static Peer, Offset) {
        let n_pes = self.distribution.n_pes();
        (
            self.object.peer(lane % n_pes),
            self.object.offset() + ((lane / n_pes) << 32) * size,
        )
    }
}

impl<'a, T: Pod, A: Action<T>> Lanes<'a, T, A> {
    /// Lanes for at most `items`, whose operands are `first` until they are said to [`vary`](Self::vary).
    pub fn new(
        array: Array<'a>,
        action: A,
        first: A::Operand,
        items: usize,
        results: &'a mut [T],
    ) -> Self {
        let windows = (array.distribution.max_local_len() >> 32) + 1;
        let count = windows * array.distribution.n_pes();
        let bytes = (ALL_LANES / count).clamp(*LANE.start(), *LANE.end());
        let size = size_of::<T>().max(8);
        let room = 1 << (bytes / size).min(items.saturating_mul(2)).max(1).ilog2();
        Self {
            array,
            action,
            results,
            room,
            next: (0..count).map(|lane| lane * room).collect(),
            indices: Box::new_uninit_slice(count * room),
            operands: Box::default(),
            positions: Box::new_uninit_slice(if A::FETCHES { count * room } else { 0 }),
            same: Some(first),
            flights: VecDeque::new(),
            most_flights: (IN_FLIGHT / bytes.max(size)).max(2),
            spare: Vec::new(),
        }
    }

    /// From now on each item brings its operand.
    #[cold]
    #[inline(never)]
    pub fn vary(&mut self) {
        if let Some(same) = self.same.take() {
            self.operands = Box::new_uninit_slice(self.indices.len());
            for (lane, &next) in self.next.iter().enumerate() {
                self.operands[lane * self.room..next].fill(MaybeUninit::new(same));
            }
        }
    }

    /// # Safety
    /// The element is in the array, the conditions of [`run`](super::run) hold, and there is an
    /// operand exactly if operands [`vary`](Self::vary).
    #[inline(always)]
    pub unsafe fn push(
        &mut self,
        lane: usize,
        index: u32,
        operand: Option<A::Operand>,
        position: usize,
    ) {
        // SAFETY: every element has a lane, and a lane always has a vacant slot.
        let slot = unsafe {
            let next = self.next.get_unchecked_mut(lane);
            let slot = std::mem::replace(next, *next + 1);
            self.indices.get_unchecked_mut(slot).write(index);
            if let Some(operand) = operand {
                self.operands.get_unchecked_mut(slot).write(operand);
            }
            if A::FETCHES {
                self.positions.get_unchecked_mut(slot).write(position);
            }
            slot
        };
        if (slot + 1) & (self.room - 1) == 0 {
            self.send_full(lane);
        }
    }

    #[cold]
    #[inline(never)]
    fn send_full(&mut self, lane: usize) {
        self.send(lane);
        // Other members' batches are served here, rather than by a thread on the same core.
        transport::get().poll();
        while self.flights.len() > self.most_flights
            || self.flights.front().is_some_and(|next| next.done.is_done())
        {
            self.land_oldest();
        }
    }

    fn send(&mut self, lane: usize) {
        let (peer, array) = self.array.window(lane, size_of::<T>());
        let start = lane * self.room;
        let slots = start..std::mem::replace(&mut self.next[lane], start);
        // SAFETY: `push` or `vary` has filled these slots of each array that is in use.
        let (indices, operands, positions) = unsafe {
            (
                self.indices[slots.clone()].assume_init_ref(),
                match self.same {
                    Some(same) => Operands::Same(same),
                    None => Operands::Each(self.operands[slots.clone()].assume_init_ref()),
                },
                self.positions[if A::FETCHES { slots } else { 0..0 }].assume_init_ref(),
            )
        };
        let part = Part {
            peer,
            array,
            indices,
            operands,
        };
        let mut flight = A::FETCHES.then(|| {
            let mut flight = self.spare.pop().unwrap_or_else(|| Flight {
                done: Rc::default(),
                results: Vec::new(),
                positions: Vec::new(),
            });
            if flight.results.len() < indices.len() {
                flight.results.resize(indices.len(), T::zeroed());
            }
            flight
        });
        let (results, done) = match &mut flight {
            Some(flight) => (flight.results.as_mut_ptr(), Some(&*flight.done)),
            None => (std::ptr::null_mut(), None),
        };
        // SAFETY: `push`'s caller vouched for each element. The results have room, and stay
        // untouched until the flight is done.
        unsafe { self.action.many(part, results, done) };
        let Some(mut flight) = flight else { return };
        if flight.done.is_done() {
            deliver(self.results, positions, &flight.results);
            self.spare.push(flight);
        } else {
            positions.clone_into(&mut flight.positions);
            self.flights.push_back(flight);
        }
    }

    fn land_oldest(&mut self) {
        let flight = self.flights.pop_front().expect("there is a flight");
        flight.done.wait("the results of a batch");
        deliver(self.results, &flight.positions, &flight.results);
        self.spare.push(flight);
    }

    /// Sends what is left, and waits for all results.
    pub fn finish(mut self) {
        for lane in 0..self.next.len() {
            if self.next[lane] > lane * self.room {
                self.send(lane);
            }
        }
        while !self.flights.is_empty() {
            self.land_oldest();
        }
    }
}

fn deliver<T: Pod>(results: &mut [T], positions: &[usize], values: &[T]) {
    for (&position, &value) in positions.iter().zip(values) {
        results[position] = value;
    }
}
