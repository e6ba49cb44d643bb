//! Whether ten times the objects, teams, contexts or messages take about ten times as long:
//! `cargo bench --bench growth [-- [--c PROGRAM] [FILTER]]`.
//!
//! Each case runs at n and at 10 n, in a job of its own each time, and the best of `RUNS` runs
//! counts (5 by default). A case of several PEs runs on one host and over libfabric. PROGRAM is
//! `growth.c`, built. The status is 1 if any ratio is over 15.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::time::Instant;
use std::{env, slice};

use symheap::Result;
use symheap::message::{Match, To};
use symheap::prelude::*;

const LIMIT: f64 = 15.0;

struct Case {
    name: &'static str,
    run: fn(&Team, usize) -> Result<()>,
    n: usize,
    pes: usize,
}

macro_rules! cases {
    ($($run:ident: $n:literal, $pes:literal;)*) => {
        [$(Case { name: stringify!($run), run: $run, n: $n, pes: $pes }),*]
    };
}

const CASES: &[Case] = &cases! {
    drops_in_any_order: 2000, 1;
    aligned: 2000, 1;
    aligned_among_holes: 2000, 1;
    resizes: 2000, 1;
    small_drops_on_one_pe: 2000, 2;
    large_drops_on_one_pe: 300, 2;
    teams_in_any_order: 2000, 1;
    subteams: 500, 2;
    teams_with_objects: 2000, 1;
    contexts: 2000, 2;
    messages_in_order: 1500, 2;
    messages_by_source: 1500, 4;
    messages_by_tag: 1500, 2;
    messages_by_tag_from_any: 1500, 2;
    messages_by_masked_tag: 1500, 2;
    messages_by_team: 500, 2;
    probes_by_tag: 1500, 2;
    posted_in_order: 3000, 2;
    posted_in_reverse: 3000, 2;
    posted_for_any_in_reverse: 3000, 2;
    posted_with_masks: 3000, 2;
    posted_by_source: 1500, 4;
    cancels_in_any_order: 3000, 1;
};

/// The same order on every PE.
fn shuffled<T>(mut items: Vec<T>) -> Vec<T> {
    fastrand::Rng::with_seed(1).shuffle(&mut items);
    items
}

fn many<T>(n: usize, make: impl FnMut(usize) -> Result<T>) -> Result<Vec<T>> {
    (0..n).map(make).collect()
}

fn drops_in_any_order(team: &Team, n: usize) -> Result<()> {
    for object in shuffled(many(n, |i| team.alloc_slice::<u64>(8 + i % 7 * 8))?) {
        drop(object);
        // An allocation frees what has been dropped.
        team.alloc_slice::<u8>(1024)?;
    }
    Ok(())
}

/// Each object leaves a hole that is long enough for the next, but misaligned.
fn aligned(team: &Team, n: usize) -> Result<()> {
    many(n, |_| team.alloc_slice_aligned::<u8>(64, 128)).map(drop)
}

fn aligned_among_holes(team: &Team, n: usize) -> Result<()> {
    let mut kept = shuffled(many(n, |i| team.alloc_slice::<u64>(8 + i % 7 * 8))?);
    kept.truncate(n / 2);
    many(n, |i| {
        team.alloc_slice_aligned::<u64>(8 + i % 11 * 8, 128 << (i % 6))
    })
    .map(drop)
}

fn resizes(team: &Team, n: usize) -> Result<()> {
    let mut objects = shuffled(many(n, |_| team.alloc_slice::<u8>(64))?);
    objects.iter_mut().try_for_each(|object| object.resize(256))
}

/// PE 0 keeps the objects that the others drop.
fn drops_on_one_pe(team: &Team, n: usize, len: usize) -> Result<()> {
    let keep = |object| (team.my_pe() == 0).then_some(object);
    many(n, |_| team.alloc_slice::<u8>(len).map(keep)).map(drop)
}

fn small_drops_on_one_pe(team: &Team, n: usize) -> Result<()> {
    drops_on_one_pe(team, n, 8)
}

fn large_drops_on_one_pe(team: &Team, n: usize) -> Result<()> {
    drops_on_one_pe(team, n, 256 << 10)
}

fn teams_in_any_order(team: &Team, n: usize) -> Result<()> {
    drop(shuffled(many(n, |_| team.split(0, 0))?));
    (0..n).try_for_each(|_| team.split(0, 0).map(drop))
}

fn subteams(team: &Team, n: usize) -> Result<()> {
    drop(shuffled(many(n, |_| team.subteam(&[1, 0]))?));
    Ok(())
}

fn teams_with_objects(team: &Team, n: usize) -> Result<()> {
    let objects = shuffled(many(n, |_| team.split(0, 0)?.alloc(0u64))?);
    for object in objects {
        drop(object);
        team.alloc_slice::<u8>(256 << 10)?;
    }
    Ok(())
}

fn contexts(team: &Team, n: usize) -> Result<()> {
    let counter = team.alloc(0u64)?;
    let contexts = many(n, |_| Ok(team.context()))?;
    for context in &contexts {
        counter.on(1 - team.my_pe()).via(context).add(1);
    }
    shuffled(contexts)
        .iter()
        .for_each(|context| context.quiet());
    Ok(())
}

/// Every other PE sends `n` numbered messages to PE 0, which calls `receive` once they are there.
/// Each has its number for a tag.
fn unexpected(team: &Team, n: usize, receive: impl FnOnce() -> Result<()>) -> Result<()> {
    let numbers: Vec<u64> = (0..n as u64).collect();
    symheap::scope(|scope| {
        for number in numbers.iter().filter(|_| team.my_pe() > 0) {
            team.send_nb(scope, To::pe(0).tag(*number), slice::from_ref(number));
        }
        team.barrier();
        if team.my_pe() == 0 { receive() } else { Ok(()) }
    })
}

fn expect(team: &Team, from: Match, number: usize) -> Result<()> {
    let mut into = [0u64];
    team.recv(from, &mut into)?;
    assert_eq!(into, [number as u64]);
    Ok(())
}

/// Receives the last message first.
fn in_reverse(team: &Team, n: usize, from: fn(u64) -> Match) -> Result<()> {
    let receive = |i| expect(team, from(i as u64), i);
    unexpected(team, n, || (0..n).rev().try_for_each(receive))
}

/// Ignores bits that no tag has.
fn masked(tag: u64) -> Match {
    Match::pe(1).tag_ignoring(tag, 0xff << 32)
}

fn messages_in_order(team: &Team, n: usize) -> Result<()> {
    let receive = |i| expect(team, Match::any(), i);
    unexpected(team, n, || (0..n).try_for_each(receive))
}

fn messages_by_source(team: &Team, n: usize) -> Result<()> {
    let receive = |pe| (0..n).try_for_each(|i| expect(team, Match::pe(pe), i));
    unexpected(team, n, || (1..team.n_pes()).rev().try_for_each(receive))
}

fn messages_by_tag(team: &Team, n: usize) -> Result<()> {
    in_reverse(team, n, |tag| Match::pe(1).tag(tag))
}

fn messages_by_tag_from_any(team: &Team, n: usize) -> Result<()> {
    in_reverse(team, n, |tag| Match::any().tag(tag))
}

fn messages_by_masked_tag(team: &Team, n: usize) -> Result<()> {
    in_reverse(team, n, masked)
}

fn messages_by_team(team: &Team, n: usize) -> Result<()> {
    let teams = many(n, |_| team.split(0, team.my_pe()))?;
    symheap::scope(|scope| {
        for team in teams.iter().filter(|_| team.my_pe() == 1) {
            team.send_nb(scope, 0, &[0u64]);
        }
        team.barrier();
        let mut receivers = teams.iter().rev().filter(|_| team.my_pe() == 0);
        receivers.try_for_each(|team| expect(team, Match::any(), 0))
    })
}

fn probes_by_tag(team: &Team, n: usize) -> Result<()> {
    unexpected(team, n, || {
        many(n, |i| team.probe::<u64>(Match::pe(1).tag(i as u64)))?;
        (0..n).try_for_each(|i| expect(team, Match::any(), i))
    })
}

/// PE 0 posts `n` receives for each other PE, by PE and number. Then those send a message with each
/// of `numbers` for its tag.
fn posted(team: &Team, numbers: Vec<u64>, from: fn(usize, u64) -> Match) -> Result<()> {
    let n = numbers.len();
    let senders = if team.my_pe() == 0 {
        team.n_pes() - 1
    } else {
        0
    };
    let mut all = vec![0u64; senders * n];
    symheap::scope(|scope| {
        for (i, into) in all.chunks_mut(1).enumerate() {
            drop(team.recv_nb(scope, from(1 + i / n, (i % n) as u64), into));
        }
        team.barrier();
        for number in numbers.iter().filter(|_| team.my_pe() > 0) {
            team.send(To::pe(0).tag(*number), slice::from_ref(number));
        }
    });
    assert!(
        all.iter()
            .enumerate()
            .all(|(i, &got)| got == (i % n) as u64)
    );
    Ok(())
}

fn ascending(n: usize) -> Vec<u64> {
    (0..n as u64).collect()
}

fn descending(n: usize) -> Vec<u64> {
    (0..n as u64).rev().collect()
}

fn posted_in_order(team: &Team, n: usize) -> Result<()> {
    posted(team, ascending(n), |pe, tag| Match::pe(pe).tag(tag))
}

fn posted_in_reverse(team: &Team, n: usize) -> Result<()> {
    posted(team, descending(n), |pe, tag| Match::pe(pe).tag(tag))
}

fn posted_for_any_in_reverse(team: &Team, n: usize) -> Result<()> {
    posted(team, descending(n), |_, tag| Match::any().tag(tag))
}

fn posted_with_masks(team: &Team, n: usize) -> Result<()> {
    posted(team, descending(n), |_, tag| masked(tag))
}

fn posted_by_source(team: &Team, n: usize) -> Result<()> {
    posted(team, ascending(n), |pe, _| Match::pe(pe))
}

fn cancels_in_any_order(team: &Team, n: usize) -> Result<()> {
    let mut all = vec![0u64; n];
    symheap::scope(|scope| {
        let post = |(tag, into): (u64, _)| team.recv_nb(scope, Match::any().tag(tag % 16), into);
        let receives = shuffled((0u64..).zip(all.chunks_mut(1)).map(post).collect());
        receives
            .into_iter()
            .try_for_each(|receive| receive.cancel().map(drop))
    })
}

/// Runs one case as a PE of a job, and prints its seconds.
fn measure(case: &Case, n: usize) -> Result<()> {
    let world = symheap::init()?;
    // Connections are made before the clock starts.
    world.allgather(0u8);
    let start = Instant::now();
    (case.run)(&world, n)?;
    world.barrier();
    if world.my_pe() == 0 {
        println!("{}", start.elapsed().as_secs_f64());
    }
    Ok(())
}

fn output(command: &mut Command) -> Result<String, Box<dyn Error>> {
    let output = command.stderr(Stdio::inherit()).output();
    match output.map_err(|cause| format!("cannot run {command:?}: {cause}"))? {
        output if output.status.success() => Ok(String::from_utf8(output.stdout)?),
        output => Err(format!("{command:?}: {}", output.status).into()),
    }
}

/// Prints a row for each layout of a case, and returns how many are over the limit.
fn compare(
    language: &str,
    program: &Path,
    name: &str,
    n: usize,
    pes: usize,
) -> Result<usize, Box<dyn Error>> {
    let runs: usize = env::var("RUNS").map_or(Ok(5), |runs| runs.parse())?;
    let layouts = [("one host", pes), ("libfabric", 1)];
    let mut over = 0;
    for (layout, per_host) in &layouts[..pes.min(2)] {
        let mut best = [f64::INFINITY; 2];
        for _ in 0..runs.max(1) {
            for (best, n) in best.iter_mut().zip([n, 10 * n]) {
                let mut job = Command::new(program);
                job.args([name, &n.to_string()])
                    .env("SYMHEAP_NPES", pes.to_string())
                    .env("SYMHEAP_PES_PER_HOST", per_host.to_string());
                *best = best.min(output(&mut job)?.trim().parse()?);
            }
        }
        let ([small, large], ratio) = (best.map(|seconds| 1e3 * seconds), best[1] / best[0]);
        let mark = if ratio > LIMIT { "  too slow" } else { "" };
        println!(
            "{language:<5}{name:<27}{pes:>3} {layout:<10}{n:>6}{small:>10.2}{large:>12.2}{ratio:>7.1}{mark}"
        );
        over += usize::from(ratio > LIMIT);
    }
    Ok(over)
}

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let arguments: Vec<String> = env::args()
        .skip(1)
        .filter(|word| word != "--bench")
        .collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let (c_program, rest) = match &arguments[..] {
        ["--c", program, rest @ ..] => (Some(PathBuf::from(program)), rest),
        rest => (None, rest),
    };
    let filter = match *rest {
        [] => "",
        [filter] => filter,
        [name, n] => {
            let case = CASES.iter().find(|case| case.name == name);
            measure(case.ok_or(format!("no case is named {name}"))?, n.parse()?)?;
            return Ok(ExitCode::SUCCESS);
        }
        _ => return Err("usage: growth [--c PROGRAM] [FILTER]".into()),
    };

    println!(
        "{:<32}{:>3} {:<10}{:>6}{:>10}{:>12}{:>7}",
        "", "PEs", "", "n", "n, ms", "10 n, ms", "ratio"
    );
    let mut over = 0;
    for case in CASES.iter().filter(|case| case.name.contains(filter)) {
        over += compare("Rust", &env::current_exe()?, case.name, case.n, case.pes)?;
    }
    if let Some(program) = c_program {
        for line in output(&mut Command::new(&program))?.lines() {
            let [name, n, pes] = line.split(' ').collect::<Vec<_>>()[..] else {
                return Err(format!("`{line}` is not a case, a count and a number of PEs").into());
            };
            if name.contains(filter) {
                over += compare("C", &program, name, n.parse()?, pes.parse()?)?;
            }
        }
    }
    println!("{over} ratios are over {LIMIT}");
    Ok(ExitCode::from(u8::from(over > 0)))
}
