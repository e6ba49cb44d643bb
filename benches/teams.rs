//! What a team's allocations and collectives cost: `cargo bench --bench teams [-- PART]`.
//!
//! | part | measures |
//! | --- | --- |
//! | `allocation` | allocate-and-drop on a sub-team against its barrier, in an empty and in a full heap |
//! | `messages` | the libfabric messages of the busiest PE, at 2 to 64 hosts |
//! | `levels` | the messages between hosts for long collectives, at 8 hosts of 8 PEs |
//!
//! It starts its own jobs. With `SYMHEAP_NPES` set it runs the parts in that one job instead, and
//! so it does under another launcher if given `--as-pe`.

use std::error::Error;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};
use symheap::__private::fabric_counts;
use symheap::prelude::*;

const PARTS: [&str; 3] = ["allocation", "messages", "levels"];

/// Microseconds for one call: the median of several batches, each timed by its slowest member.
fn time(team: &Team, mut call: impl FnMut()) -> f64 {
    let mut batch = |count: u32| {
        team.barrier();
        let started = Instant::now();
        (0..count).for_each(|_| call());
        team.reduce(started.elapsed().as_secs_f64(), Max)
    };
    let mut count = 4;
    while (0..2).any(|_| batch(count) < Duration::from_millis(10).as_secs_f64()) {
        count *= 2;
    }
    let mut times = [(); 9].map(|()| 1e6 * batch(count) / f64::from(count));
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

fn place(team: &Team) -> String {
    let near = (0..team.n_pes()).all(|pe| team.shares_host(pe));
    let way = if near { "one host" } else { "libfabric" };
    format!("{} PEs, {way}", team.n_pes())
}

fn allocation(world: &World) -> symheap::Result<()> {
    let team = world.split(0, world.n_pes() - world.my_pe())?;
    let mut first = None;
    for live in [10, 100_000] {
        let objects = (0..2 * live).map(|_| team.alloc(0u64));
        let objects = objects.collect::<Result<Vec<_>, _>>()?;
        let kept: Vec<_> = objects.into_iter().step_by(2).collect();
        let barrier = time(&team, || team.barrier());
        // It fits in none of the holes.
        let allocate = time(&team, || drop(team.alloc_slice::<u8>(4096).unwrap()));
        if world.my_pe() == 0 {
            println!(
                "{}, {:>6} live objects and holes: allocate and drop 4 KiB {allocate:.3} µs, \
                 barrier {barrier:.3} µs: {:.2} barriers, {:.2} times the first row",
                place(&team),
                kept.len(),
                allocate / barrier,
                allocate / *first.get_or_insert(allocate),
            );
        }
    }
    Ok(())
}

fn messages(world: &World) {
    const CALLS: usize = 10;
    let busiest = |call: &dyn Fn()| {
        // The first calls also set up connections.
        (0..3).for_each(|_| call());
        let before = fabric_counts().messages;
        (0..CALLS).for_each(|_| call());
        world.reduce(fabric_counts().messages - before, Max) as f64 / CALLS as f64
    };
    let barrier = busiest(&|| world.barrier());
    let sum = busiest(&|| _ = world.reduce(1.0, Sum));
    let allocate = busiest(&|| drop(world.alloc_slice::<u8>(4096).unwrap()));
    if world.my_pe() == 0 {
        println!(
            "{:>17}: the busiest PE sends {barrier:.1} messages for a barrier, {sum:.1} for a sum, \
             {allocate:.1} for an allocation",
            place(world)
        );
    }
}

/// Counts the messages of all PEs together.
fn levels(world: &World) {
    const CALLS: usize = 2;
    let count = |call: &mut dyn FnMut()| {
        // The first call also sets up connections.
        call();
        world.barrier();
        let before = fabric_counts().messages;
        (0..CALLS).for_each(|_| call());
        world.barrier();
        world.reduce(fabric_counts().messages - before, Sum) / CALLS
    };
    let closing_barrier = count(&mut || ());
    let rows = [
        ("scan", [64, 2048, 8192]),
        ("gather", [4, 32, 128]),
        ("scatter", [4, 32, 128]),
        ("all-to-all", [1, 8, 32]),
    ];
    for (name, sizes) in rows {
        for kib in sizes {
            let mut mine = vec![1.0f64; kib << 7];
            let mut all = mine.repeat(if name == "scan" { 0 } else { world.n_pes() });
            let messages = count(&mut || match name {
                "scan" => world.scan_in_place(&mut mine, Max),
                "gather" => world.gather_into(&mine, &mut all, 0),
                "scatter" => world.scatter_into(&all, &mut mine, 0),
                _ => world.all_to_all_in_place(&mut all),
            });
            if world.my_pe() == 0 {
                let (place, messages) = (place(world), messages.saturating_sub(closing_barrier));
                println!("{place}: {name:>10} of {kib:>4} KiB: {messages:>4} messages");
            }
        }
    }
}

/// A PE does not inherit `SYMHEAP_NPES`, so this tells it not to start jobs in turn.
const AS_PE: &str = "--as-pe";

fn job(parts: &[&str]) -> std::io::Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(AS_PE).args(parts);
    Ok(command)
}

fn start_jobs(part: &str) -> Result<(), Box<dyn Error>> {
    // PEs, and how many make a host.
    let jobs: &[[usize; 2]] = match part {
        "messages" => &[2, 4, 8, 16, 32, 64].map(|hosts| [hosts, 1]),
        "levels" => &[[64, 8]],
        _ => &[[2, 2], [2, 1]],
    };
    for [pes, per_host] in jobs {
        let status = job(&[part])?
            .env("SYMHEAP_NPES", pes.to_string())
            .env("SYMHEAP_PES_PER_HOST", per_host.to_string())
            .status()?;
        if !status.success() {
            return Err(format!("{part} on {pes} PEs ended with {status}").into());
        }
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let mut parts: Vec<_> = arguments.iter().map(String::as_str).collect();
    let is_pe = parts.contains(&AS_PE);
    // Cargo adds `--bench`.
    parts.retain(|part| ![AS_PE, "--bench"].contains(part));
    if let Some(unknown) = parts.iter().find(|part| !PARTS.contains(part)) {
        return Err(format!("there is no part `{unknown}`; try {}", PARTS.join(", ")).into());
    }
    if parts.is_empty() {
        parts.extend(PARTS);
    }
    if !is_pe {
        return match std::env::var_os("SYMHEAP_NPES") {
            Some(_) => Err(job(&parts)?.exec().into()),
            None => parts.into_iter().try_for_each(start_jobs),
        };
    }
    let world = symheap::init()?;
    for part in parts {
        match part {
            "allocation" => allocation(&world)?,
            "messages" => messages(&world),
            _ => levels(&world),
        }
    }
    Ok(())
}
