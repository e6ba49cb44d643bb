//! Times one way to use values, services, maps or non-blocking collectives, or what it is compared
//! with, for `make bench-values`. It prints the time for each operation of one PE.

#[path = "../../examples/common/mod.rs"]
mod common;

use common::random;
use std::collections::HashMap;
use std::error::Error;
use std::hint::black_box;
use std::sync::mpsc::sync_channel;
use std::time::Instant;
use symheap::prelude::*;

/// The distinct keys of a map.
const KEYS: usize = 1 << 22;

/// Sends items of `N` words of 32 random bits each to random members, which add them up.
fn items<const N: usize>(world: &Team, way: &str, times: usize) -> symheap::Result<()>
where
    [u32; N]: symheap::value::Value,
{
    let (n, mut sum) = (world.n_pes(), 0u32);
    let all = (0..times).map(|at| (random::below(at, n), [random::nth(at as u64) as u32; N]));
    let add = |sum: &mut u32, item: [u32; N]| *sum = item.into_iter().fold(*sum, u32::wrapping_add);
    match way {
        "pods" => world.alloc_mailbox()?.exchange(
            |outbox| all.for_each(|(pe, item)| outbox.push(pe, item)),
            |item, _, _| add(&mut sum, item),
        ),
        "values" => world.alloc_value_mailbox()?.exchange(
            |outbox| all.for_each(|(pe, item)| outbox.push(pe, &item)),
            |item, _, _| add(&mut sum, item),
        ),
        _ => {
            let service = world.serve(0, move |sum, _, item| add(sum, item))?;
            all.for_each(|(pe, item)| service.post(pe, &item));
            sum = service.finish();
        }
    }
    black_box(sum);
    Ok(())
}

/// To a thread on the same core, and back.
fn hand_off(times: usize) -> std::io::Result<()> {
    let mut core = rustix::thread::CpuSet::new();
    core.set(rustix::thread::sched_getcpu());
    rustix::thread::sched_setaffinity(None, &core)?;
    let ((ask, asked), (answer, answered)) = (sync_channel(1), sync_channel(1));
    std::thread::spawn(move || asked.iter().try_for_each(|()| answer.send(())));
    (0..times).for_each(|_| _ = (ask.send(()), answered.recv()));
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut options = common::Options::new("Times an operation on values.");
    let way = options.value("way", "a name in this file", String::from("call"));
    let size = options.count("size", "bytes in an item or a reduction", 8, [8, 1 << 30]);
    let times = options.count("times", "operations on each PE", 1000, [1, 1 << 40]);
    options.finish();

    let world = symheap::init()?;
    let (me, n) = (world.my_pe(), world.n_pes());
    let (word, mut sums) = (world.alloc(0u64)?, vec![0.0; size / 8]);
    let keys = |pe| (pe * times..(pe + 1) * times).map(|at| random::below(at, KEYS) as u64);
    let alone = if me == 0 { times } else { 0 };
    world.barrier();
    let (before, started) = (common::peak_kib(), Instant::now());
    match &*way {
        "pods" | "values" | "posts" if size == 8 => items::<2>(&world, &way, times)?,
        "pods" | "values" | "posts" if size == 32 => items::<8>(&world, &way, times)?,
        "call" => {
            let service = world.serve((), |_, _, ()| ())?;
            (0..alone).for_each(|_| service.call(n - 1, &()));
            service.finish();
        }
        "hand_off" => hand_off(alone)?,
        "get" => (0..alone).for_each(|_| _ = black_box(word.on(n - 1).get())),
        "map" => {
            let mut map = world.alloc_map::<u64, u64>()?;
            map.update(keys(me).map(|key| (key, 1)), |count, more| *count += more);
        }
        "hash_map" => {
            let mut map = HashMap::<u64, u64>::new();
            let all = (0..n).filter(|_| me == 0).flat_map(keys);
            all.for_each(|key| *map.entry(key).or_default() += 1);
            black_box(map);
        }
        "reduce" => (0..times).for_each(|_| world.reduce_in_place(&mut sums, Sum)),
        "reduce_nb" => (0..times).for_each(|_| {
            symheap::scope(|scope| _ = world.reduce_in_place_nb(scope, &mut sums, Sum).wait());
        }),
        _ => common::refuse(format_args!("there is no way `{way}` for {size} bytes")),
    }
    world.barrier();
    let micros = started.elapsed().as_secs_f64() * 1e6 / times as f64;
    let growth = world.reduce(common::peak_kib() - before, Max);
    if me == 0 {
        println!("{micros:.5} us each; memory grew by {} KiB", growth.max(1));
    }
    Ok(())
}
