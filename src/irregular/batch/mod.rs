//! Runs one [action](action) on any number of scattered elements, in bounded memory.
//!
//! Items are located in one loop and visited in another, with prefetching: the shorter that second
//! loop is, the more of its misses overlap. A team on one host needs nothing more.
//! Otherwise items are sorted into [lanes](lanes) by owner, this host's too, since a branch on the
//! owner of a random index is mispredicted half of the time.

mod action;
mod lanes;

pub(super) use action::{Apply, Get, Put};

use super::Distribution;
use crate::heap::{Offset, raw};
use crate::team::Allocation;
use crate::transport::Peer;
use action::Action;
use bytemuck::Pod;
use lanes::Lanes;
use std::ptr::{self, NonNull};

/// Items between an element's prefetch and its use: enough to hide a miss to memory.
const AHEAD: usize = 64;
/// Items that are located before any is visited, on one host.
const CHUNK: usize = 1024;

/// A slice, and a distribution over its team that fits it.
#[derive(Clone, Copy)]
pub(super) struct Array<'a> {
    pub object: &'a Allocation,
    pub distribution: Distribution,
}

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

impl Array<'_> {
    /// The owner and offset of an item, which has a place for its result if it needs one.
    #[inline(always)]
    #[track_caller]
    fn admit(&self, position: usize, index: usize, places: Option<usize>) -> (usize, usize) {
        if let Some(places) = places.filter(|&places| position >= places) {
            unequal(format_args!("more than {places}"), places);
        }
        match self.distribution.try_locate(index) {
            Some(place) => place,
            None => out_of_range(position, index, self.distribution.len()),
        }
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
    // SAFETY: the caller's conditions.
    let count = unsafe {
        if array.object.team().is_on_one_host() && size_of::<T>() <= 256 {
            prefetched(array, action, items, results)
        } else {
            sorted(array, action, items, results)
        }
    };
    if A::FETCHES && count != results.len() {
        unequal(format_args!("{count}"), results.len());
    }
}

/// Returns the number of items. Its conditions are those of [`run`].
#[inline]
#[track_caller]
unsafe fn prefetched<T: Pod, A: Action<T>>(
    array: Array,
    action: A,
    items: impl Iterator<Item = (usize, A::Operand)>,
    results: &mut [T],
) -> usize {
    let (start, places) = (array.object.offset(), A::FETCHES.then_some(results.len()));
    let peers = array.object.team().peers();
    let (mut chunk, mut count) = (Vec::with_capacity(items.size_hint().0.min(CHUNK)), 0);
    for (index, operand) in items {
        let (pe, offset) = array.admit(count, index, places);
        let (peer, at) = (peers[pe], start + offset * size_of::<T>());
        let address = peer.address(at).map_or(ptr::null_mut(), NonNull::as_ptr);
        chunk.push(Located {
            peer,
            at,
            address,
            operand,
        });
        count += 1;
        if chunk.len() == CHUNK {
            // SAFETY: `admit` found the elements in the array.
            unsafe { visit(action, &chunk, results, count) };
            chunk.clear();
        }
    }
    // SAFETY: as above.
    unsafe { visit(action, &chunk, results, count) };
    count
}

struct Located<V> {
    peer: &'static Peer,
    at: Offset,
    /// The same place, for the prefetch.
    address: *mut u8,
    operand: V,
}

/// Acts on the items before position `end`. Its conditions are those of [`Action::one`].
#[inline(never)]
unsafe fn visit<T, A: Action<T>>(
    action: A,
    chunk: &[Located<A::Operand>],
    results: &mut [T],
    end: usize,
) {
    let results = if A::FETCHES {
        &mut results[end - chunk.len()..end]
    } else {
        results
    };
    chunk
        .iter()
        .take(AHEAD)
        .for_each(|item| raw::prefetch(item.address));
    for (position, item) in chunk.iter().enumerate() {
        if let Some(later) = chunk.get(position + AHEAD) {
            raw::prefetch(later.address);
        }
        // SAFETY: the caller's conditions.
        let old = unsafe { action.one(item.peer, item.at, item.operand) };
        if A::FETCHES {
            results[position] = old;
        }
    }
}

/// Returns the number of items. Its conditions are those of [`run`].
#[inline]
#[track_caller]
unsafe fn sorted<T: Pod, A: Action<T>>(
    array: Array,
    action: A,
    items: impl Iterator<Item = (usize, A::Operand)>,
    results: &mut [T],
) -> usize {
    let places = A::FETCHES.then_some(results.len());
    let (mut lanes, mut count) = (Lanes::new(array, action, results), 0);
    for (index, operand) in items {
        let (pe, offset) = array.admit(count, index, places);
        // SAFETY: `admit` found the element in the array.
        unsafe { lanes.push(pe, offset, operand, count) };
        count += 1;
    }
    lanes.finish();
    count
}
