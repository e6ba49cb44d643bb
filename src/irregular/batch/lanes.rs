//! Sorts a batch's items by owner, and puts what comes back into the caller's order.
//!
//! Indices travel as 32 bits, so there is a lane for each member and each 2³² elements of its
//! slice. A full lane leaves at once, and sorting goes on while a few are in flight.

use super::Array;
use super::action::{Action, Part};
use crate::heap::Offset;
use crate::transport::{self, Completion, Peer};
use bytemuck::{Pod, Zeroable};
use std::collections::VecDeque;
use std::rc::Rc;

/// The bytes of elements in all lanes together, unless that leaves a lane too few.
const ALL_LANES: usize = 512 << 10;
/// The largest just fits one of the network's messages.
const LANE: std::ops::RangeInclusive<usize> = 2 << 10..=64_000;
/// A lane starts with room for this many items, so that a short batch costs little.
const FIRST_ROOM: usize = 32;
/// The bytes of results that may be in flight.
const IN_FLIGHT: usize = 512 << 10;

struct Lane<V> {
    len: usize,
    /// The room of a lane is this one's length. `operands` has the same.
    indices: Vec<u32>,
    operands: Vec<V>,
    /// Where each result goes. It has the same length too if the action fetches.
    positions: Vec<usize>,
}

/// The results of one lane, which the network writes until `done`.
struct Flight<T> {
    results: Vec<T>,
    positions: Vec<usize>,
    /// Behind a pointer that may move while the network has another.
    done: Rc<Completion>,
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
    lanes: Box<[Lane<A::Operand>]>,
    /// The items in a full lane.
    full: usize,
    /// Oldest first.
    flights: VecDeque<Flight<T>>,
    most_flights: usize,
    /// Flights that have landed, kept for their capacity.
    spare: Vec<Flight<T>>,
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
    pub fn new(array: Array<'a>, action: A, results: &'a mut [T]) -> Self {
        let windows = (array.distribution.max_local_len() >> 32) + 1;
        let count = windows * array.distribution.n_pes();
        let bytes = (ALL_LANES / count).clamp(*LANE.start(), *LANE.end());
        let size = size_of::<T>().max(8);
        let empty = |_| Lane {
            len: 0,
            indices: Vec::new(),
            operands: Vec::new(),
            positions: Vec::new(),
        };
        Self {
            array,
            action,
            results,
            lanes: (0..count).map(empty).collect(),
            full: (bytes / size).max(1),
            flights: VecDeque::new(),
            most_flights: (IN_FLIGHT / bytes.max(size)).max(2),
            spare: Vec::new(),
        }
    }

    /// # Safety
    /// The element is in the array, and the conditions of [`run`](super::run) hold.
    #[inline(always)]
    pub unsafe fn push(&mut self, pe: usize, offset: usize, operand: A::Operand, position: usize) {
        let number = pe + (offset >> 32) * self.array.distribution.n_pes();
        let mut lane = &mut self.lanes[number];
        if lane.len == lane.indices.len() {
            lane = self.make_room(number);
        }
        let at = lane.len;
        lane.len += 1;
        // SAFETY: the lane has room, in each of the vectors that the action uses.
        unsafe {
            *lane.indices.get_unchecked_mut(at) = offset as u32;
            *lane.operands.get_unchecked_mut(at) = operand;
            if A::FETCHES {
                *lane.positions.get_unchecked_mut(at) = position;
            }
        }
    }

    #[cold]
    #[inline(never)]
    fn make_room(&mut self, number: usize) -> &mut Lane<A::Operand> {
        let len = self.lanes[number].len;
        if len == self.full {
            self.send(number);
            // Other members' batches are served here, rather than by a thread on the same core.
            transport::get().poll();
            while self.flights.len() > self.most_flights
                || self.flights.front().is_some_and(|next| next.done.is_done())
            {
                self.land_oldest();
            }
        }
        let room = (4 * len).max(FIRST_ROOM).min(self.full);
        let lane = &mut self.lanes[number];
        lane.indices.resize(room, 0);
        lane.operands.resize(room, Zeroable::zeroed());
        lane.positions.resize(if A::FETCHES { room } else { 0 }, 0);
        lane
    }

    fn send(&mut self, number: usize) {
        let (peer, array) = self.array.window(number, size_of::<T>());
        let lane = &mut self.lanes[number];
        let len = std::mem::take(&mut lane.len);
        let part = Part {
            peer,
            array,
            indices: &lane.indices[..len],
            operands: &lane.operands[..len],
        };
        if !A::FETCHES {
            let unused = Completion::default();
            // SAFETY: `push`'s caller vouched for each element, and nothing is fetched.
            return unsafe { self.action.many(part, std::ptr::null_mut(), &unused) };
        }
        let mut flight = self.spare.pop().unwrap_or_else(|| Flight {
            results: Vec::new(),
            positions: Vec::new(),
            done: Rc::default(),
        });
        if flight.results.len() < len {
            flight.results.resize(len, T::zeroed());
        }
        // SAFETY: as above; the results have room, and stay untouched until the flight is done.
        unsafe {
            self.action
                .many(part, flight.results.as_mut_ptr(), &flight.done)
        };
        if flight.done.is_done() {
            deliver(self.results, &lane.positions[..len], &flight.results);
            self.spare.push(flight);
        } else {
            std::mem::swap(&mut flight.positions, &mut lane.positions);
            flight.positions.truncate(len);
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
        for number in 0..self.lanes.len() {
            if self.lanes[number].len > 0 {
                self.send(number);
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
