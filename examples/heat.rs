//! Heat spreading over a square plate whose edges are kept cold: a five-point stencil on a grid of
//! tiles, one for each PE, with a halo exchange by put-with-signal.
//!
//! The plate starts as a sum of sine waves, each of which decays by a known factor at every step,
//! so the result can be checked against a formula.
//!
//! ```text
//! SYMHEAP_NPES=4 cargo run --release --example heat -- --size 2048 --png heat.png
//! ```

#![forbid(unsafe_code)]

mod common;

use std::error::Error;
use std::f64::consts::PI;
use std::ops::Range;
use std::path::Path;
use std::time::Instant;
use symheap::prelude::*;

/// The share of each neighbour's heat that a cell takes in a step.
const RATE: f64 = 0.2;
/// Half-periods down and across, and amplitude.
const WAVES: [(f64, f64, f64); 3] = [(1.0, 1.0, 1.0), (3.0, 2.0, 0.4), (9.0, 14.0, 0.25)];

/// The sides of a tile, ordered so that `side ^ 1` is the opposite one.
const SIDES: [(isize, isize); 4] = [(-1, 0), (1, 0), (0, -1), (0, 1)];

/// How the plate is cut into tiles.
#[derive(Clone, Copy)]
struct Grid {
    size: usize,
    rows: usize,
    columns: usize,
}

impl Grid {
    fn new(size: usize, pes: usize) -> Self {
        let columns = (1..=pes.isqrt())
            .rfind(|&columns| pes.is_multiple_of(columns))
            .unwrap_or(1);
        Self {
            size,
            rows: pes / columns,
            columns,
        }
    }

    /// The plate's rows and columns that a PE has.
    fn tile(self, pe: usize) -> (Range<usize>, Range<usize>) {
        let part = |index, parts| index * self.size / parts..(index + 1) * self.size / parts;
        (
            part(pe / self.columns, self.rows),
            part(pe % self.columns, self.columns),
        )
    }

    fn neighbour(self, pe: usize, (down, right): (isize, isize)) -> Option<usize> {
        let row = (pe / self.columns)
            .checked_add_signed(down)
            .filter(|&row| row < self.rows)?;
        let column = (pe % self.columns)
            .checked_add_signed(right)
            .filter(|&column| column < self.columns)?;
        Some(row * self.columns + column)
    }

    /// The true temperatures of a PE's tile after some steps, row by row.
    fn exact(self, pe: usize, steps: usize) -> Vec<f64> {
        let ((rows, columns), angle) = (self.tile(pe), PI / (self.size + 1) as f64);
        let mut cells = vec![0.0; rows.len() * columns.len()];
        for (down, across, amplitude) in WAVES {
            let decay =
                1.0 - RATE * (4.0 - 2.0 * (down * angle).cos() - 2.0 * (across * angle).cos());
            let profile: Vec<_> = columns
                .clone()
                .map(|x| (across * angle * (x + 1) as f64).sin())
                .collect();
            for (y, row) in rows.clone().zip(cells.chunks_mut(columns.len())) {
                let height =
                    amplitude * decay.powf(steps as f64) * (down * angle * (y + 1) as f64).sin();
                row.iter_mut()
                    .zip(&profile)
                    .for_each(|(cell, wave)| *cell += height * wave);
            }
        }
        cells
    }
}

/// A PE's cells, inside a border of its neighbours' cells.
#[derive(Clone)]
struct Tile {
    cells: Vec<f64>,
    height: usize,
    width: usize,
}

impl Tile {
    fn new(inner: &[f64], width: usize) -> Self {
        let height = inner.len() / width;
        let mut cells = vec![0.0; (height + 2) * (width + 2)];
        for (row, values) in cells.chunks_mut(width + 2).skip(1).zip(inner.chunks(width)) {
            row[1..=width].copy_from_slice(values);
        }
        Self {
            cells,
            height,
            width,
        }
    }

    fn inner(&self) -> impl Iterator<Item = f64> {
        self.cells
            .chunks(self.width + 2)
            .skip(1)
            .take(self.height)
            .flat_map(|row| &row[1..=self.width])
            .copied()
    }

    /// The cells along a side, of the border at depth 0 and of the tile itself at depth 1: where
    /// they start, how many there are, and how far apart.
    fn line(&self, side: usize, depth: usize) -> (usize, usize, usize) {
        let pitch = self.width + 2;
        match side {
            0 => (depth * pitch + 1, self.width, 1),
            1 => ((self.height + 1 - depth) * pitch + 1, self.width, 1),
            2 => (pitch + depth, self.height, pitch),
            _ => (2 * pitch - 1 - depth, self.height, pitch),
        }
    }

    fn step_from(&mut self, old: &Self) {
        let pitch = self.width + 2;
        let rows = self.cells.chunks_exact_mut(pitch).skip(1);
        for (row, above) in rows.zip((0..self.height).map(|y| y * pitch)) {
            step_row(&mut row[1..pitch - 1], &old.cells[above..][..3 * pitch]);
        }
    }
}

/// `old` has the row, the one above and the one below, with their borders.
fn step_row(row: &mut [f64], old: &[f64]) {
    let (width, pitch) = (row.len(), row.len() + 2);
    let shifted = |by: usize| &old[by..][..width];
    let (up, down) = (shifted(1), shifted(2 * pitch + 1));
    let (left, here, right) = (shifted(pitch), shifted(pitch + 1), shifted(pitch + 2));
    for x in 0..width {
        row[x] = (1.0 - 4.0 * RATE) * here[x] + RATE * ((up[x] + down[x]) + (left[x] + right[x]));
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut options =
        common::Options::new("Heat spreading over a plate, as a stencil with halo exchange.");
    let size = options.count(
        "size",
        "cells along a side of the plate",
        1024,
        [1, 1 << 20],
    );
    let steps = options.value("steps", "time steps", 1000usize);
    let png = options.path("png", "save the final temperatures as a picture");
    options.finish();

    let world = symheap::init()?;
    let (me, grid) = (world.my_pe(), Grid::new(size, world.n_pes()));
    if size < grid.rows {
        common::refuse(format_args!(
            "--size is {size}, too small for {} rows of PEs",
            grid.rows
        ));
    }
    let mut tile = Tile::new(&grid.exact(me, 0), grid.tile(me).1.len());
    let mut next = tile.clone();
    let neighbours: Vec<_> = (0..4)
        .filter_map(|side| Some((side, grid.neighbour(me, SIDES[side])?)))
        .collect();

    // A neighbour is at most one step ahead, so each side has two halos, for even and odd steps.
    let longest = size.div_ceil(grid.columns);
    let halos = world.alloc_slice::<f64>(2 * 4 * longest)?;
    let arrived = world.alloc_slice::<u64>(4)?;
    let mut edge = Vec::new();

    world.barrier();
    let started = Instant::now();
    for step in 1..=steps {
        let halo = |pe, side, len| {
            halos
                .on(pe)
                .slice((step % 2 * 4 + side) * longest..)
                .slice(..len)
        };
        for &(side, pe) in &neighbours {
            let (first, len, stride) = tile.line(side, 1);
            let (halo, flag) = (halo(pe, side ^ 1, len), arrived.on(pe).at(side ^ 1));
            if stride == 1 {
                halo.put_signal(&tile.cells[first..][..len], flag, Signal::Set(step as u64));
            } else {
                edge.clear();
                edge.extend(tile.cells[first..].iter().step_by(stride).take(len));
                halo.put_signal(&edge, flag, Signal::Set(step as u64));
            }
        }
        for &(side, _) in &neighbours {
            let (first, len, stride) = tile.line(side, 0);
            arrived.local().at(side).wait_until(Cmp::Ge, step as u64);
            let (halo, border) = (halo(me, side, len), &mut tile.cells[first..]);
            if stride == 1 {
                halo.get(&mut border[..len]);
            } else {
                halo.strided(1).local_stride(stride).get(border);
            }
        }
        next.step_from(&tile);
        std::mem::swap(&mut tile, &mut next);
    }
    world.barrier();
    let seconds = started.elapsed().as_secs_f64();

    let wrong = |(got, exact): &(f64, f64)| got.is_nan() || (got - exact).abs() > 1e-9;
    let wrong = world.reduce(
        tile.inner()
            .zip(grid.exact(me, steps))
            .filter(wrong)
            .count(),
        Sum,
    );
    // A sum of bit patterns does not depend on the order, and so not on the number of PEs.
    let checksum = world.reduce(
        tile.inner().map(f64::to_bits).fold(0, u64::wrapping_add),
        Sum,
    );
    if wrong > 0 {
        return Err(format!("{wrong} cells differ from the exact solution").into());
    }
    if me == 0 {
        let rate = (size * size) as f64 * steps as f64 / seconds / 1e6;
        println!(
            "heat: {size} x {size} cells, {steps} steps, {} x {} PEs",
            grid.rows, grid.columns
        );
        println!("verified: checksum {checksum:016x}, {rate:.1} M cell updates/s");
    }
    png.map_or(Ok(()), |path| save(&world, grid, &tile, &path))
}

/// PE 0 gets every tile's colours, and writes the file.
fn save(world: &Team, grid: Grid, tile: &Tile, path: &Path) -> Result<(), Box<dyn Error>> {
    let hottest = world.reduce(tile.inner().fold(f64::MIN_POSITIVE, f64::max), Max);
    let colour =
        |heat: f64| [0.0, 1.0, 2.0].map(|channel| ((3.0 * heat / hottest - channel) * 255.0) as u8);
    let mut colours = world
        .alloc_slice::<[u8; 3]>(grid.size.div_ceil(grid.rows) * grid.size.div_ceil(grid.columns))?;
    colours.exclusive_phase(|pixels| {
        pixels
            .iter_mut()
            .zip(tile.inner())
            .for_each(|(pixel, heat)| *pixel = colour(heat))
    });
    if world.my_pe() != 0 {
        return Ok(());
    }
    let mut image = vec![[0; 3]; grid.size * grid.size];
    for pe in 0..world.n_pes() {
        let (rows, columns) = grid.tile(pe);
        let lines = colours
            .on(pe)
            .slice(..rows.len() * columns.len())
            .blocks(columns.len(), columns.len());
        let corner = rows.start * grid.size + columns.start;
        lines.local_stride(grid.size).get(&mut image[corner..]);
    }
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, grid.size as u32, grid.size as u32);
    encoder.set_color(png::ColorType::Rgb);
    encoder
        .write_header()?
        .write_image_data(image.as_flattened())?;
    std::fs::write(path, bytes)
        .map_err(|error| format!("cannot write {}: {error}", path.display()).into())
}
