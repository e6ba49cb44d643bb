//! Runs one [action](action) on any number of scattered elements, in bounded memory.
//!
//! On one host an element is prefetched as its item is taken, and visited a fixed number of items
//! later, so that the caller's iterator runs while the misses do.
//! Otherwise items are sorted into [lanes](lanes) by owner, this host's too, since a branch on the
//! owner of a random index is mispredicted half of the time.

mod action;
mod lanes;

pub(super) use action::{Action, AllowedOn, Apply, Get, Put};
pub(super) use lanes::Array;

use crate::heap::raw;
use action::AHEAD;
use bytemuck::{Pod, bytes_of};
use lanes::Lanes;
use std::mem::MaybeUninit;

#[cold]
#[inline(never)]
#[track_caller]
fn out_of_range(position: usize, index: usize, len: usize) -> ! {
    panic!(
        "index {index} at position {position} of the batch is out of range for a global length of {len}"
    )
}

#[cold]
#[inline(never)]
#[track_caller]
fn unequal(items: std::fmt::Arguments, places: usize) -> ! {
    panic!("the batch has {items} items, but the buffer for its results has {places} elements")
}

/// Checks that an item is in range, and has a place for its result if it needs one.
#[inline(always)]
#[track_caller]
fn admit(position: usize, index: usize, len: usize, places: Option<usize>) {
    if let Some(places) = places.filter(|&places| position >= places) {
        unequal(format_args!("more than {places}"), places);
    }
    if index >= len {
        out_of_range(position, index, len);
    }
}

/// `results` is empty for an action that does not fetch.
///
/// # Safety
/// The array's elements are `T`s, on which a valid view would allow the action.
#[inline]
#[track_caller]
pub(super) unsafe fn run<T: Pod, A: Action<T>>(
    array: Array,
    action: A,
    items: impl Iterator<Item = (usize, A::Operand)>,
    results: &mut [T],
) {
    let (distribution, team) = (array.distribution, array.object.team());
    let start = |peer: &&_| {
        Some(
            A::base(peer)?
                .as_ptr()
                .wrapping_add(array.object.offset().0),
        )
    };
    let starts = (team.is_on_one_host() && size_of::<T>() <= 256)
        .then(|| team.peers().iter().map(start).collect::<Option<Vec<_>>>())
        .flatten();
    let (len, n_pes) = (distribution.len(), distribution.n_pes());
    // Locating an item is much of its cost, so the cheapest layout has loops of its own.
    let by_shift = |bits: u32| move |index: usize| (index >> bits, index & ((1 << bits) - 1));
    let by_owner = move |index| distribution.place(index);
    let by_window = move |index| {
        let (pe, offset) = distribution.place(index);
        (pe + (offset >> 32) * n_pes, offset)
    };
    // SAFETY: the caller's conditions, and each closure follows the distribution.
    let count = unsafe {
        match (
            starts,
            distribution.offset_bits().filter(|&bits| bits <= 32),
        ) {
            (Some(starts), Some(bits)) => {
                prefetched(&starts, len, by_shift(bits), action, items, results)
            }
            (Some(starts), None) => prefetched(&starts, len, by_owner, action, items, results),
            (None, Some(bits)) => sorted(array, by_shift(bits), action, items, results),
            (None, None) => sorted(array, by_window, action, items, results),
        }
    };
    if A::FETCHES && count != results.len() {
        unequal(format_args!("{count}"), results.len());
    }
}

/// Returns the number of items.
///
/// # Safety
/// As for [`run`]. `place` gives the owner and offset of each index below `len`, and `starts` has
/// the address of each owner's slice.
#[inline(never)]
#[track_caller]
unsafe fn prefetched<T: Pod, A: Action<T>>(
    starts: &[*mut u8],
    len: usize,
    place: impl Fn(usize) -> (usize, usize),
    action: A,
    items: impl Iterator<Item = (usize, A::Operand)>,
    results: &mut [T],
) -> usize {
    let places = A::FETCHES.then_some(results.len());
    let mut ring = [const { MaybeUninit::<(*mut u8, A::Operand)>::uninit() }; AHEAD];
    let mut visit = |position: usize, item: &MaybeUninit<_>| {
        // SAFETY: an item is visited after it was stored, and `admit` found it in the array.
        let old = unsafe {
            let (at, operand) = item.assume_init_read();
            action.one(at, operand)
        };
        if A::FETCHES {
            results[position] = old;
        }
    };
    let mut count = 0;
    for (index, operand) in items {
        admit(count, index, len, places);
        let (pe, offset) = place(index);
        let at = starts[pe].wrapping_add(offset * size_of::<T>());
        raw::prefetch(at);
        let item = &mut ring[count % AHEAD];
        if count >= AHEAD {
            visit(count - AHEAD, item);
        }
        item.write((at, operand));
        count += 1;
    }
    for position in count.saturating_sub(AHEAD)..count {
        visit(position, &ring[position % AHEAD]);
    }
    count
}

/// Returns the number of items.
///
/// # Safety
/// As for [`run`]. `place` gives the lane and offset of each index in the array.
#[inline(never)]
#[track_caller]
unsafe fn sorted<T: Pod, A: Action<T>>(
    array: Array,
    place: impl Fn(usize) -> (usize, usize),
    action: A,
    mut items: impl Iterator<Item = (usize, A::Operand)>,
    results: &mut [T],
) -> usize {
    let (len, places) = (
        array.distribution.len(),
        A::FETCHES.then_some(results.len()),
    );
    let most = items.size_hint().1.unwrap_or(usize::MAX);
    let Some((mut index, first)) = items.next() else {
        return 0;
    };
    let mut lanes = Lanes::new(array, action, first, most, results);
    let (mut operand, mut varies, mut count) = (first, false, 0);
    loop {
        admit(count, index, len, places);
        if !varies && bytes_of(&operand) != bytes_of(&first) {
            lanes.vary();
            varies = true;
        }
        let (lane, offset) = place(index);
        // SAFETY: `admit` found the element in the array, and the lanes know whether operands vary.
        unsafe { lanes.push(lane, offset as u32, varies.then_some(operand), count) };
        count += 1;
        let Some(item) = items.next() else { break };
        (index, operand) = item;
    }
    lanes.finish();
    count
}
