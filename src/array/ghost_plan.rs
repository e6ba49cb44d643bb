//! Which cells fill which ghost cells.
//!
//! Along one axis, a part with its ghost cells is a sequence of *runs*, each of which shows
//! consecutive cells of one owner. One run from each axis makes a box. So ghost cells come straight
//! from their owners in one exchange, corners too, however wide they are and whatever the edges.

use super::edge::Edge;
use super::grid::Grid;
use super::layout::Layout;
use super::patch;
use super::strided::{self, Cells, Pairing, Window};
use crate::error::{Result, error};
use crate::halo::Link;
use bytemuck::Pod;
use std::array::from_fn;

#[derive(Clone, Copy)]
struct Run {
    /// Where it starts in the padded part.
    at: usize,
    len: usize,
    /// The part that owns its cells.
    owner: usize,
    /// The index in the array of the lowest of them.
    lowest: usize,
    is_reversed: bool,
    is_ghost: bool,
}

/// The boxes of the messages between this member and one partner.
pub(super) struct Route<const N: usize> {
    /// From this member's cells into the message that it sends in a refresh.
    pub lent: Vec<Pairing<N>>,
    /// From the message that it receives then into its ghost cells.
    pub shown: Vec<Pairing<N>>,
}

pub(super) struct GhostPlan<T, const N: usize> {
    /// One for each link.
    pub routes: Vec<Route<N>>,
    /// From this member's cells to its own ghost cells.
    pub own: Vec<Pairing<N>>,
    /// Slabs that together are all the ghost cells.
    rim: Vec<Window<N>>,
    /// The slabs beyond edges that are open or constant, in the order of their axes.
    constants: Vec<(Window<N>, T)>,
}

impl<T: Pod, const N: usize> GhostPlan<T, N> {
    pub fn new(grid: &Grid<N>, layout: &Layout<N>, me: usize) -> Result<(Self, Vec<Link>)> {
        let (rim, constants) = slabs(grid, layout, me)?;
        let runs: [Vec<_>; N] = from_fn(|axis| {
            (0..layout.pes[axis])
                .map(|part| runs(layout, grid.edges[axis], axis, part))
                .collect()
        });
        let boxes = |owner, viewer| boxes(layout, &runs, grid.corners, owner, viewer);
        let (mut routes, mut links) = (Vec::new(), Vec::new());
        for pe in (0..patch::count(layout.pes)).filter(|&pe| pe != me) {
            let (lent, out) = packed(boxes(me, pe).iter().map(|&[cells, _]| cells));
            let (shown, back) = packed(boxes(pe, me).iter().map(|&[_, ghosts]| ghosts));
            if out + back > 0 {
                let shown = shown.iter().map(Pairing::back).collect();
                routes.push(Route { lent, shown });
                links.push(Link {
                    pe,
                    sends: [out, back],
                });
            }
        }
        let own = (boxes(me, me).iter())
            .map(|&[cells, ghosts]| Pairing::new(cells, ghosts))
            .collect();
        Ok((
            Self {
                routes,
                own,
                rim,
                constants,
            },
            links,
        ))
    }

    pub fn fill_ghosts(&self, cells: &mut [T], value: T) {
        self.rim
            .iter()
            .for_each(|&slab| strided::fill(slab, cells, value));
    }

    pub fn fill_edges(&self, cells: &mut [T]) {
        (self.constants.iter()).for_each(|&(slab, value)| strided::fill(slab, cells, value));
    }

    pub fn copy_own(&self, cells: &mut [T]) {
        self.own
            .iter()
            .for_each(|pairing| pairing.copy(Cells::Within(cells)));
    }
}

fn runs<const N: usize>(
    layout: &Layout<N>,
    edges: [Edge; 2],
    axis: usize,
    part: usize,
) -> Vec<Run> {
    let (range, width, len) = (
        layout.range(axis, part),
        layout.ghosts[axis],
        layout.shape[axis],
    );
    let mut runs = Vec::<Run>::new();
    for at in (0..width).chain(width + range.len()..2 * width + range.len()) {
        let cell = match (range.start + at) as i128 - width as i128 {
            index @ ..0 => edges[0].source(index, len),
            index if index >= len as i128 => edges[1].source(index, len),
            index => Some(index as usize),
        };
        let Some(cell) = cell else { continue };
        let owner = layout.part_with(axis, cell);
        match runs
            .last_mut()
            .filter(|run| run.at + run.len == at && run.owner == owner)
        {
            Some(run) if !run.is_reversed && cell == run.lowest + run.len => run.len += 1,
            Some(run) if (run.is_reversed || run.len == 1) && cell + 1 == run.lowest => {
                (run.lowest, run.len, run.is_reversed) = (cell, run.len + 1, true);
            }
            _ => runs.push(Run {
                at,
                len: 1,
                owner,
                lowest: cell,
                is_reversed: false,
                is_ghost: true,
            }),
        }
    }
    if !range.is_empty() {
        let (len, lowest) = (range.len(), range.start);
        runs.push(Run {
            at: width,
            len,
            owner: part,
            lowest,
            is_reversed: false,
            is_ghost: false,
        });
    }
    runs
}

/// Each box of the `owner`'s cells that the `viewer` shows, with the ghost cells that show it.
fn boxes<const N: usize>(
    layout: &Layout<N>,
    runs: &[Vec<Vec<Run>>; N],
    corners: bool,
    owner: usize,
    viewer: usize,
) -> Vec<[Window<N>; 2]> {
    let (from, to) = (layout.coordinates(owner), layout.coordinates(viewer));
    let runs: [Vec<_>; N] = from_fn(|axis| {
        runs[axis][to[axis]]
            .iter()
            .filter(|run| run.owner == from[axis])
            .collect()
    });
    let is_ghost = |runs: &[&Run; N]| match runs.iter().filter(|run| run.is_ghost).count() {
        0 => false,
        axes => corners || axes == 1,
    };
    let windows = |runs: [&Run; N]| {
        let cells = layout.window(owner, &runs.map(|run| run.lowest..run.lowest + run.len));
        let ghosts = Window::whole(layout.padded(viewer)).part(runs.map(|run| run.at), cells.shape);
        let reversed = (0..N).filter(|&axis| runs[axis].is_reversed);
        [reversed.fold(cells, Window::reversed), ghosts]
    };
    patch::indices(&runs.each_ref().map(|runs| 0..runs.len()))
        .map(|choice| from_fn(|axis| runs[axis][choice[axis]]))
        .filter(is_ghost)
        .map(windows)
        .collect()
}

/// Pairs each window with its place in a message, and returns that message's length too.
fn packed<const N: usize>(windows: impl Iterator<Item = Window<N>>) -> (Vec<Pairing<N>>, usize) {
    let (mut pairings, mut first) = (Vec::new(), 0);
    for window in windows {
        pairings.push(Pairing::new(
            window,
            Window {
                first,
                ..Window::whole(window.shape)
            },
        ));
        first += window.len();
    }
    (pairings, first)
}

type Slabs<T, const N: usize> = (Vec<Window<N>>, Vec<(Window<N>, T)>);

/// A member's rim and constants.
fn slabs<T: Pod, const N: usize>(
    grid: &Grid<N>,
    layout: &Layout<N>,
    me: usize,
) -> Result<Slabs<T, N>> {
    let (padded, owned) = (layout.padded(me), layout.owned_by(me));
    let (mut rim, mut constants) = (Vec::new(), Vec::new());
    for axis in 0..N {
        let slab = |end: usize, depth: usize| {
            let (mut corner, mut shape) = ([0; N], padded);
            (corner[axis], shape[axis]) = (end * (padded[axis] - depth), depth);
            Window::whole(padded).part(corner, shape)
        };
        let width = layout.ghosts[axis];
        let to_edge = [owned[axis].start, layout.shape[axis] - owned[axis].end];
        for (end, edge) in grid.edges[axis].into_iter().enumerate() {
            rim.push(slab(end, width));
            let value = match edge {
                Edge::Periodic | Edge::Mirror if layout.shape[axis] > 0 => continue,
                Edge::Constant(constant) => constant.get().ok_or_else(|| {
                    let (found, needed) = (constant.type_name, std::any::type_name::<T>());
                    error!(InvalidArgument, "an edge of axis {axis} holds a constant of type {found}, but the elements have type {needed}")
                })?,
                _ => T::zeroed(),
            };
            constants.push((slab(end, width.saturating_sub(to_edge[end])), value));
        }
    }
    Ok((rim, constants))
}
