//! A matrix product C = A·B by van de Geijn and Watts's SUMMA, on a grid of PEs.
//!
//! Each PE has one block of each matrix. Panels of A are broadcast along the grid's rows and panels
//! of B along its columns, and each PE's threads add their product to its block of C. Rows and
//! columns are teams, and each allocates its own panel, of its own size.
//!
//! ```text
//! SYMHEAP_NPES=4 cargo run --release --features rayon --example summa -- --size 2048
//! ```

#![forbid(unsafe_code)]

mod common;

use ndarray::linalg::general_mat_mul;
use ndarray::{Array1, Array2, ArrayView2, ArrayViewMut2, Axis};
use std::error::Error;
use std::ops::Range;
use std::time::Instant;
use symheap::prelude::*;
use symheap::rayon::{self, prelude::*};

/// The matrices hold small whole numbers, so the product is exact in any order.
fn block(seed: usize, rows: Range<usize>, columns: Range<usize>) -> Array2<f64> {
    Array2::from_shape_fn((rows.len(), columns.len()), |(i, j)| {
        entry(seed, rows.start + i, columns.start + j)
    })
}

fn entry(seed: usize, i: usize, j: usize) -> f64 {
    let mixed = (seed << 40 | i << 20 | j).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed >> 60) as f64 - 7.0
}

/// The indices that a member of a row or a column has, out of `size`.
fn share(team: &Team, member: usize, size: usize) -> Range<usize> {
    member * size / team.n_pes()..(member + 1) * size / team.n_pes()
}

/// The member that has `index`, and its indices.
fn owner(team: &Team, index: usize, size: usize) -> (usize, Range<usize>) {
    let member = ((index + 1) * team.n_pes() - 1) / size;
    (member, share(team, member, size))
}

/// Broadcasts the root's `part` through `panel`.
fn broadcast<'a, 'b>(
    team: &Team,
    root: usize,
    panel: &'a mut [f64],
    shape: (usize, usize),
    part: impl FnOnce() -> ArrayView2<'b, f64>,
) -> ArrayView2<'a, f64> {
    let panel = &mut panel[..shape.0 * shape.1];
    if team.my_pe() == root {
        let view = ArrayViewMut2::from_shape(shape, panel);
        view.expect("the panel has that size").assign(&part());
    }
    team.broadcast_in_place(panel, root);
    ArrayView2::from_shape(shape, panel).expect("the panel has that size")
}

/// `c += a·b`, with a band of rows for each thread.
fn multiply(a: ArrayView2<f64>, b: ArrayView2<f64>, c: &mut Array2<f64>) {
    let band = c.nrows().div_ceil(rayon::current_num_threads()).max(1);
    let bands = a.axis_chunks_iter(Axis(0), band);
    let bands: Vec<_> = bands.zip(c.axis_chunks_iter_mut(Axis(0), band)).collect();
    (bands.into_par_iter()).for_each(|(a, mut c)| general_mat_mul(1.0, &a, &b, 1.0, &mut c));
}

/// Freivalds's check of one block: C·x must be A·(B·x).
fn is_right(c: &Array2<f64>, rows: Range<usize>, columns: Range<usize>, size: usize) -> bool {
    let x: Array1<_> = columns.clone().map(|j| entry(2, 0, j) + 8.0).collect();
    let bx: Array1<_> = (0..size)
        .map(|k| block(1, k..k + 1, columns.clone()).row(0).dot(&x))
        .collect();
    rows.zip(c.rows())
        .all(|(i, row)| row.dot(&x) == block(0, i..i + 1, 0..size).row(0).dot(&bx))
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut options = common::Options::new("A matrix product on row and column teams.");
    let size = options.count("size", "rows of each matrix", 1024, [1, 1 << 20]);
    let width = options.count("panel", "columns in a panel", 256, [1, 1 << 20]);
    options.finish();

    let world = symheap::init()?;
    let n = world.n_pes();
    let across = (1..=n.isqrt()).rfind(|&d| n.is_multiple_of(d)).unwrap_or(1);
    let (row, column) = world.split_2d(across)?;
    let rows = share(&column, column.my_pe(), size);
    let columns = share(&row, row.my_pe(), size);

    let mut a_panel = row.alloc_slice::<f64>(rows.len() * width.min(size))?;
    let mut b_panel = column.alloc_slice::<f64>(width.min(size) * columns.len())?;
    let [a, b] = [0, 1].map(|seed| block(seed, rows.clone(), columns.clone()));
    let mut c = Array2::zeros(a.dim());

    world.barrier();
    let started = Instant::now();
    a_panel.par_exclusive_phase(|a_panel| {
        b_panel.exclusive_phase(|b_panel| {
            let mut k = 0;
            while k < size {
                let ((a_root, a_has), (b_root, b_has)) =
                    (owner(&row, k, size), owner(&column, k, size));
                let end = (k + width).min(a_has.end).min(b_has.end);
                let a_part = broadcast(&row, a_root, a_panel, (rows.len(), end - k), || {
                    a.slice_axis(Axis(1), (k - a_has.start..end - a_has.start).into())
                });
                let b_part = broadcast(&column, b_root, b_panel, (end - k, columns.len()), || {
                    b.slice_axis(Axis(0), (k - b_has.start..end - b_has.start).into())
                });
                multiply(a_part, b_part, &mut c);
                k = end;
            }
        });
    });
    let seconds = world.reduce(started.elapsed().as_secs_f64(), Max);

    let wrong = world.reduce(usize::from(!is_right(&c, rows, columns, size)), Sum);
    if wrong > 0 {
        return Err(format!("{wrong} blocks of the product are wrong").into());
    }
    if world.my_pe() == 0 {
        println!(
            "summa: {size} x {size} on {} x {across} PEs of {} threads: {seconds:.3} s, {:.1} GFLOP/s",
            n / across,
            world.thread_pool().current_num_threads(),
            2e-9 * (size as f64).powi(3) / seconds,
        );
        println!("verified");
    }
    Ok(())
}
