//! Looks up random indices in a table that is spread over all PEs, with one batch on each PE.
//!
//! ```text
//! SYMHEAP_NPES=4 cargo run --release --example index_gather -- --lookups 100000000
//! ```

#![forbid(unsafe_code)]

mod common;

use common::random;
use std::error::Error;
use std::time::Instant;
use symheap::prelude::*;

fn entry(index: usize) -> u64 {
    random::nth(index as u64)
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut options = common::Options::new("Reads random entries of a distributed table.");
    let len = options.count(
        "entries",
        "entries on all PEs together",
        1 << 25,
        [1, 1 << 44],
    );
    let lookups = options.count("lookups", "lookups in all", 1 << 26, [0, 1 << 44]);
    options.finish();

    let world = symheap::init()?;
    let entries = Distribution::block(&world, len);
    let mut mine = entries.local_indices();
    let table =
        world.alloc_slice_with(entries.max_local_len(), |_| mine.next().map_or(0, entry))?;

    let share = Distribution::block(&world, lookups).local_ranges().next();
    let indices = share.unwrap_or(0..0).map(|n| random::below(n, len));
    let mut found = Vec::new();
    found
        .try_reserve(indices.len())
        .map_err(|_| "no memory for the results; use fewer lookups")?;
    found.resize(indices.len(), u64::MAX);

    world.barrier();
    let started = Instant::now();
    table.global(entries).gather(indices.clone(), &mut found);
    world.barrier();
    let seconds = started.elapsed().as_secs_f64();

    let wrong = indices
        .zip(found)
        .filter(|&(index, found)| found != entry(index));
    match world.reduce(wrong.count(), Sum) {
        0 if world.my_pe() == 0 => {
            println!(
                "index_gather: {len} entries, {lookups} lookups, {} PEs",
                world.n_pes()
            );
            println!(
                "verified: {:.2} M lookups/s",
                lookups as f64 / seconds / 1e6
            );
        }
        0 => {}
        wrong => return Err(format!("{wrong} lookups found the wrong entry").into()),
    }
    Ok(())
}
