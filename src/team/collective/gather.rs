//! The calls of gather and scatter. [`rooted`](super::rooted) has their schedules.

use super::{Parts, check_len};
use crate::Element;
use crate::team::{CallKind, Origin, Team};
use bytemuck::{cast_slice, cast_slice_mut};

/// Gather and scatter. Unless it is in place, the slice that holds all members' parts counts only on
/// the root; the others may pass an empty one.
///
/// # Panics
/// If `root` is not a member's rank, or a slice or `counts` has the wrong length.
impl Team {
    /// Returns every member's value, by rank, on the root alone. Collective.
    #[track_caller]
    pub fn gather<T: Element>(&self, value: T, root: usize) -> Option<Vec<T>> {
        let mut all = (self.my_pe() == root).then(|| vec![value; self.n_pes()]);
        self.gather_into(&[value], all.as_deref_mut().unwrap_or_default(), root);
        all
    }

    /// Joins all members' sources, which are equally long, in the root's `destination`. Collective.
    #[track_caller]
    pub fn gather_into<T: Element>(&self, source: &[T], destination: &mut [T], root: usize) {
        let total = source.len().saturating_mul(self.n_pes());
        self.check_at_root("destination", destination.len(), total, root);
        let parts = Parts::Equal(size_of_val(source));
        let (source, destination) = (cast_slice(source), cast_slice_mut(destination));
        self.gather_bytes(source, destination, &parts, root, Origin::caller());
    }

    /// Takes `values` as one equal part for each member, and fills in the root's from the others'
    /// own. Collective.
    #[track_caller]
    pub fn gather_in_place<T: Element>(&self, values: &mut [T], root: usize) {
        let parts = self.equal_parts::<T>(values.len(), root);
        self.gather_within(cast_slice_mut(values), &parts, root, Origin::caller());
    }

    /// Joins sources of differing lengths in the root's `destination`. All members give the same
    /// `counts`: those lengths, by rank. Collective.
    #[track_caller]
    pub fn gather_varying<T: Element>(
        &self,
        source: &[T],
        destination: &mut [T],
        counts: &[usize],
        root: usize,
    ) {
        let total = self.total_of(counts);
        self.check_at_root("destination", destination.len(), total, root);
        check_len("source", source.len(), counts[self.my_pe()]);
        let parts = rooted_parts::<T>(counts, total);
        let (source, destination) = (cast_slice(source), cast_slice_mut(destination));
        self.gather_bytes(source, destination, &parts, root, Origin::caller());
    }

    /// Returns to each member the element of the root's `values` that has its rank. Collective.
    #[track_caller]
    pub fn scatter<T: Element>(&self, values: &[T], root: usize) -> T {
        let mut value = [T::zeroed()];
        self.scatter_into(values, &mut value, root);
        value[0]
    }

    /// Divides the root's `source` equally among all members' destinations. Collective.
    #[track_caller]
    pub fn scatter_into<T: Element>(&self, source: &[T], destination: &mut [T], root: usize) {
        let total = destination.len().saturating_mul(self.n_pes());
        self.check_at_root("source", source.len(), total, root);
        let parts = Parts::Equal(size_of_val(destination));
        let (source, destination) = (cast_slice(source), cast_slice_mut(destination));
        self.scatter_bytes(source, destination, &parts, root, Origin::caller());
    }

    /// Takes `values` as one equal part for each member, and fills in each member's own from the
    /// root's. Collective.
    #[track_caller]
    pub fn scatter_in_place<T: Element>(&self, values: &mut [T], root: usize) {
        let parts = self.equal_parts::<T>(values.len(), root);
        self.scatter_within(cast_slice_mut(values), &parts, root, Origin::caller());
    }

    /// Divides the root's `source` among destinations of differing lengths. All members give the
    /// same `counts`: those lengths, by rank. Collective.
    #[track_caller]
    pub fn scatter_varying<T: Element>(
        &self,
        source: &[T],
        destination: &mut [T],
        counts: &[usize],
        root: usize,
    ) {
        let total = self.total_of(counts);
        self.check_at_root("source", source.len(), total, root);
        check_len("destination", destination.len(), counts[self.my_pe()]);
        let parts = rooted_parts::<T>(counts, total);
        let (source, destination) = (cast_slice(source), cast_slice_mut(destination));
        self.scatter_bytes(source, destination, &parts, root, Origin::caller());
    }

    #[track_caller]
    fn check_at_root(&self, buffer: &str, found: usize, needed: usize, root: usize) {
        self.check_root(root);
        if self.my_pe() == root {
            check_len(buffer, found, needed);
        }
    }

    #[track_caller]
    pub(crate) fn equal_parts<T>(&self, len: usize, root: usize) -> Parts {
        self.check_root(root);
        Parts::Equal(self.part_of("slice", len) * size_of::<T>())
    }

    pub(crate) fn gather_within(&self, all: &mut [u8], parts: &Parts, root: usize, origin: Origin) {
        match self.my_pe() {
            me if me == root => self.gather_bytes(&[], all, parts, root, origin),
            me => self.gather_bytes(&all[parts.of(me)], &mut [], parts, root, origin),
        }
    }

    pub(crate) fn scatter_within(
        &self,
        all: &mut [u8],
        parts: &Parts,
        root: usize,
        origin: Origin,
    ) {
        match self.my_pe() {
            me if me == root => self.scatter_bytes(all, &mut [], parts, root, origin),
            me => self.scatter_bytes(&[], &mut all[parts.of(me)], parts, root, origin),
        }
    }

    /// The root and the lengths have been checked. The root's source is empty if it is in place.
    pub(crate) fn gather_bytes(
        &self,
        source: &[u8],
        destination: &mut [u8],
        parts: &Parts,
        root: usize,
        origin: Origin,
    ) {
        let call = parts.call([CallKind::Gather, CallKind::GatherVarying], root, origin);
        self.run(call, async |collective| {
            collective.gather(source, destination, parts, root).await
        });
    }

    /// The root and the lengths have been checked. The root's destination is empty if it is in place.
    pub(crate) fn scatter_bytes(
        &self,
        source: &[u8],
        destination: &mut [u8],
        parts: &Parts,
        root: usize,
        origin: Origin,
    ) {
        let call = parts.call([CallKind::Scatter, CallKind::ScatterVarying], root, origin);
        self.run(call, async |collective| {
            collective.scatter(source, destination, parts, root).await
        });
    }
}

/// Only the root has a slice of `total` elements to show that so many fit in memory.
#[track_caller]
fn rooted_parts<T>(counts: &[usize], total: usize) -> Parts {
    assert!(
        total.checked_mul(size_of::<T>()).is_some(),
        "the counts add up to {total} elements of {} bytes, which no memory holds",
        size_of::<T>()
    );
    Parts::varying(counts, size_of::<T>())
}
