//! Times one operation on a square array of `f64`, for `make bench-arrays`.

#[path = "../../examples/common/mod.rs"]
mod common;

use std::error::Error;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::time::Instant;
use symheap::array::{Grid, SymArray};

fn main() -> Result<(), Box<dyn Error>> {
    let mut options = common::Options::new("Times an operation on arrays.");
    let way = options.value(
        "way",
        "ghosts, transpose, save, load, write or read",
        String::from("ghosts"),
    );
    let size = options.count("size", "cells along a side", 1024, [1, 1 << 20]);
    let times = options.count("times", "repetitions", 1, [1, 1 << 30]);
    options.finish();

    let world = symheap::init()?;
    let grid = match &*way {
        "transpose" => Grid::new([size; 2]).pes([0, 1]),
        _ => Grid::new([size; 2]).ghosts(1).periodic([true; 2]),
    };
    let (mut a, mut b): (SymArray<f64, 2>, _) =
        (world.alloc_array(&grid)?, world.alloc_array(&grid)?);
    a.fill_with(|[y, x]| (y * size + x) as f64);
    b.view_mut().fill(0.0);
    let path = std::env::temp_dir().join(format!(
        "symheap-{}.npy",
        world.broadcast(std::process::id(), 0)
    ));
    // One member moves all the bytes, as a serial program would.
    let is_serial = ["write", "read"].contains(&&*way) && world.my_pe() == 0;
    let mut bytes = vec![1u8; if is_serial { 8 * size * size } else { 0 }];
    let before = common::peak_kib();
    if ["load", "read"].contains(&&*way) {
        a.save_npy(&path)?;
    }
    let mut once = || -> Result<(), Box<dyn Error>> {
        match &*way {
            "ghosts" => _ = std::hint::black_box(a.with_ghosts()),
            "transpose" => b.copy_from_permuted(&a, [1, 0]),
            "save" => a.save_npy(&path)?,
            "load" => b.load_npy(&path)?,
            "write" if is_serial => {
                let mut file = File::create(&path)?;
                file.write_all(&bytes)?;
                file.sync_all()?;
            }
            "read" if is_serial => File::open(&path)?.read_exact(&mut bytes)?,
            "write" | "read" => {}
            _ => common::refuse(format_args!("there is no way `{way}`")),
        }
        Ok(())
    };
    (0..times / 10).try_for_each(|_| once())?;
    world.barrier();
    let started = Instant::now();
    (0..times).try_for_each(|_| once())?;
    world.barrier();
    let micros = started.elapsed().as_secs_f64() * 1e6 / times as f64;
    let growth = common::peak_kib() - before;

    let mut cells = b.view().into_iter().zip(b.owned_indices());
    let is_right = match &*way {
        "transpose" => cells.all(|(&cell, [y, x])| cell == (x * size + y) as f64),
        "load" => cells.all(|(&cell, [y, x])| cell == (y * size + x) as f64),
        _ => true,
    };
    assert!(world.all(is_right));
    if world.my_pe() == 0 {
        let _ = fs::remove_file(&path);
        println!("{micros:.3} us each; memory grew by {} KiB", growth.max(1));
    }
    Ok(())
}
