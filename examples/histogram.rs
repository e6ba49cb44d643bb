//! Counts random numbers in a table that is spread over all PEs.
//!
//! Each PE gives all of its numbers to one batch of atomic additions.
//!
//! ```text
//! SYMHEAP_NPES=4 cargo run --release --example histogram -- --updates 100000000
//! ```

#![forbid(unsafe_code)]

mod common;

use common::random;
use std::error::Error;
use std::time::Instant;
use symheap::prelude::*;

fn main() -> Result<(), Box<dyn Error>> {
    let mut options = common::Options::new("Counts random numbers in a distributed table.");
    let len = options.count("bins", "bins on all PEs together", 1 << 25, [1, 1 << 44]);
    let updates = options.count("updates", "numbers in all", 1 << 27, [0, 1 << 60]);
    options.finish();

    let world = symheap::init()?;
    let bins = Distribution::block(&world, len);
    let mut counts = world.alloc_slice_with(bins.max_local_len(), |_| 0u64)?;
    let mine = Distribution::block(&world, updates).local_ranges().next();
    let numbers = mine.unwrap_or(0..0).map(|n| random::below(n, len));

    let started = Instant::now();
    counts
        .global(bins)
        .apply(Sum, numbers.clone().map(|number| (number, 1)));
    world.barrier();
    let seconds = started.elapsed().as_secs_f64();

    // With a random weight for each bin, a lost, doubled or misplaced update changes the sum.
    let weight = |bin: usize| random::nth(bin as u64);
    let drawn = numbers.map(weight).fold(0, u64::wrapping_add);
    let counted = counts.exclusive_phase(|counts| {
        let bins = bins.local_indices().zip(counts);
        bins.map(|(bin, count)| weight(bin).wrapping_mul(*count))
            .fold(0, u64::wrapping_add)
    });
    if world.reduce(drawn, Sum) != world.reduce(counted, Sum) {
        return Err("the table does not hold the numbers that were drawn".into());
    }
    if world.my_pe() == 0 {
        println!(
            "histogram: {len} bins, {updates} updates, {} PEs",
            world.n_pes()
        );
        println!(
            "verified: {:.2} M updates/s",
            updates as f64 / seconds / 1e6
        );
    }
    Ok(())
}
