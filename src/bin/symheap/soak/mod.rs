//! `symheap soak`: random operations against a model, for a given time.

mod model;

use std::ffi::OsString;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use lexopt::prelude::*;
use symheap::__private::{Launch, parse_pes};
use symheap::prelude::*;

use crate::command::{Outcome, show};
use model::Soak;

const HELP: &str = "\
Usage: symheap soak [-n N] [--seconds S] [--seed X]

Makes random puts, gets, atomics, signals, locks, messages, teams and allocations, and compares
every result with a model. The first difference ends the job. Ten times along the way it prints the
counts so far and the largest resident memory of any PE, which should level off.

Options:
  -n N         start N PEs on this host; leave it out under srun or mpiexec
  --seconds S  how long to run (default 60)
  --seed X     which operations to make (default: random, and printed)
  -h, --help   print this text";

const REPORTS: u32 = 10;

pub fn main(args: Vec<OsString>) -> Outcome {
    let (mut pes, mut seconds, mut seed) = (None, 60.0, fastrand::u64(..));
    let mut parser = lexopt::Parser::from_args(args);
    while let Some(arg) = parser.next()? {
        match arg {
            Short('n') => pes = Some(parse_pes("-n", &parser.value()?)?),
            Long("seconds") => seconds = parser.value()?.parse()?,
            Long("seed") => seed = parser.value()?.parse()?,
            Short('h') | Long("help") => return show(HELP),
            other => {
                return Err(format!("{}; see `symheap soak --help`", other.unexpected()).into());
            }
        }
    }
    if !(0.001..=1e9).contains(&seconds) {
        return Err(format!("--seconds is {seconds}; give a number from 0.001 to 1e9").into());
    }
    if let Some(pes) = pes {
        let (seconds, seed) = (seconds.to_string(), seed.to_string());
        let argv = ["symheap", "soak", "--seconds", &seconds, "--seed", &seed];
        let program = std::env::current_exe()?.into();
        return Ok(Launch::new(pes, program, argv.map(Into::into).into())?
            .run()?
            .into());
    }
    run(&symheap::init()?, Duration::from_secs_f64(seconds), seed)
}

fn run(world: &World, length: Duration, seed: u64) -> Outcome {
    let say = |line: String| match world.my_pe() {
        0 => show(&line),
        _ => Ok(ExitCode::SUCCESS),
    };
    let seed = world.broadcast(seed, 0);
    let same_host = (0..world.n_pes()).filter(|&pe| world.shares_host(pe));
    say(format!(
        "{} PEs, {} on PE 0's host; seed {seed}\n{:>9} {:>9} {:>13} {:>11} {:>13}",
        world.n_pes(),
        same_host.count(),
        "seconds",
        "rounds",
        "operations",
        "MiB moved",
        "resident MiB"
    ))?;
    let (mut soak, start, mut rounds) = (Soak::new(world, seed)?, Instant::now(), 0u64);
    let mut reported = 0;
    while reported < REPORTS {
        soak.round()?;
        rounds += 1;
        let share = start.elapsed().div_duration_f64(length);
        let due = world.broadcast((share * f64::from(REPORTS)) as u32, 0);
        if std::mem::replace(&mut reported, due) == due {
            continue;
        }
        say(format!(
            "{:>9.1} {rounds:>9} {:>13} {:>11} {:>13.1}",
            start.elapsed().as_secs_f64(),
            world.reduce(soak.operations, Sum),
            world.reduce(soak.bytes, Sum) >> 20,
            world.reduce(resident_kib()?, Max) as f64 / 1024.0
        ))?;
    }
    say("Every result matched the model.".into())
}

fn resident_kib() -> Result<u64, Box<dyn std::error::Error>> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
    let kib = line.and_then(|line| line.split_whitespace().next());
    Ok(kib.ok_or("/proc/self/status has no VmRSS")?.parse()?)
}
