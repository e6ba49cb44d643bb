//! Pairs of positions in two slices, with the consecutive ones kept as runs.

/// From this length on, a run is faster than its pairs.
const SHORTEST_RUN: usize = 8;

/// In each pair, the first position is on the owner's side and the second on the ghost's.
pub(super) struct Pairs {
    /// Each one's first pair and length.
    runs: Box<[([usize; 2], usize)]>,
    singles: Box<[[usize; 2]]>,
}

impl Pairs {
    pub fn new(pairs: &[[usize; 2]]) -> Self {
        let (mut runs, mut singles) = (Vec::new(), Vec::new());
        for run in pairs.chunk_by(|earlier, later| earlier.map(|at| at + 1) == *later) {
            match run.len() {
                len @ SHORTEST_RUN.. => runs.push((run[0], len)),
                _ => singles.extend(run),
            }
        }
        Self {
            runs: runs.into(),
            singles: singles.into(),
        }
    }

    /// Copies from the owner's side to the ghost's.
    #[inline]
    pub fn copy_out<T: Copy>(&self, owned: &[T], ghosts: &mut [T]) {
        for &([from, to], len) in &self.runs {
            ghosts[to..][..len].copy_from_slice(&owned[from..][..len]);
        }
        for &[from, to] in &self.singles {
            ghosts[to] = owned[from];
        }
    }

    /// Folds the ghost's side into the owner's, always in the same order.
    #[inline]
    pub fn fold_back<T: Copy>(&self, ghosts: &[T], owned: &mut [T], fold: impl Fn(T, T) -> T) {
        for &([to, from], len) in &self.runs {
            let run = owned[to..][..len].iter_mut().zip(&ghosts[from..]);
            run.for_each(|(cell, &more)| *cell = fold(*cell, more));
        }
        for &[to, from] in &self.singles {
            owned[to] = fold(owned[to], ghosts[from]);
        }
    }
}
