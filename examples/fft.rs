//! A two-dimensional Fourier transform. Each PE has whole rows: it transforms them, the array is
//! transposed, and it transforms its rows again.
//!
//! ```text
//! SYMHEAP_NPES=4 cargo run --release --features rustfft --example fft -- --size 2048
//! ```

#![forbid(unsafe_code)]

mod common;

use rustfft::{Fft, FftPlanner};
use std::f64::consts::TAU;
use std::time::Instant;
use symheap::array::{Grid, SymArray};
use symheap::num_complex::Complex;

type Matrix = SymArray<Complex<f64>, 2>;

/// The periods down and across, and the amplitude, of each wave in the input.
const WAVES: [([usize; 2], f64); 3] = [([0, 1], 1.0), ([3, 2], 0.5), ([7, 5], 0.25)];

fn transform_rows(fft: &dyn Fft<f64>, matrix: &mut Matrix) {
    let rows = matrix.view_mut().into_slice().expect("it has no ghosts");
    if !rows.is_empty() {
        fft.process(rows);
    }
}

/// Leaves the transform of `from` in `to`, transposed. It overwrites `from`.
fn transform(fft: &dyn Fft<f64>, from: &mut Matrix, to: &mut Matrix) {
    transform_rows(fft, from);
    to.copy_from_permuted(from, [1, 0]);
    transform_rows(fft, to);
}

/// Whether each cell is `scale` times what is expected at its index. Collective.
fn matches(matrix: &Matrix, scale: f64, expected: impl Fn([usize; 2]) -> Complex<f64>) -> bool {
    let mut cells = matrix.view().into_iter().zip(matrix.owned_indices());
    (matrix.team()).all(cells.all(|(cell, index)| (cell / scale - expected(index)).norm() < 1e-9))
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut options = common::Options::new("A 2-D Fourier transform, and its inverse.");
    let size = options.count("size", "points along a side", 1024, [8, 1 << 20]);
    options.finish();

    let world = symheap::init()?;
    let rows = Grid::new([size, size]).pes([world.n_pes(), 1]);
    let (mut signal, mut spectrum) = (world.alloc_array(&rows)?, world.alloc_array(&rows)?);
    let input = |[y, x]: [usize; 2]| {
        let angle = |[down, across]: [usize; 2]| TAU * (down * y + across * x) as f64 / size as f64;
        (WAVES
            .iter()
            .map(|&(periods, height)| Complex::from_polar(height, angle(periods))))
        .sum()
    };
    signal.fill_with(input);
    let (mut planner, scale) = (FftPlanner::new(), (size * size) as f64);
    let (forward, inverse) = (
        planner.plan_fft_forward(size),
        planner.plan_fft_inverse(size),
    );

    world.barrier();
    let started = Instant::now();
    transform(&*forward, &mut signal, &mut spectrum);
    world.barrier();
    let millis = started.elapsed().as_secs_f64() * 1e3;

    let has_waves = matches(&spectrum, scale, |[across, down]| {
        let wave = WAVES.iter().find(|wave| wave.0 == [down, across]);
        wave.map_or(0.0, |wave| wave.1).into()
    });
    transform(&*inverse, &mut spectrum, &mut signal);
    if !(has_waves && matches(&signal, scale, input)) {
        return Err("the transform is wrong".into());
    }
    if world.my_pe() == 0 {
        println!("fft: {size} x {size} points, {} PEs", world.n_pes());
        println!("verified: {millis:.2} ms for the forward transform");
    }
    Ok(())
}
