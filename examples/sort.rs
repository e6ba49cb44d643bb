//! A bucket sort with one bucket on each PE, whose bounds come from a sample of the keys.
//!
//! Equal keys are told apart by where they started, so the buckets stay even however skewed the
//! keys are, even if all are the same.
//!
//! ```text
//! SYMHEAP_NPES=4 cargo run --release --example sort -- --skew 8
//! ```

#![forbid(unsafe_code)]

mod common;

use common::random;
use std::error::Error;
use std::time::Instant;
use symheap::prelude::*;

/// Samples for each bucket. Its size then varies by about 3%.
const SAMPLES: usize = 1024;

/// A uniform fraction to the power `skew`, as 32 bits: at 8, a sixteenth of the keys are 0.
fn key(position: usize, skew: usize) -> u32 {
    let fraction = random::nth(position as u64) as f64 / 2f64.powi(64);
    (fraction.powi(skew as i32) * 2f64.powi(32)) as u32
}

fn checksum(keys: &[u32]) -> u64 {
    let hashes = keys.iter().map(|&key| random::nth(key.into()));
    hashes.fold(0, u64::wrapping_add)
}

/// This PE's bucket, sorted. `first` is the position of its first key among all keys.
fn sort(world: &Team, keys: &[u32], first: usize) -> symheap::Result<Vec<u32>> {
    let n = world.n_pes();
    let ranked = |at: usize| [u64::from(keys[at]), (first + at) as u64];

    let none = [u64::MAX; 2];
    let draw = |draw| match keys.len() {
        0 => none,
        len => ranked(random::below(first + draw, len)),
    };
    let (sample, mut samples) = (
        Vec::from_iter((0..SAMPLES).map(draw)),
        vec![none; n * SAMPLES],
    );
    world.allgather_into(&sample, &mut samples);
    samples.sort_unstable();
    let drawn = samples.partition_point(|&sample| sample != none);
    let bounds: Vec<_> = (1..n).map(|pe| samples[pe * drawn / n]).collect();

    let mut bucket = Vec::with_capacity(keys.len() + keys.len() / 8);
    world.alloc_mailbox()?.exchange(
        |outbox| {
            for (at, &key) in keys.iter().enumerate() {
                outbox.push(bounds.partition_point(|&bound| bound < ranked(at)), key);
            }
        },
        |key, _, _| bucket.push(key),
    );
    bucket.sort_unstable();
    Ok(bucket)
}

/// Whether the buckets, one after another, are in order.
fn is_sorted(world: &Team, bucket: &[u32]) -> bool {
    let largest = world.allgather(bucket.last().copied().unwrap_or(0));
    let follows = |least| largest[..world.my_pe()].iter().all(|key| key <= least);
    let sorted = bucket.is_sorted() && bucket.first().is_none_or(follows);
    world.reduce(u8::from(sorted), And) == 1
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut options = common::Options::new("Sorts random 32-bit keys across all PEs.");
    let count = options.count("keys", "keys on all PEs together", 1 << 26, [0, 1 << 40]);
    let skew = options.count(
        "skew",
        "1: uniform keys; more: mostly small; 0: all equal",
        1,
        [0, 1000],
    );
    options.finish();

    let world = symheap::init()?;
    let share = Distribution::block(&world, count)
        .local_ranges()
        .next()
        .unwrap_or(0..0);
    let mut keys = Vec::new();
    keys.try_reserve(share.len())
        .map_err(|_| "no memory for the keys; use fewer")?;
    keys.extend(share.clone().map(|position| key(position, skew)));

    world.barrier();
    let started = Instant::now();
    let bucket = sort(&world, &keys, share.start)?;
    let largest = world.reduce(bucket.len(), Max);
    let seconds = started.elapsed().as_secs_f64();

    if world.reduce(checksum(&keys), Sum) != world.reduce(checksum(&bucket), Sum) {
        return Err("the buckets do not hold the keys".into());
    }
    if !is_sorted(&world, &bucket) {
        return Err("the keys are out of order".into());
    }
    if world.my_pe() == 0 {
        let n = world.n_pes();
        println!("sort: {count} keys, skew {skew}, {n} PEs, largest bucket {largest}");
        println!("verified: {:.2} M keys/s", count as f64 / seconds / 1e6);
    }
    Ok(())
}
