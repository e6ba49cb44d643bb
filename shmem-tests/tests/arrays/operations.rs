//! Every operation on arrays, on random shapes and layouts.

use crate::serial::*;
use fastrand::Rng;
use shmem_tests::memory_status;
use std::array::from_fn;
use std::ops::Range;
use symheap::array::{Edge, Grid, SymArray, with_ghosts_while};
use symheap::ndarray::{ArrayD, Dim, Dimension, IxDyn, Slice, indices};
use symheap::prelude::*;
use symheap::testing::Job;

struct Ghosts<const N: usize> {
    shape: [usize; N],
    widths: [usize; N],
    /// Each end's edge, and the value that it holds if it shows no cells.
    ends: [[(Edge, u64); 2]; N],
    corners: bool,
}

impl<const N: usize> Ghosts<N> {
    fn random(rng: &mut Rng, shape: [usize; N]) -> Self {
        let end = |rng: &mut Rng| match (rng.u8(..3), rng.u64(1 << 40..)) {
            (0, _) => (Edge::Open, 0),
            (1, _) => (Edge::Mirror, 0),
            (_, value) => (Edge::constant(value), value),
        };
        Self {
            shape,
            widths: from_fn(|_| rng.usize(..[0, 12, 6, 3, 2, 2, 2][N])),
            ends: from_fn(|_| {
                if rng.bool() {
                    [(Edge::Periodic, 0); 2]
                } else {
                    [end(rng), end(rng)]
                }
            }),
            corners: rng.bool(),
        }
    }

    fn on(&self, grid: Grid<N>) -> Grid<N> {
        let grid = grid.ghosts(self.widths).corners(self.corners);
        (0..N).fold(grid, |grid, axis| {
            grid.ends(axis, self.ends[axis][0].0, self.ends[axis][1].0)
        })
    }

    /// For each index of a padded part that has a meaning, the cell that it shows or the value that it holds.
    fn meanings(&self, owned: &[Range<usize>; N]) -> Vec<(IxDyn, Result<IxDyn, u64>)> {
        let padded: [usize; N] = from_fn(|axis| owned[axis].len() + 2 * self.widths[axis]);
        let meaning = |at: IxDyn| {
            let (mut cell, mut held, mut outside) = ([0; N], None, 0);
            for axis in 0..N {
                let len = self.shape[axis] as isize;
                let mut index =
                    (owned[axis].start + at[axis]) as isize - self.widths[axis] as isize;
                outside += usize::from(!owned[axis].contains(&(index as usize)));
                let (edge, value) = self.ends[axis][usize::from(index >= 0)];
                while !(0..len).contains(&index) {
                    index = match edge {
                        Edge::Periodic if len > 0 => index - index.signum() * len,
                        Edge::Mirror if len > 0 && index < 0 => -1 - index,
                        Edge::Mirror if len > 0 => 2 * len - 1 - index,
                        _ => {
                            held = Some(value);
                            break;
                        }
                    };
                }
                cell[axis] = index as usize;
            }
            (self.corners || outside < 2).then(|| (at, held.map_or(Ok(IxDyn(&cell)), Err)))
        };
        indices(IxDyn(&padded))
            .into_iter()
            .filter_map(meaning)
            .collect()
    }
}

fn check_layout<const N: usize>(array: &SymArray<u64, N>, whole: &ArrayD<u64>) {
    let parts: Vec<_> = (0..array.team().n_pes())
        .map(|pe| array.owned_by(pe))
        .collect();
    for index in indices(whole.raw_dim()) {
        let has = |&pe: &usize| (0..N).all(|axis| parts[pe][axis].contains(&index[axis]));
        assert!(
            (0..parts.len())
                .filter(has)
                .eq([array.owner(from_fn(|axis| index[axis]))])
        );
    }
}

fn check_ghosts<const N: usize>(
    array: &mut SymArray<u64, N>,
    whole: &mut ArrayD<u64>,
    ghosts: &Ghosts<N>,
) where
    Dim<[usize; N]>: Dimension,
{
    let (me, n) = (array.team().my_pe(), array.team().n_pes());
    let share = |pe: usize, at: &[usize]| at.iter().fold(pe + 1, |sum, at| sum * 3 + at) as u64;
    for _ in 0..2 {
        let (meanings, padded) = (
            ghosts.meanings(&array.owned()),
            array.with_ghosts().into_dyn(),
        );
        for (at, meaning) in meanings {
            assert_eq!(
                padded[&at],
                meaning.map_or_else(|value| value, |cell| whole[cell]),
                "{at:?}"
            );
        }
        array.accumulate_ghosts(Sum, 0, |padded| {
            (padded.into_dyn().indexed_iter_mut())
                .for_each(|(at, cell)| *cell += share(me, at.slice()));
        });
        for pe in 0..n {
            for (at, meaning) in ghosts.meanings(&array.owned_by(pe)) {
                meaning
                    .into_iter()
                    .for_each(|cell| whole[cell] += share(pe, at.slice()));
            }
        }
        assert_same(array, whole);
    }
}

fn check_patches<const N: usize>(
    array: &mut SymArray<u64, N>,
    whole: &mut ArrayD<u64>,
    rng: &mut Rng,
) where
    Dim<[usize; N]>: Dimension,
{
    let (me, n) = (array.team().my_pe(), array.team().n_pes());
    let patches: Vec<_> = (0..n).map(|_| random_patch(rng, array.shape())).collect();
    let (mine, writer) = (patches[me].clone(), rng.usize(..n));
    // In column-major order, as a view need not be dense in rows.
    let values = |pe: usize| {
        numbered(&Vec::from_iter(patches[pe].iter().rev().map(Range::len))).reversed_axes()
    };
    let mut own = values(me).into_dimensionality().unwrap();
    array.global_phase(|all| all.apply(Sum, mine.clone(), own.view()));
    array.global_phase(|all| (me == writer).then(|| all.put(mine.clone(), own.view())));
    let mut change = |pe: usize, keeps: u64| {
        let mut cells =
            whole.slice_each_axis_mut(|axis| Slice::from(patches[pe][axis.axis.0].clone()));
        cells.zip_mut_with(&values(pe), |cell, value| *cell = keeps * *cell + value);
    };
    (0..n).for_each(|pe| change(pe, 1));
    change(writer, 0);
    assert_same(array, whole);
    array.global_phase(|all| {
        all.get_into(mine.clone(), own.view_mut());
        assert_eq!(all.get(mine.clone()), own);
        if let Some(&last) = whole.last() {
            assert_eq!(all.at(all.shape().map(|len| len - 1)).get(), last);
        }
    });
    assert_eq!(own.into_dyn(), part(whole, &mine));
}

fn check_random<const N: usize>(team: &Team, seed: u64)
where
    Dim<[usize; N]>: Dimension,
{
    let rng = &mut Rng::with_seed(seed);
    let shortest = usize::from(seed % 8 != 7);
    let shape = from_fn(|_| rng.usize(shortest..[0, 30, 40, 8, 5, 4, 3][N]));
    let (ghosts, mut whole) = (Ghosts::random(rng, shape), numbered(&shape));
    let mut array = distributed(
        team,
        &ghosts.on(random_grid(rng, shape, team.n_pes())),
        &whole,
    );
    check_layout(&array, &whole);
    check_ghosts(&mut array, &mut whole, &ghosts);
    check_patches(&mut array, &mut whole, rng);

    let axes = random_axes::<N>(rng);
    let grid = random_grid(rng, axes.map(|axis| shape[axis]), team.n_pes());
    let mut other = team.alloc_array(&grid.ghosts(rng.usize(..2))).unwrap();
    other.copy_from_permuted(&array, axes);
    assert_same(&other, &whole.permuted_axes(&axes[..]));
}

fn check_several_at_once(world: &Team) {
    let grid = Grid::new([7]).ghosts(1).periodic([true]);
    let [mut a, mut b] = [(); 2].map(|()| distributed(world, &grid, &numbered(&[7])));
    let mut c = world
        .alloc_array::<u8, 1>(&grid.edges([Edge::constant(9u8)]))
        .unwrap();
    let ([owned], mut seen) = (a.owned(), 0);
    let ([a, b], c) = with_ghosts_while(([&mut a, &mut b], &mut c), |([a, _], _)| seen = a.len());
    assert_eq!((seen, a), (owned.len(), b));
    assert_eq!(a[0], (owned.start as u64 + 6) % 7 + 1);
    assert_eq!(c[0], if owned.start == 0 { 9 } else { 0 });
}

#[test]
fn arrays_match_serial_ones_on_random_shapes_and_layouts() {
    Job::new().pes([1, 3, 6]).run(|world| {
        let half = world
            .split(world.my_pe() % 2, world.n_pes() - world.my_pe())
            .unwrap();
        for seed in shmem_tests::seeds(0..16) {
            let team = if seed % 4 == 0 { &half } else { world };
            check_random::<1>(team, seed);
            check_random::<2>(team, seed);
            check_random::<3>(team, seed);
            match seed % 8 {
                1 => check_random::<4>(team, seed),
                2 => check_random::<5>(team, seed),
                3 => check_random::<6>(team, seed),
                _ => {}
            }
        }
        check_several_at_once(world);
    });
}

#[test]
fn a_transpose_of_many_pieces_is_right() {
    Job::new().run(|world| {
        let whole = numbered(&[900, 1001]);
        let rows = distributed(
            world,
            &Grid::new([900, 1001]).parts(0, &[700, 0, 200]),
            &whole,
        );
        let mut columns = world
            .alloc_array(&Grid::new([1001, 900]).pes([0, 1]))
            .unwrap();
        columns.copy_from_permuted(&rows, [1, 0]);
        assert_same(&columns, &whole.reversed_axes());
    });
}

#[test]
fn a_member_pays_memory_only_for_its_own_part() {
    Job::new().run(|world| {
        let (before, len) = (memory_status("RssShmem"), 64 << 20);
        let grid = Grid::new([len + 8]).parts(0, &[len, 8, 0]).ghosts(2);
        let mut array = world.alloc_array::<u8, 1>(&grid).unwrap();
        array.view_mut().into_slice().unwrap().fill(1);
        array.with_ghosts();
        let grown = memory_status("RssShmem") - before;
        assert_eq!(grown > len / 8, world.my_pe() == 0, "{grown}");
    });
}
