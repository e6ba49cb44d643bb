//! The in-place collectives as methods of a symmetric slice.

use super::SymSlice;
use crate::op::{ReduceOp, kernel};
use crate::team::{Buffers, Origin, Parts, Scan, Team};
use bytemuck::{Pod, cast_slice_mut};

/// Collectives on the whole slice, in place, among the team that allocated it. Each runs in an
/// [exclusive phase](Self::exclusive_phase), so it sees all earlier puts. For part of a slice, or
/// from one slice to another, call the [`Team`]'s collectives inside a [phase](Team::phase).
impl<T: Pod> SymSlice<T> {
    /// Copies the root's copy over every other. Collective.
    ///
    /// # Panics
    /// If `root` is not a member's rank.
    #[track_caller]
    pub fn broadcast(&mut self, root: usize) {
        self.team().check_root(root);
        self.lend(|team, values, origin| {
            team.broadcast_bytes(Buffers::in_place(values), root, origin);
        });
    }

    /// Replaces each element by the combination of that element of all copies. Collective.
    #[track_caller]
    pub fn reduce(&mut self, op: impl ReduceOp<T>) {
        self.lend(|team, values, origin| {
            team.reduce_bytes(Buffers::in_place(values), &kernel(op), origin);
        });
    }

    /// Does [`Team::scan_in_place`] on the copies. Collective.
    #[track_caller]
    pub fn scan(&mut self, op: impl ReduceOp<T>) {
        self.lend(|team, values, origin| {
            team.scan_bytes(
                Buffers::in_place(values),
                Scan::Inclusive,
                &kernel(op),
                origin,
            );
        });
    }

    /// Does [`Team::gather_in_place`] on the copies. Collective.
    ///
    /// # Panics
    /// If `root` is not a member's rank, or the length is not a multiple of the team's size.
    #[track_caller]
    pub fn gather(&mut self, root: usize) {
        let parts = self.team().equal_parts::<T>(self.len(), root);
        self.lend(|team, values, origin| {
            team.gather_within(cast_slice_mut(values), &parts, root, origin)
        });
    }

    /// Does [`Team::scatter_in_place`] on the copies. Collective.
    ///
    /// # Panics
    /// As [`gather`](Self::gather) does.
    #[track_caller]
    pub fn scatter(&mut self, root: usize) {
        let parts = self.team().equal_parts::<T>(self.len(), root);
        self.lend(|team, values, origin| {
            team.scatter_within(cast_slice_mut(values), &parts, root, origin)
        });
    }

    /// Does [`Team::allgather_in_place`] on the copies. Collective.
    ///
    /// # Panics
    /// If the length is not a multiple of the team's size.
    #[track_caller]
    pub fn allgather(&mut self) {
        let parts = Parts::Equal(self.team().part_of("slice", self.len()) * size_of::<T>());
        self.lend(|team, values, origin| {
            team.allgather_bytes(Buffers::in_place(values), &parts, origin);
        });
    }

    /// Does [`Team::all_to_all_in_place`] on the copies. Collective.
    ///
    /// # Panics
    /// If the length is not a multiple of the team's size.
    #[track_caller]
    pub fn all_to_all(&mut self) {
        self.team().part_of("slice", self.len());
        self.lend(Team::transpose);
    }

    #[track_caller]
    fn lend(&mut self, collective: impl FnOnce(&Team, &mut [T], Origin)) {
        let (team, origin) = (self.team().clone(), Origin::caller());
        team.phase(self.exclusive(), |values| collective(&team, values, origin));
    }
}
