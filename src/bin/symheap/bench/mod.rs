//! `symheap bench`: measures what a job gets from this host or this fabric.

mod collectives;
mod data;
mod options;
mod pairs;
mod report;

use crate::{Outcome, show};
use options::{Options, Test};
use report::{Report, short};
use std::ffi::OsString;
use std::io::ErrorKind::BrokenPipe;
use std::process::ExitCode;
use std::time::Instant;
use symheap::__private::{fabric_name, is_launched, parse_pes};
use symheap::prelude::*;

type Failure = Box<dyn std::error::Error>;

/// How long a measurement lasts, unless `--iterations` is given.
const SECONDS: f64 = 0.05;

pub fn main(args: Vec<OsString>) -> Outcome {
    let Some(options) = options::parse(args)? else {
        return show(options::USAGE);
    };
    configure(&options)?;
    let world = symheap::init()?;
    let (me, pes) = (world.my_pe(), world.n_pes());
    check_pes(pes, options.pairs)?;
    let report = Report {
        options: &options,
        pes,
    };
    for (index, &(test, size)) in options.cases.iter().enumerate() {
        if me == 0 {
            report.progress(index);
        }
        let measured = match test {
            Test::Pairs(operation) => pairs::measure(&world, &options, operation, size),
            Test::Collective(collective) => {
                collectives::measure(&world, &options, collective, size)
            }
        };
        let row = measured
            .map_err(|error| format!("PE {me}: {} of {}: {error}", test.name(), short(size)))?;
        let is_unread = match (me == 0).then(|| report.row(index, &row)) {
            Some(Err(error)) if error.kind() != BrokenPipe => return Err(error.into()),
            printed => matches!(printed, Some(Err(_))),
        };
        if world.broadcast(u8::from(is_unread), 0) != 0 {
            break;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn check_pes(pes: usize, pairs: Option<usize>) -> Result<(), String> {
    let needed = 2 * pairs.unwrap_or(1);
    if pes < needed {
        return Err(format!(
            "the benchmark needs {needed} PEs, and the job has {pes}; start more"
        ));
    }
    Ok(())
}

/// Turns options into the settings that start-up reads.
fn configure(options: &Options) -> Result<(), Failure> {
    let mut pes = options.pes;
    if pes.is_none() && !is_launched() {
        let twice = (2 * options.pairs.unwrap_or(1)).to_string();
        pes = Some(parse_pes("twice --pairs", twice.as_ref())?);
    }
    if let Some(pes) = pes {
        check_pes(pes, options.pairs)?;
    }
    // Its own PEs share a host, and would use no provider.
    let names_fabric = options.provider.is_some() || options.rails.is_some();
    let fabric = options.fabric || (names_fabric && !is_launched());
    let settings = [
        ("SYMHEAP_NPES", pes.map(|pes| pes.to_string().into())),
        ("SYMHEAP_PES_PER_HOST", fabric.then(|| "1".into())),
        ("SYMHEAP_PROVIDER", options.provider.clone()),
        ("SYMHEAP_DOMAIN", options.rails.clone()),
    ];
    for (name, value) in settings {
        if let Some(value) = value {
            // SAFETY: the process has one thread so far.
            unsafe { std::env::set_var(name, value) };
        }
    }
    Ok(())
}

/// The seconds that `body` takes on the slowest PE. Collective, and a barrier at both ends.
fn timed(world: &World, body: impl FnOnce()) -> f64 {
    world.barrier();
    let start = Instant::now();
    body();
    let seconds = start.elapsed().as_secs_f64();
    world.barrier();
    world.reduce(seconds.max(1e-9), Max)
}

/// The seconds per operation and the number timed, after `least` to warm up. `run` times a number
/// of them, and gives every PE the same answer.
fn seconds_each(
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
fn transport(world: &World, ways: impl IntoIterator<Item = bool>) -> String {
    let mine = ways
        .into_iter()
        .fold(0u8, |all, is_near| all | 1 << u8::from(is_near));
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
