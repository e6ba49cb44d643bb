//! Time and memory per PE as a job grows: `cargo bench --bench scale [-- PES...]`.
//!
//! Each job starts, allocates, has every PE put 1 KiB to every PE, and exits.

use std::process::Command;
use std::time::{Instant, SystemTime};
use symheap::prelude::*;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

const BLOCK: usize = 128;

fn main() -> Outcome {
    let args: Vec<_> = std::env::args()
        .skip(1)
        .filter(|arg| arg != "--bench")
        .collect();
    if args == ["pe"] {
        return be_pe();
    }
    let mut counts = args
        .iter()
        .map(|arg| arg.parse())
        .collect::<Result<Vec<usize>, _>>()?;
    if counts.is_empty() {
        counts = vec![4, 16, 64];
    }
    println!(
        "| layout | PEs | start-up ms | allocation ms | all-to-all ms | exit ms | total ms per PE | KiB per PE | of it page tables |"
    );
    println!("{}|", "| --- ".repeat(9));
    for (layout, pes_per_host) in [("one host", ""), ("libfabric", "1")] {
        for &pes in &counts {
            let mut job = Command::new(std::env::current_exe()?);
            job.arg("pe").env("SYMHEAP_NPES", pes.to_string());
            let begun = clock();
            let output = job.env("SYMHEAP_PES_PER_HOST", pes_per_host).output()?;
            let ended = clock();
            let figures = String::from_utf8(output.stdout)?;
            let figures: Vec<f64> = figures.split_whitespace().flat_map(str::parse).collect();
            let (true, &[started, allocation, exchange, leaving, memory, tables]) =
                (output.status.success(), &figures[..])
            else {
                return Err(String::from_utf8_lossy(&output.stderr).into());
            };
            let (start_up, exit) = (started - begun, ended - leaving);
            let each = (start_up + allocation + exchange + exit) / pes as f64;
            println!(
                "| {layout} | {pes} | {start_up:.1} | {allocation:.2} | {exchange:.2} | {exit:.1} | {each:.1} | {memory:.0} | {tables:.0} |"
            );
        }
    }
    Ok(())
}

/// Milliseconds, on a clock that processes share.
fn clock() -> f64 {
    let now = SystemTime::UNIX_EPOCH.elapsed().expect("it is after 1970");
    1e3 * now.as_secs_f64()
}

fn kib(file: &str, field: &str) -> Outcome<f64> {
    let text = std::fs::read_to_string(file)?;
    let line = text.lines().find_map(|line| line.strip_prefix(field));
    let number = line.and_then(|line| line.split_whitespace().next());
    Ok(number.ok_or(format!("{file} has no {field}"))?.parse()?)
}

fn be_pe() -> Outcome {
    let world = symheap::init()?;
    let (me, n, started) = (world.my_pe(), world.n_pes(), clock());

    let timer = Instant::now();
    let table = world.alloc_slice::<usize>(n * BLOCK)?;
    let allocation = timer.elapsed();
    for pe in (me..n).chain(0..me) {
        table
            .on(pe)
            .slice(me * BLOCK..)
            .slice(..BLOCK)
            .put(&[me; BLOCK]);
    }
    world.barrier();
    let exchange = timer.elapsed() - allocation;
    let received = table.local().to_vec();
    assert!((0..n * BLOCK).all(|index| received[index] == index / BLOCK));

    // A proportional share counts a page that many PEs map once in all.
    let tables = kib("/proc/self/status", "VmPTE:")?;
    let memory = kib("/proc/self/smaps_rollup", "Pss:")? + tables;
    let [memory, tables] = [memory, tables].map(|own| world.reduce(own, Sum) / n as f64);
    if me == 0 {
        let [allocation, exchange] = [allocation, exchange].map(|time| 1e3 * time.as_secs_f64());
        println!(
            "{started} {allocation} {exchange} {} {memory} {tables}",
            clock()
        );
    }
    Ok(())
}
