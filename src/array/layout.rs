//! Which member has which cells, and where it keeps them: in row-major order, inside its ghost cells.

use super::edge::Edge;
use super::grid::Grid;
use super::patch::{self, Patch};
use super::strided::Window;
use crate::error::{Result, error};
use std::array::from_fn;
use std::ops::Range;

pub(super) struct Layout<const N: usize> {
    pub shape: [usize; N],
    pub ghosts: [usize; N],
    pub pes: [usize; N],
    /// For each axis, where each part starts, and then the axis's length.
    cuts: [Vec<usize>; N],
}

impl<const N: usize> Layout<N> {
    pub fn new(grid: &Grid<N>, n_pes: usize) -> Result<Self> {
        let Grid { shape, ghosts, .. } = *grid;
        let mut padded =
            (0..N).map(|axis| shape[axis].max(1).checked_add(ghosts[axis].checked_mul(2)?));
        let cells = padded.try_fold(1usize, |cells, len| cells.checked_mul(len?));
        if cells.is_none_or(|cells| cells > isize::MAX as usize) {
            return Err(error!(
                InvalidArgument,
                "the shape {shape:?} with ghosts of {ghosts:?} has too many cells to count"
            ));
        }
        let mut given = grid.pes;
        for (axis, given) in given.iter_mut().enumerate() {
            *given = check_axis(grid, axis)?;
        }
        let pes = choose_pes(shape, given, n_pes).ok_or_else(|| {
            error!(
                InvalidArgument,
                "the grid of PEs {given:?} does not multiply to the team's size, {n_pes}"
            )
        })?;
        let cuts = from_fn(|axis| {
            let cut = |part: usize| match &grid.parts[axis] {
                Some(lens) => lens[..part].iter().sum(),
                None => (part as u128 * shape[axis] as u128 / pes[axis] as u128) as usize,
            };
            (0..=pes[axis]).map(cut).collect()
        });
        Ok(Self {
            shape,
            ghosts,
            pes,
            cuts,
        })
    }

    /// The cells of `axis` that its part number `part` has.
    pub fn range(&self, axis: usize, part: usize) -> Range<usize> {
        self.cuts[axis][part]..self.cuts[axis][part + 1]
    }

    /// The part of `axis` that has the cell `index`.
    pub fn part_with(&self, axis: usize, index: usize) -> usize {
        self.cuts[axis].partition_point(|&cut| cut <= index) - 1
    }

    /// A member's part number on each axis.
    pub fn coordinates(&self, pe: usize) -> [usize; N] {
        patch::index_at(self.pes, pe)
    }

    pub fn owned_by(&self, pe: usize) -> Patch<N> {
        let parts = self.coordinates(pe);
        from_fn(|axis| self.range(axis, parts[axis]))
    }

    pub fn owner(&self, index: [usize; N]) -> usize {
        patch::position_of(self.pes, from_fn(|axis| self.part_with(axis, index[axis])))
    }

    /// The members that have cells of `patch`, each with those cells.
    pub fn owners(&self, patch: &Patch<N>) -> impl Iterator<Item = (usize, Patch<N>)> {
        let parts = from_fn(|axis| match patch[axis].clone() {
            range if range.is_empty() => 0..0,
            range => self.part_with(axis, range.start)..self.part_with(axis, range.end - 1) + 1,
        });
        patch::indices(&parts)
            .map(|parts| patch::position_of(self.pes, parts))
            .map(|pe| (pe, patch::overlap(patch, &self.owned_by(pe))))
            .filter(|(_, cells)| !cells.iter().any(Range::is_empty))
    }

    /// The shape of a member's part with its ghost cells.
    pub fn padded(&self, pe: usize) -> [usize; N] {
        let owned = self.owned_by(pe);
        from_fn(|axis| owned[axis].len() + 2 * self.ghosts[axis])
    }

    /// Where a member keeps these `cells` of its own.
    pub fn window(&self, pe: usize, cells: &Patch<N>) -> Window<N> {
        let owned = self.owned_by(pe);
        let corner = from_fn(|axis| cells[axis].start - owned[axis].start + self.ghosts[axis]);
        Window::whole(self.padded(pe)).part(corner, patch::shape_of(cells))
    }
}

/// Returns the number of members that the grid gives the axis, or 0.
fn check_axis<const N: usize>(grid: &Grid<N>, axis: usize) -> Result<usize> {
    let (len, pes, [low, high]) = (grid.shape[axis], grid.pes[axis], grid.edges[axis]);
    if (low == Edge::Periodic) != (high == Edge::Periodic) {
        return Err(error!(
            InvalidArgument,
            "axis {axis} has the edges {low:?} and {high:?}, but must be periodic at both ends or at neither"
        ));
    }
    let Some(lens) = &grid.parts[axis] else {
        return Ok(pes);
    };
    let sum: u128 = lens.iter().map(|&len| len as u128).sum();
    if sum != len as u128 || lens.is_empty() {
        return Err(error!(
            InvalidArgument,
            "the parts {lens:?} do not make up axis {axis}, whose length is {len}"
        ));
    }
    if pes != 0 && pes != lens.len() {
        return Err(error!(
            InvalidArgument,
            "axis {axis} has the parts {lens:?}, but {pes} PEs"
        ));
    }
    Ok(lens.len())
}

/// The grid of `n_pes` that fills in the zeros of `given`, leaves the fewest members without cells, and
/// then has the least surface between parts. A tie goes to cutting the earlier axes, which keeps
/// rows long.
fn choose_pes<const N: usize>(
    shape: [usize; N],
    given: [usize; N],
    n_pes: usize,
) -> Option<[usize; N]> {
    let mut grids = vec![(given, n_pes)];
    for (axis, fixed) in given.into_iter().enumerate() {
        let extend = |(grid, left): ([usize; N], usize)| {
            let fits = move |&pes: &usize| left.is_multiple_of(pes) && [0, pes].contains(&fixed);
            (1..=left).rev().filter(fits).map(move |pes| {
                (
                    from_fn(|at| if at == axis { pes } else { grid[at] }),
                    left / pes,
                )
            })
        };
        grids = grids.into_iter().flat_map(extend).collect();
    }
    let shape = shape.map(|len| len.max(1));
    let cost = |pes: &[usize; N]| {
        let busy = patch::count::<N>(from_fn(|axis| pes[axis].min(shape[axis])));
        let surface =
            |axis: usize| (pes[axis] - 1) as u128 * (patch::count(shape) / shape[axis]) as u128;
        (n_pes - busy, (0..N).map(surface).sum::<u128>())
    };
    let complete = grids.into_iter().filter(|&(_, left)| left == 1);
    complete.map(|(grid, _)| grid).min_by_key(cost)
}

#[cfg(test)]
mod tests {
    use super::choose_pes;

    #[test]
    fn the_chosen_grid_has_the_least_surface() {
        assert_eq!(choose_pes([100, 100], [0, 0], 6), Some([3, 2]));
        assert_eq!(choose_pes([10, 1000], [0, 0], 6), Some([1, 6]));
        assert_eq!(choose_pes([64, 64, 64], [0, 0, 0], 64), Some([4, 4, 4]));
        assert_eq!(choose_pes([64, 64, 64], [1, 0, 0], 12), Some([1, 4, 3]));
        assert_eq!(choose_pes([2, 2], [0, 0], 4), Some([2, 2]));
        assert_eq!(choose_pes([9, 9], [2, 0], 5), None);
    }
}
