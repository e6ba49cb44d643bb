//! Heat spreading over a square plate whose edges are kept cold: a five-point stencil on an array.
//!
//! The plate starts as a sum of sine waves, each of which decays by a known factor at every step,
//! so the result can be checked against a formula.
//!
//! ```text
//! SYMHEAP_NPES=4 cargo run --release --example heat -- --size 2048 --png heat.png
//! ```

#![forbid(unsafe_code)]

mod common;

use std::time::Instant;
use symheap::array::Grid;
use symheap::prelude::*;

/// The share of each neighbour's heat that a cell takes in a step.
const RATE: f64 = 0.2;
/// Half-periods down and across, and amplitude.
const WAVES: [(f64, f64, f64); 3] = [(1.0, 1.0, 1.0), (3.0, 2.0, 0.4), (9.0, 14.0, 0.25)];

/// The true temperature of each cell after some steps.
fn exact(size: usize, steps: usize) -> impl Fn([usize; 2]) -> f64 {
    let angle = std::f64::consts::PI / (size + 1) as f64;
    let waves = WAVES.map(|(down, across, amplitude)| {
        let decay = 1.0 - RATE * (4.0 - 2.0 * (down * angle).cos() - 2.0 * (across * angle).cos());
        let sines = |k: f64| Vec::from_iter((1..=size).map(|at| (k * angle * at as f64).sin()));
        (
            amplitude * decay.powf(steps as f64),
            sines(down),
            sines(across),
        )
    });
    move |[y, x]| waves.iter().map(|(a, ys, xs)| a * ys[y] * xs[x]).sum()
}

/// Computes a row from the three around it, which have a ghost cell at each end and start `old`.
#[inline(never)]
fn relax(new: &mut [f64], old: &[f64]) {
    let cells = |y: usize, x: usize| &old[y * (new.len() + 2) + x..][..new.len()];
    let (up, down, left, right) = (cells(0, 1), cells(2, 1), cells(1, 0), cells(1, 2));
    for (x, here) in cells(1, 1).iter().enumerate() {
        new[x] = (1.0 - 4.0 * RATE) * here + RATE * ((up[x] + down[x]) + (left[x] + right[x]));
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut options = common::Options::new("Heat spreading over a plate, as a stencil.");
    let size = options.count("size", "cells along a side", 1024, [1, 1 << 20]);
    let steps = options.value("steps", "time steps", 1000usize);
    let png = options.path("png", "save the final temperatures as a picture");
    let checkpoint = options.path("checkpoint", "save them as a .npy file");
    let restart = options.path("restart", "start from such a file");
    let done = options.count("done", "time steps before this run", 0, [0, 1 << 60]);
    options.finish();

    let world = symheap::init()?;
    let grid = Grid::new([size, size]).ghosts(1).corners(false);
    let (mut u, mut next) = (world.alloc_array(&grid)?, world.alloc_array(&grid)?);
    u.fill_with(exact(size, done));
    restart.map_or(Ok(()), |path| u.load_npy(path))?;

    world.barrier();
    let started = Instant::now();
    for _ in 0..steps {
        let old = u.with_ghosts();
        let cells = old.as_slice().expect("a padded part is contiguous");
        for (y, row) in next.view_mut().outer_iter_mut().enumerate() {
            let row = row.into_slice().expect("so is a row");
            relax(row, &cells[y * old.ncols()..]);
        }
        std::mem::swap(&mut u, &mut next);
    }
    world.barrier();
    let rate = (size * size) as f64 * steps as f64 / started.elapsed().as_secs_f64() / 1e6;

    next.fill_with(exact(size, done + steps));
    if !world.all((&u.view() - &next.view()).iter().all(|d| d.abs() <= 1e-9)) {
        return Err("cells differ from the exact solution; is --done right?".into());
    }
    // A sum of bit patterns does not depend on the order, and so not on the number of PEs.
    let bits = (u.view()).fold(0, |sum, cell| cell.to_bits().wrapping_add(sum));
    let (checksum, [rows, columns]) = (world.reduce(bits, Sum), u.pes());
    if world.my_pe() == 0 {
        println!("heat: {size} x {size} cells, {steps} steps, {rows} x {columns} PEs");
        println!("verified: checksum {checksum:016x}, {rate:.1} M cell updates/s");
    }
    checkpoint.map_or(Ok(()), |path| u.save_npy(path))?;
    if let Some(path) = png {
        let plate = u.global_phase(|all| (world.my_pe() == 0).then(|| all.get([0..size, 0..size])));
        world.agree(plate.map_or(Ok(()), |plate| common::picture::save(&plate, &path)))?;
    }
    Ok(())
}
