//! The stencil of `heat` on GPUs, in strips of rows. Kernels, puts and waits all go on one stream, so
//! within a host the CPU waits only at the end.
//!
//! ```text
//! SYMHEAP_NPES=2 cargo run --release --features cuda --example heat_gpu
//! ```

#[path = "../common/mod.rs"]
mod common;

use std::error::Error;
use std::f64::consts::PI;
use std::time::Instant;
use symheap::cudarc::driver::{LaunchConfig, PushKernelArg};
use symheap::prelude::*;

/// It is in `step.cu` too.
const RATE: f64 = 0.2;

fn main() -> Result<(), Box<dyn Error>> {
    let mut options = common::Options::new("Heat spreading over a plate, on GPUs.");
    let size = options.count("size", "cells along a side", 4096, [1, 1 << 20]);
    let steps = options.value("steps", "time steps", 200u64);
    options.finish();

    let world = symheap::init()?;
    let (me, n, pitch) = (world.my_pe(), world.n_pes(), size + 2);
    if size < n {
        return Err(format!("{n} PEs need a --size of at least {n}").into());
    }
    let rows_of = |pe: usize| (pe + 1) * size / n - pe * size / n;
    let (first, rows, angle) = (me * size / n, rows_of(me), PI / (size + 1) as f64);
    // One sine wave, which is 0 on the rim and decays by a known factor at each step.
    let wave = |at: usize| {
        (angle * (first + at / pitch) as f64).sin() * (angle * (at % pitch) as f64).sin()
    };
    let start = Vec::from_iter((0..(size.div_ceil(n) + 2) * pitch).map(wave));

    let gpus = world.device()?;
    let plates = [
        gpus.alloc_slice_from(&start)?,
        gpus.alloc_slice_from(&start)?,
    ];
    // The steps whose edge has come from the PE above, and from the one below.
    let arrived = gpus.alloc_slice::<u64>(2)?;
    let module = gpus
        .context()
        .load_module(include_str!("step.ptx").into())?;
    let (kernel, cuda) = (
        module.load_function("heat_step")?,
        gpus.context().new_stream()?,
    );
    let (stream, threads) = (gpus.stream(&cuda), (rows * size).min(1 << 22) as u32);
    // Each neighbour, with the row that it needs, its ghost row for that, and its word.
    let above = me.checked_sub(1).map(|pe| (pe, 1, rows_of(pe) + 1, 1));
    let neighbours = [above, (me + 1 < n).then_some((me + 1, rows, 0, 0))];

    world.barrier();
    let started = Instant::now();
    for step in 1..=steps {
        let [next, old] = [step, step - 1].map(|step| &plates[step as usize % 2]);
        let addresses =
            [next, old].map(|plate| plate.local().at(0).address(&stream).expect("it is local"));
        let mut launch = cuda.launch_builder(&kernel);
        launch
            .arg(&addresses[0])
            .arg(&addresses[1])
            .arg(&rows)
            .arg(&size);
        // SAFETY: these are the kernel's parameters, and both plates have that many cells.
        unsafe { launch.launch(LaunchConfig::for_num_elems(threads))? };
        for (pe, edge, ghost, word) in neighbours.into_iter().flatten() {
            let row = |pe, row: usize| next.on(pe).slice(row * pitch..).slice(..pitch);
            row(pe, ghost).put_signal_on(
                &stream,
                row(me, edge),
                arrived.on(pe).at(word),
                Signal::Set(step),
            );
        }
        for (.., word) in neighbours.into_iter().flatten() {
            arrived
                .local()
                .at(1 - word)
                .wait_until_on(&stream, Cmp::Ge, step);
        }
    }
    stream.synchronize();
    world.barrier();
    let rate = (size * size) as f64 * steps as f64 / started.elapsed().as_secs_f64() / 1e6;

    let decay = (1.0 - RATE * (4.0 - 4.0 * angle.cos())).powf(steps as f64);
    let end = plates[steps as usize % 2].local().to_vec();
    if !world.all((pitch..(rows + 1) * pitch).all(|at| (end[at] - decay * start[at]).abs() <= 1e-9))
    {
        return Err("cells differ from the exact solution".into());
    }
    if me == 0 {
        println!("heat_gpu: {size} x {size} cells, {steps} steps, {n} PEs");
        println!("verified: {rate:.1} M cell updates/s");
    }
    Ok(())
}
