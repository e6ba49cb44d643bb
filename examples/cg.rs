//! Conjugate gradient on the seven-point Poisson matrix of a cube, kept as a sparse matrix in ELLPACK form.
//!
//! Each PE has consecutive rows. A halo plan brings it the entries of other PEs that those rows name,
//! while it multiplies by its own. `--variant pipelined` also overlaps the reductions with that.
//!
//! ```text
//! SYMHEAP_NPES=4 cargo run --release --example cg -- --size 64
//! ```

#![forbid(unsafe_code)]

mod common;

use std::error::Error;
use std::ops::Range;
use std::time::Instant;
use symheap::Halo;
use symheap::prelude::*;

/// The residual's norm at which the iteration stops, relative to the right-hand side's.
const TOLERANCE: f64 = 1e-10;
/// The most entries in a row.
const WIDTH: usize = 7;

/// A PE's rows of the matrix.
struct Matrix {
    /// The columns and values of the entries whose columns are this PE's too, padded with zeros.
    columns: Vec<[u32; WIDTH]>,
    values: Vec<[f64; WIDTH]>,
    /// The row and value of each other entry. Its column is that of the ghost at the same position.
    outer: Vec<(usize, f64)>,
    halo: Halo<f64>,
    ghosts: Vec<f64>,
}

impl Matrix {
    fn poisson(world: &Team, size: usize, rows: Range<usize>) -> symheap::Result<Self> {
        let mut columns = Vec::from_iter((0..rows.len()).map(|row| [row as u32; WIDTH]));
        let mut values = vec![[6.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]; rows.len()];
        let (mut outer, mut needed) = (Vec::new(), Vec::new());
        for (local, row) in rows.clone().enumerate() {
            let neighbours = [1, size, size * size].into_iter().flat_map(|stride| {
                let at = row / stride % size;
                [
                    (at > 0).then(|| row - stride),
                    (at + 1 < size).then(|| row + stride),
                ]
            });
            for (slot, column) in (1..).zip(neighbours.flatten()) {
                if rows.contains(&column) {
                    columns[local][slot] = (column - rows.start) as u32;
                    values[local][slot] = -1.0;
                } else {
                    outer.push((local, -1.0));
                    needed.push(column);
                }
            }
        }
        Ok(Self {
            columns,
            values,
            outer,
            halo: world.alloc_halo(rows.len(), &needed)?,
            ghosts: vec![0.0; needed.len()],
        })
    }

    /// Sets `y` to the matrix times `x`. Collective.
    fn multiply(&mut self, x: &[f64], y: &mut [f64]) {
        let inner = || multiply_rows(&self.columns, &self.values, x, y);
        self.halo.exchange_while(x, &mut self.ghosts, inner);
        for (&(row, value), ghost) in self.outer.iter().zip(&self.ghosts) {
            y[row] += value * ghost;
        }
    }
}

#[inline(never)]
fn multiply_rows(columns: &[[u32; WIDTH]], values: &[[f64; WIDTH]], x: &[f64], y: &mut [f64]) {
    for (y, (columns, values)) in y.iter_mut().zip(columns.iter().zip(values)) {
        *y = (0..WIDTH)
            .map(|slot| values[slot] * x[columns[slot] as usize])
            .sum();
    }
}

/// This PE's share of a dot product.
fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Returns the solution, and the number of iterations that it took, which is at most `limit`.
fn solve(world: &Team, matrix: &mut Matrix, b: &[f64], limit: usize) -> (Vec<f64>, usize) {
    let (mut x, mut r, mut p, mut q) = (vec![0.0; b.len()], b.to_vec(), b.to_vec(), b.to_vec());
    let mut rr = world.reduce(dot(&r, &r), Sum);
    let (goal, mut iterations) = (rr * TOLERANCE * TOLERANCE, 0);
    while rr > goal && iterations < limit {
        matrix.multiply(&p, &mut q);
        let alpha = rr / world.reduce(dot(&p, &q), Sum);
        let mut part = 0.0;
        for ((x, r), (p, q)) in x.iter_mut().zip(&mut r).zip(p.iter().zip(&q)) {
            *x += alpha * p;
            *r -= alpha * q;
            part += *r * *r;
        }
        let before = std::mem::replace(&mut rr, world.reduce(part, Sum));
        let beta = rr / before;
        p.iter_mut().zip(&r).for_each(|(p, r)| *p = r + beta * *p);
        iterations += 1;
    }
    (x, iterations)
}

/// Does the same by Ghysels and Vanroose's method, in which one reduction runs beside each product.
fn solve_pipelined(
    world: &Team,
    matrix: &mut Matrix,
    b: &[f64],
    limit: usize,
) -> (Vec<f64>, usize) {
    let [mut x, mut p, mut s, mut z, mut q, mut w] = [(); 6].map(|()| vec![0.0; b.len()]);
    let mut r = b.to_vec();
    matrix.multiply(&r, &mut w);
    let goal = world.reduce(dot(b, b), Sum) * TOLERANCE * TOLERANCE;
    let (mut before, mut alpha) = (f64::INFINITY, 1.0);
    for iteration in 0..limit {
        let [rr, wr] = symheap::scope(|scope| {
            let sums = world.reduce_nb(scope, [dot(&r, &r), dot(&w, &r)], Sum);
            matrix.multiply(&w, &mut q);
            sums.wait()
        });
        if rr <= goal {
            return (x, iteration);
        }
        let beta = rr / std::mem::replace(&mut before, rr);
        alpha = rr / (wr - beta * rr / alpha);
        for i in 0..b.len() {
            (z[i], s[i], p[i]) = (q[i] + beta * z[i], w[i] + beta * s[i], r[i] + beta * p[i]);
            (x[i], r[i], w[i]) = (
                x[i] + alpha * p[i],
                r[i] - alpha * s[i],
                w[i] - alpha * z[i],
            );
        }
    }
    (x, limit)
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut options = common::Options::new("Conjugate gradient on a 3-D Poisson matrix.");
    let size = options.count("size", "points along an edge of the cube", 64, [1, 1024]);
    let solves = options.count("solves", "times to solve, for timing", 1, [1, 1 << 30]);
    let variant = options.value("variant", "plain or pipelined", String::from("plain"));
    options.finish();
    let solve = match &*variant {
        "plain" => solve,
        "pipelined" => solve_pipelined,
        _ => common::refuse(format_args!(
            "--variant is `{variant}`, but takes plain or pipelined"
        )),
    };

    let world = symheap::init()?;
    let (me, n, total) = (world.my_pe(), world.n_pes(), size.pow(3));
    let rows = me * total / n..(me + 1) * total / n;
    let mut matrix = Matrix::poisson(&world, size, rows.clone())?;
    let exact: Vec<_> = rows
        .map(|row| 1.0 + (row * 7919 % 101) as f64 / 101.0)
        .collect();
    let mut b = vec![0.0; exact.len()];
    matrix.multiply(&exact, &mut b);

    world.barrier();
    let started = Instant::now();
    let solutions = (0..solves).map(|_| solve(&world, &mut matrix, &b, 20 * size));
    let (x, iterations) = solutions.reduce(|_, last| last).expect("there is a solve");
    let micros = started.elapsed().as_secs_f64() * 1e6 / (solves * iterations) as f64;

    let is_right = |(x, exact): (&f64, &f64)| (x - exact).abs() < 1e-6;
    if !world.all(x.iter().zip(&exact).all(is_right)) {
        return Err(format!("the solution is wrong after {iterations} iterations").into());
    }
    if me == 0 {
        println!("cg: {total} unknowns, {n} PEs");
        println!("verified: {iterations} iterations, {micros:.2} us each");
    }
    Ok(())
}
