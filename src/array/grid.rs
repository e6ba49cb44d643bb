//! What a program asks of an array.

use super::edge::Edge;

/// The shape of an array, how it is cut among a team's members, and its ghost cells.
///
/// ```
/// use symheap::array::{Edge, Grid};
/// let channel = Grid::new([64, 64, 256])
///     .ghosts([1, 1, 2])
///     .corners(false)
///     .edges([Edge::Mirror, Edge::Mirror, Edge::Periodic])
///     .ends(0, Edge::constant(1.0), Edge::Open);
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Grid<const N: usize> {
    pub(super) shape: [usize; N],
    pub(super) ghosts: [usize; N],
    pub(super) corners: bool,
    /// The low and the high end of each axis.
    pub(super) edges: [[Edge; 2]; N],
    /// 0 where the library chooses.
    pub(super) pes: [usize; N],
    pub(super) parts: [Option<Vec<usize>>; N],
}

mod sealed {
    /// One width for all axes, or one for each.
    pub trait Widths<const N: usize> {
        fn each(self) -> [usize; N];
    }

    impl<const N: usize> Widths<N> for usize {
        fn each(self) -> [usize; N] {
            [self; N]
        }
    }

    impl<const N: usize> Widths<N> for [usize; N] {
        fn each(self) -> [usize; N] {
            self
        }
    }
}

impl<const N: usize> Grid<N> {
    /// An array of this shape with no ghost cells. The members form the grid that cuts the fewest
    /// cells apart, and along each axis their parts differ by at most one.
    pub fn new(shape: [usize; N]) -> Self {
        Self {
            shape,
            ghosts: [0; N],
            corners: true,
            edges: [[Edge::Open; 2]; N],
            pes: [0; N],
            parts: [const { None }; N],
        }
    }

    /// Sets the width of the ghost cells: a `usize` for all axes, or an array with one for each.
    /// It may be more than a neighbour's part.
    pub fn ghosts(self, widths: impl sealed::Widths<N>) -> Self {
        Self {
            ghosts: widths.each(),
            ..self
        }
    }

    /// Says whether ghost cells that lie outside the part on several axes are refreshed and
    /// accumulated, as they are by default. If not, their values mean nothing.
    pub fn corners(self, corners: bool) -> Self {
        Self { corners, ..self }
    }

    /// Sets what lies beyond both ends of each axis.
    pub fn edges(self, edges: [Edge; N]) -> Self {
        Self {
            edges: edges.map(|edge| [edge; 2]),
            ..self
        }
    }

    /// Short for [`edges`](Self::edges) that are periodic or open.
    pub fn periodic(self, axes: [bool; N]) -> Self {
        self.edges(axes.map(|is| if is { Edge::Periodic } else { Edge::Open }))
    }

    /// Sets what lies below the first cell of `axis`, and what above the last.
    ///
    /// # Panics
    /// If there is no such axis.
    #[track_caller]
    pub fn ends(mut self, axis: usize, low: Edge, high: Edge) -> Self {
        self.edges[checked::<N>(axis)] = [low, high];
        self
    }

    /// Sets the number of members along each axis; 0 leaves that to the library. Ranks run fastest
    /// along the last axis.
    pub fn pes(self, pes: [usize; N]) -> Self {
        Self { pes, ..self }
    }

    /// Cuts `axis` into parts of these lengths, which may be 0. That fixes its number of members.
    ///
    /// # Panics
    /// If there is no such axis.
    #[track_caller]
    pub fn parts(mut self, axis: usize, lens: &[usize]) -> Self {
        self.parts[checked::<N>(axis)] = Some(lens.into());
        self
    }

    /// What members compare.
    pub(super) fn facts(&self) -> [String; 6] {
        let corners = if self.corners {
            "corners"
        } else {
            "no corners"
        };
        [
            format!("the shape {:?}", self.shape),
            format!("the grid of PEs {:?}", self.pes),
            format!("the parts {:?}", self.parts),
            format!("ghosts of {:?}", self.ghosts),
            format!("ghosts with {corners}"),
            format!("the edges {:?}", self.edges),
        ]
    }
}

#[track_caller]
fn checked<const N: usize>(axis: usize) -> usize {
    assert!(
        axis < N,
        "axis {axis} is out of range for a grid of {N} dimensions"
    );
    axis
}
