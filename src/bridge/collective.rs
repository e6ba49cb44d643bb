//! Collectives that move or combine data. Each takes the name of the C routine that it serves.

use bytemuck::Pod;

use super::Team;
use crate::op::sealed::Combine;
use crate::op::{ReduceOp, kernel};
use crate::team::Origin::Routine;
use crate::team::{Buffers, Parts, Scan, Spread};

/// The built-in operator `O` for a type that Rust lacks, as computed by a function. Unlike a closure,
/// it may combine the members' values in any order.
pub struct Foreign<O, F>(pub O, pub F);

impl<T, O: ReduceOp<f64>, F: Fn(T, T) -> T> ReduceOp<T> for Foreign<O, F> {}

impl<T, O: ReduceOp<f64>, F: Fn(T, T) -> T> Combine<T> for Foreign<O, F> {
    const CODE: u32 = O::CODE | 0x40;

    #[inline(always)]
    fn combine(&self, earlier: T, later: T) -> T {
        (self.1)(earlier, later)
    }
}

/// With no source, the input is in the destination.
#[inline]
pub(super) fn buffers<'a>(source: Option<&'a [u8]>, dest: &'a mut [u8]) -> Buffers<'a> {
    match source {
        Some(source) => Buffers::apart(source, dest),
        None => Buffers::in_place(dest),
    }
}

impl Team {
    /// The root's side of a broadcast. `dest` gets a copy too, unless it is empty.
    #[inline]
    pub fn send_broadcast(&self, routine: &'static str, source: &[u8], dest: &mut [u8]) {
        self.0
            .broadcast_bytes(Buffers::apart(source, dest), self.my_pe(), Routine(routine));
    }

    /// The other members' side of a broadcast.
    #[inline]
    pub fn receive_broadcast(&self, routine: &'static str, dest: &mut [u8], root: usize) {
        self.0
            .broadcast_bytes(Buffers::in_place(dest), root, Routine(routine));
    }

    /// Joins equally long sources in `dest`, which holds exactly them. With no source, this
    /// member's part is in place.
    #[inline]
    pub fn allgather(&self, routine: &'static str, source: Option<&[u8]>, dest: &mut [u8]) {
        let parts = Parts::Equal(source.map_or_else(|| dest.len() / self.0.n_pes(), <[u8]>::len));
        self.0
            .allgather_bytes(buffers(source, dest), &parts, Routine(routine));
    }

    /// Every member's `len`, by rank.
    pub fn lengths(&self, routine: &'static str, len: usize) -> Vec<usize> {
        // As varying parts, so that it never matches another member's allgather of one word.
        let mut all = vec![0; self.0.n_pes()];
        let parts = vec![size_of::<usize>(); all.len()];
        self.allgather_varying(
            routine,
            &len.to_ne_bytes(),
            bytemuck::cast_slice_mut(&mut all),
            &parts,
        );
        all
    }

    /// Joins sources of the lengths `lens` in `dest`, which holds exactly them.
    pub fn allgather_varying(
        &self,
        routine: &'static str,
        source: &[u8],
        dest: &mut [u8],
        lens: &[usize],
    ) {
        self.0.allgather_bytes(
            Buffers::apart(source, dest),
            &Parts::varying(lens, 1),
            Routine(routine),
        );
    }

    /// Exchanges the equal parts of two equally long buffers, or of `dest` if there is no source.
    #[inline]
    pub fn alltoall(&self, routine: &'static str, source: Option<&[u8]>, dest: &mut [u8]) {
        let parts = Parts::Equal(dest.len() / self.0.n_pes());
        let both = Spread {
            parts: &parts,
            size: 1,
            stride: 1,
        };
        self.0
            .all_to_all_bytes(buffers(source, dest), &both, &both, Routine(routine));
    }

    /// Combines all members' sources in `dest`, or works in place if there is none. The buffers
    /// hold `T`s, at any alignment.
    #[inline]
    pub fn reduce<T: Pod>(
        &self,
        routine: &'static str,
        source: Option<&[u8]>,
        dest: &mut [u8],
        op: impl ReduceOp<T>,
    ) {
        self.0
            .reduce_bytes(buffers(source, dest), &kernel(op), Routine(routine));
    }

    /// As [`reduce`](Self::reduce), over the members up to this one.
    #[inline]
    pub fn scan<T: Pod>(
        &self,
        routine: &'static str,
        source: Option<&[u8]>,
        dest: &mut [u8],
        op: impl ReduceOp<T>,
        scan: Scan,
    ) {
        self.0
            .scan_bytes(buffers(source, dest), scan, &kernel(op), Routine(routine));
    }
}
