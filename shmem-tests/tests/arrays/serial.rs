//! Random layouts, and the serial arrays that distributed ones are compared with.

use fastrand::Rng;
use std::array::from_fn;
use std::ops::Range;
use symheap::Team;
use symheap::array::{Grid, SymArray};
use symheap::ndarray::{ArrayD, Dim, Dimension, IxDyn, Slice};

/// A grid that is left to the library, or given, or cut into parts of any length.
pub fn random_grid<const N: usize>(rng: &mut Rng, shape: [usize; N], n_pes: usize) -> Grid<N> {
    let (mut pes, mut left) = ([1; N], n_pes);
    while let Some(factor) = (2..=left).find(|&factor| left.is_multiple_of(factor)) {
        pes[rng.usize(..N)] *= factor;
        left /= factor;
    }
    let cut = |grid: Grid<N>, axis: usize, rng: &mut Rng| {
        let mut cuts: Vec<_> = (1..pes[axis]).map(|_| rng.usize(..=shape[axis])).collect();
        cuts.extend([0, shape[axis]]);
        cuts.sort_unstable();
        grid.parts(
            axis,
            &Vec::from_iter(cuts.windows(2).map(|ends| ends[1] - ends[0])),
        )
    };
    match rng.u8(..3) {
        0 => Grid::new(shape),
        1 => Grid::new(shape).pes(pes),
        _ => (0..N).fold(Grid::new(shape), |grid, axis| cut(grid, axis, rng)),
    }
}

pub fn random_patch<const N: usize>(rng: &mut Rng, shape: [usize; N]) -> [Range<usize>; N] {
    shape.map(|len| {
        let start = rng.usize(..=len / 2);
        start..rng.usize(len.min(start + 1)..=len)
    })
}

/// Each cell holds its position, counted from 1.
pub fn numbered(shape: &[usize]) -> ArrayD<u64> {
    let values = (1..=shape.iter().product::<usize>() as u64).collect();
    ArrayD::from_shape_vec(IxDyn(shape), values).unwrap()
}

pub fn part<T: Clone>(whole: &ArrayD<T>, patch: &[Range<usize>]) -> ArrayD<T> {
    let cells = whole.slice_each_axis(|axis| Slice::from(patch[axis.axis.0].clone()));
    cells.to_owned()
}

pub fn distributed<const N: usize>(
    team: &Team,
    grid: &Grid<N>,
    whole: &ArrayD<u64>,
) -> SymArray<u64, N>
where
    Dim<[usize; N]>: Dimension,
{
    let mut array = team.alloc_array(grid).unwrap();
    assert!(array.view().iter().all(|&cell| cell == 0));
    array.fill_with(|index| whole[&index[..]]);
    array
}

#[track_caller]
pub fn assert_same<const N: usize>(array: &SymArray<u64, N>, whole: &ArrayD<u64>)
where
    Dim<[usize; N]>: Dimension,
{
    assert_eq!(
        array.view().into_dyn(),
        part(whole, &array.owned()),
        "{array:?}"
    );
}

pub fn random_axes<const N: usize>(rng: &mut Rng) -> [usize; N] {
    let mut axes = from_fn(|axis| axis);
    rng.shuffle(&mut axes);
    axes
}
