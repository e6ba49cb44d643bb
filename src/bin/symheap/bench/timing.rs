//! Times operations on all PEs, and names what carried them.

use super::options::Options;
use crate::command::Failure;
use std::time::Instant;
use symheap::__private::fabric_name;
use symheap::prelude::*;

/// How long a measurement lasts, unless `--iterations` is given.
const SECONDS: f64 = 0.05;

/// The seconds that `body` takes on the slowest PE. Collective, and a barrier at both ends.
pub fn timed(world: &World, body: impl FnOnce()) -> f64 {
    world.barrier();
    let start = Instant::now();
    body();
    let seconds = start.elapsed().as_secs_f64();
    world.barrier();
    world.reduce(seconds.max(1e-9), Max)
}

/// The seconds per operation and the number timed, after `least` to warm up. `run` times a number
/// of them, and gives every PE the same answer.
pub fn seconds_each(
    options: &Options,
    least: usize,
    mut run: impl FnMut(usize) -> Result<f64, Failure>,
) -> Result<(f64, usize), Failure> {
    run(least)?;
    let mut count = options.iterations.unwrap_or(least);
    loop {
        let seconds = run(count)?;
        if options.iterations.is_some() || seconds > SECONDS / 2.0 {
            return Ok((seconds / count as f64, count));
        }
        count *= (SECONDS / seconds).min(16.0) as usize;
    }
}

/// Names what carried a test, given whether each of this PE's ways was shared memory. Collective.
pub fn transport(world: &World, ways: impl IntoIterator<Item = bool>) -> String {
    let mine = ways
        .into_iter()
        .fold(0u8, |all, is_same_host| all | 1 << u8::from(is_same_host));
    let used = world.reduce(mine, Or);
    let names = [
        (used & 2 != 0).then(|| "shared memory".into()),
        fabric_name()
            .filter(|_| used & 1 != 0)
            .map(|name| format!("libfabric {name}")),
    ];
    names
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join(" and ")
}
