//! Boxes of cells in flat memory, and the one routine that copies or folds one into another.

use super::patch;
use std::array::from_fn;
use std::ptr;

/// A transposing copy works on squares with this many cells a side, so that it uses whole cache lines.
const TILE: usize = 32;

/// Where the cells of a box lie in a slice.
#[derive(Clone, Copy, Debug)]
pub(super) struct Window<const N: usize> {
    pub first: usize,
    pub shape: [usize; N],
    /// From a cell to the next along each axis.
    pub steps: [isize; N],
}

impl<const N: usize> Window<N> {
    /// A slice in row-major order.
    pub fn whole(shape: [usize; N]) -> Self {
        let steps = from_fn(|axis| shape[axis + 1..].iter().product::<usize>() as isize);
        Self {
            first: 0,
            shape,
            steps,
        }
    }

    pub fn len(&self) -> usize {
        patch::count(self.shape)
    }

    pub fn position(&self, index: [usize; N]) -> usize {
        let offset: isize = (0..N)
            .map(|axis| index[axis] as isize * self.steps[axis])
            .sum();
        self.first.wrapping_add_signed(offset)
    }

    pub fn part(&self, corner: [usize; N], shape: [usize; N]) -> Self {
        Self {
            first: self.position(corner),
            shape,
            ..*self
        }
    }

    /// The same cells, which are not none, in reverse along `axis`.
    pub fn reversed(mut self, axis: usize) -> Self {
        self.first = self.position(from_fn(
            |at| if at == axis { self.shape[at] - 1 } else { 0 },
        ));
        self.steps[axis] = -self.steps[axis];
        self
    }

    pub fn permuted(&self, axes: [usize; N]) -> Self {
        let (shape, steps) = (
            patch::permuted(&self.shape, axes),
            patch::permuted(&self.steps, axes),
        );
        Self {
            shape,
            steps,
            ..*self
        }
    }

    /// The length of a slice that has all its cells, of which there are some.
    fn extent(&self) -> usize {
        let span = |axis: usize| (self.shape[axis] - 1) as i128 * self.steps[axis] as i128;
        let reach = |side: fn(i128, i128) -> i128| {
            self.first as i128 + (0..N).map(|axis| side(span(axis), 0)).sum::<i128>()
        };
        assert!(reach(i128::min) >= 0);
        usize::try_from(reach(i128::max) + 1).expect("a window lies in memory")
    }
}

/// Pairs the cells of two windows of one shape. In each array of two, the source comes first.
#[derive(Clone, Copy)]
pub(super) struct Pairing<const N: usize> {
    firsts: [usize; 2],
    extents: [usize; 2],
    /// Each axis's length and steps, innermost first. Axes that continue each other are merged, and
    /// those that are left over have length 1.
    axes: [(usize, [isize; 2]); N],
}

impl<const N: usize> Pairing<N> {
    pub fn new(from: Window<N>, to: Window<N>) -> Self {
        assert_eq!(from.shape, to.shape);
        let (firsts, mut axes, mut used) = ([from.first, to.first], [(1, [1; 2]); N], 0);
        if from.len() == 0 {
            return Self {
                firsts: [0; 2],
                extents: [0; 2],
                axes: [(0, [1; 2]); N],
            };
        }
        for axis in (0..N).rev().filter(|&axis| from.shape[axis] > 1) {
            let (len, steps) = (from.shape[axis], [from.steps[axis], to.steps[axis]]);
            match axes[..used].last_mut() {
                Some((inner, by)) if by.map(|step| step * *inner as isize) == steps => {
                    *inner *= len
                }
                _ => (axes[used], used) = ((len, steps), used + 1),
            }
        }
        // The axis along which the source is dense goes next to the innermost, for the tiles.
        if let Some(dense) = (2..used).find(|&at| axes[at].1[0] == 1) {
            axes[1..=dense].rotate_right(1);
        }
        Self {
            firsts,
            extents: [from.extent(), to.extent()],
            axes,
        }
    }

    /// From the destination to the source.
    pub fn back(&self) -> Self {
        let swap = |[from, to]: [usize; 2]| [to, from];
        let axes = self.axes.map(|(len, [from, to])| (len, [to, from]));
        Self {
            firsts: swap(self.firsts),
            extents: swap(self.extents),
            axes,
        }
    }

    /// Gives `visit` each run of cells that is consecutive in both: its starts and its length.
    pub fn for_each_run(&self, mut visit: impl FnMut([usize; 2], usize)) {
        self.for_each_row(|firsts, len, steps| match steps {
            [1, 1] => visit(firsts, len),
            _ => (0..len).for_each(|at| visit(advanced(firsts, at, steps), 1)),
        });
    }

    /// Gives `visit` each row's starts, length and steps.
    #[inline(always)]
    fn for_each_row(&self, mut visit: impl FnMut([usize; 2], usize, [isize; 2])) {
        let ((len, steps), (rows, pitches)) = (
            self.axes[0],
            self.axes.get(1).copied().unwrap_or((1, [0; 2])),
        );
        let outer = self.axes.get(2..).unwrap_or_default();
        let is_transposing = rows > 1 && steps != [1, 1] && pitches.contains(&1);
        for mut plane in 0..outer.iter().map(|axis| axis.0).product() {
            let mut corner = self.firsts;
            for &(len, steps) in outer.iter().filter(|axis| axis.0 > 1) {
                (corner, plane) = (advanced(corner, plane % len, steps), plane / len);
            }
            if !is_transposing {
                (0..rows).for_each(|row| visit(advanced(corner, row, pitches), len, steps));
                continue;
            }
            for top in (0..rows).step_by(TILE) {
                for left in (0..len).step_by(TILE) {
                    let (tile, width) = (advanced(corner, left, steps), TILE.min(len - left));
                    for row in top..rows.min(top + TILE) {
                        visit(advanced(tile, row, pitches), width, steps);
                    }
                }
            }
        }
    }

    #[inline]
    pub fn copy<T: Copy>(&self, cells: Cells<T>) {
        let (from, to) = cells.checked(self.extents);
        self.for_each_row(|[source, target], len, steps| {
            // SAFETY: a row lies within the extents.
            unsafe {
                match steps {
                    [1, 1] => ptr::copy(from.add(source), to.add(target), len),
                    _ => fold_row(from.add(source), to.add(target), len, steps, |_, new| new),
                }
            }
        });
    }

    /// Replaces each cell of the destination by `fold` of it and its source, always in the same order.
    #[inline]
    pub fn fold<T: Copy>(&self, cells: Cells<T>, fold: impl Fn(T, T) -> T) {
        let (from, to) = cells.checked(self.extents);
        self.for_each_row(|[source, target], len, steps| {
            // SAFETY: a row lies within the extents.
            unsafe { fold_row(from.add(source), to.add(target), len, steps, &fold) }
        });
    }
}

/// Sets the cells of a window to `value`.
pub(super) fn fill<T: Copy, const N: usize>(window: Window<N>, cells: &mut [T], value: T) {
    let same = Window {
        first: 0,
        steps: [0; N],
        ..window
    };
    Pairing::new(same, window).copy(Cells::Apart(&[value], cells));
}

/// The memory of a [`Pairing`].
pub(super) enum Cells<'a, T> {
    /// The source and the destination.
    Apart(&'a [T], &'a mut [T]),
    Within(&'a mut [T]),
}

impl<T> Cells<'_, T> {
    #[inline(always)]
    fn checked(self, extents: [usize; 2]) -> (*const T, *mut T) {
        let (from, to) = match self {
            Self::Apart(from, to) => (ptr::from_ref(from), ptr::from_mut(to)),
            Self::Within(both) => {
                let both = ptr::from_mut(both);
                (both.cast_const(), both)
            }
        };
        assert!(extents[0] <= from.len() && extents[1] <= to.len());
        (from.cast(), to.cast())
    }
}

#[inline(always)]
fn advanced(firsts: [usize; 2], count: usize, steps: [isize; 2]) -> [usize; 2] {
    from_fn(|side| firsts[side].wrapping_add_signed(count as isize * steps[side]))
}

/// # Safety
/// `len` cells at these steps may be read from `from`, and read and written at `to`.
#[inline(always)]
unsafe fn fold_row<T: Copy>(
    from: *const T,
    to: *mut T,
    len: usize,
    steps: [isize; 2],
    fold: impl Fn(T, T) -> T,
) {
    for at in 0..len as isize {
        // SAFETY: the conditions are the caller's.
        unsafe {
            let cell = to.offset(at * steps[1]);
            *cell = fold(*cell, *from.offset(at * steps[0]));
        }
    }
}
