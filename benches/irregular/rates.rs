//! The histogram example's work, done in each of the ways that `docs/irregular.md` compares.
//! It prints the rate, and how much the peak memory of a PE grew meanwhile.

#![forbid(unsafe_code)]

#[path = "../../examples/common/mod.rs"]
mod common;

use common::random;
use std::error::Error;
use std::time::Instant;
use symheap::prelude::*;

/// Numbers that a PE sorts into buckets for one all-to-all.
const ROUND: usize = 1 << 17;

/// Every member has equally many numbers.
fn all_to_all(
    world: &Team,
    counts: &mut [u64],
    mut places: impl ExactSizeIterator<Item = (usize, usize)>,
) {
    let (mut buckets, mut lengths) = (vec![Vec::new(); world.n_pes()], vec![0; world.n_pes()]);
    let (mut sent, mut received) = (Vec::new(), Vec::new());
    for _ in 0..places.len().div_ceil(ROUND) {
        for (owner, offset) in places.by_ref().take(ROUND) {
            buckets[owner].push(offset as u32);
        }
        let sizes: Vec<_> = buckets.iter().map(Vec::len).collect();
        sent.clear();
        buckets.iter_mut().for_each(|bucket| sent.append(bucket));
        world.all_to_all(&sizes, &mut lengths);
        received.resize(lengths.iter().sum(), 0);
        world.all_to_all_varying(&sent, &sizes, &mut received, &lengths);
        received
            .iter()
            .for_each(|&offset| counts[offset as usize] += 1);
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut options = common::Options::new("Times one way to make scattered updates.");
    let way = options.value(
        "way",
        "put, add, batch, mailbox or all-to-all",
        String::from("batch"),
    );
    let len = options.count(
        "bins",
        "bins on all PEs together",
        1 << 25,
        [1, u32::MAX as usize],
    );
    let updates = options.count("updates", "updates in all", 1 << 26, [0, 1 << 60]);
    options.finish();

    let world = symheap::init()?;
    let (me, each) = (world.my_pe(), updates / world.n_pes());
    let bins = Distribution::block(&world, len);
    let mut counts = world.alloc_slice_with(bins.max_local_len(), |_| 0u64)?;
    let numbers = (me * each..(me + 1) * each).map(|n| random::below(n, len));
    let places = numbers.clone().map(|number| bins.locate(number));
    // Neighbours' pages count as this PE's once it has touched them, and so does the network's set-up.
    let pages = (0..len).step_by(512);
    let mut zeros = vec![0; pages.len()];
    counts.global(bins).gather(pages, &mut zeros);
    let before = common::peak_kib();
    let mut mailbox = world.alloc_mailbox::<u32>()?;

    let (started, global) = (Instant::now(), counts.global(bins));
    match &*way {
        "put" => numbers.clone().for_each(|bin| global.at(bin).put(1)),
        "add" => numbers.clone().for_each(|bin| global.at(bin).add(1)),
        "batch" => global.apply(Sum, numbers.clone().map(|bin| (bin, 1))),
        "mailbox" => counts.exclusive_phase(|counts| {
            mailbox.exchange(
                |outbox| places.for_each(|(owner, offset)| outbox.push(owner, offset as u32)),
                |offset, _, _| counts[offset as usize] += 1,
            );
        }),
        "all-to-all" => counts.exclusive_phase(|counts| all_to_all(&world, counts, places)),
        _ => common::refuse(format_args!("--way is `{way}`; try --help")),
    }
    world.barrier();
    let seconds = started.elapsed().as_secs_f64();
    let growth = world.reduce(common::peak_kib() - before, Max);

    let error = if way == "put" {
        let mut found = vec![0; each];
        counts.global(bins).gather(numbers, &mut found);
        found.iter().filter(|&&mark| mark != 1).count() as u64
    } else {
        let weight = |bin: usize| random::nth(bin as u64);
        let drawn = numbers.map(weight).fold(0, u64::wrapping_add);
        let counted = bins.local_indices().zip(counts.local().to_vec());
        counted.fold(drawn, |left, (bin, count)| {
            left.wrapping_sub(weight(bin).wrapping_mul(count))
        })
    };
    if world.reduce(error, Sum) != 0 {
        return Err("the table does not hold the updates".into());
    }
    if me == 0 {
        let rate = (each * world.n_pes()) as f64 / seconds / 1e6;
        println!("verified: {rate:.2} M updates/s, peak memory grew by {growth} KiB");
    }
    Ok(())
}
