//! Boxes of indices.

use std::array::from_fn;
use std::ops::Range;

/// A range on each axis.
pub(super) type Patch<const N: usize> = [Range<usize>; N];

pub(super) fn whole<const N: usize>(shape: [usize; N]) -> Patch<N> {
    shape.map(|len| 0..len)
}

pub(super) fn shape_of<const N: usize>(patch: &Patch<N>) -> [usize; N] {
    patch.each_ref().map(Range::len)
}

pub(super) fn corner<const N: usize>(patch: &Patch<N>) -> [usize; N] {
    patch.each_ref().map(|range| range.start)
}

/// The number of indices in a shape that is part of an array, and so cannot overflow.
pub(super) fn count<const N: usize>(shape: [usize; N]) -> usize {
    shape.into_iter().fold(1, usize::wrapping_mul)
}

/// The indices that are in both. It may be empty.
pub(super) fn overlap<const N: usize>(a: &Patch<N>, b: &Patch<N>) -> Patch<N> {
    from_fn(|axis| {
        let start = a[axis].start.max(b[axis].start);
        start..a[axis].end.min(b[axis].end).max(start)
    })
}

/// The index that comes at this `position` in row-major order.
pub(super) fn index_at<const N: usize>(shape: [usize; N], mut position: usize) -> [usize; N] {
    let mut index = [0; N];
    for axis in (0..N).rev() {
        (index[axis], position) = (position % shape[axis], position / shape[axis]);
    }
    index
}

/// The inverse of [`index_at`].
pub(super) fn position_of<const N: usize>(shape: [usize; N], index: [usize; N]) -> usize {
    (0..N).fold(0, |position, axis| position * shape[axis] + index[axis])
}

/// In row-major order.
pub(super) fn indices<const N: usize>(
    patch: &Patch<N>,
) -> impl Iterator<Item = [usize; N]> + use<N> {
    let (shape, corner) = (shape_of(patch), corner(patch));
    (0..count(shape)).map(move |position| {
        let within = index_at(shape, position);
        from_fn(|axis| corner[axis] + within[axis])
    })
}

/// Cuts a patch into pieces of at most `limit` indices, but at least one, which follow each other in
/// row-major order.
pub(super) fn pieces<const N: usize>(
    patch: Patch<N>,
    limit: usize,
) -> impl Iterator<Item = Patch<N>> {
    let (shape, mut steps, mut room) = (shape_of(&patch), [1; N], limit);
    for axis in (0..N).rev() {
        steps[axis] = shape[axis].min(room).max(1);
        room /= shape[axis].max(1);
    }
    let counts = from_fn(|axis| shape[axis].div_ceil(steps[axis]));
    indices(&whole(counts)).map(move |piece: [usize; N]| {
        from_fn(|axis| {
            let start = patch[axis].start + piece[axis] * steps[axis];
            start..patch[axis].end.min(start + steps[axis])
        })
    })
}

/// The same items, of which number `i` was number `axes[i]`.
pub(super) fn permuted<T: Clone, const N: usize>(items: &[T; N], axes: [usize; N]) -> [T; N] {
    axes.map(|axis| items[axis].clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_are_bounded_and_follow_each_other() {
        for patch in [[2..5, 1..8, 4..9], [0..1, 3..3, 0..4], [0..9, 0..1, 0..1]] {
            for limit in 0..120 {
                let all: Vec<_> = pieces(patch.clone(), limit).collect();
                assert!(
                    all.iter()
                        .all(|piece| count(shape_of(piece)) <= limit.max(1))
                );
                assert!(all.iter().flat_map(indices).eq(indices(&patch)));
            }
        }
    }
}
