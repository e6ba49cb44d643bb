//! The rows of `probe.c` through the Rust interface, each beside its physical floor in the same run.
//!
//! ```text
//! SYMHEAP_NPES=2 cargo bench --bench probe [-- NAME-PREFIX...]
//! SYMHEAP_NPES=2 SYMHEAP_PES_PER_HOST=1 cargo bench --bench probe
//! ```
//!
//! It prints `name value unit floor`, where `floor` is in the same unit. `--no-floor` leaves it out.

mod floor;

use floor::{Floor, Motion};
use std::hint::black_box;
use std::ops::Range;
use std::time::Instant;
use symheap::prelude::*;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
const BIG: usize = 64 * MIB;
const SLOTS: usize = MIB;
const REPETITIONS: usize = 5;
const REPETITION_SECONDS: f64 = 0.025;

#[derive(Clone, Copy)]
enum Unit {
    Micros,
    HalfMicros,
    Rate,
    Bandwidth,
}

struct Probe {
    world: World,
    word: SymBox<u64>,
    table: SymSlice<u64>,
    source: SymSlice<u64>,
    target: SymSlice<u64>,
}

/// Performs the operations with these numbers on so many words, and counts the wrong results.
type Run = fn(&mut Probe, Range<u64>, usize) -> usize;

const ROWS: [(&str, Run, usize, Unit, Motion); 21] = [
    ("put8_quiet", put8, 8, Unit::Micros, Motion::StoreAndFence),
    ("get8", get8, 8, Unit::Micros, Motion::Load),
    ("fetch_add", fetch_add, 8, Unit::Micros, Motion::FetchAdd),
    (
        "compare_swap",
        compare_swap,
        8,
        Unit::Micros,
        Motion::CompareSwap,
    ),
    (
        "pingpong_half",
        pingpong,
        8,
        Unit::HalfMicros,
        Motion::PingPong,
    ),
    ("put8_rate", put_rate, 8, Unit::Rate, Motion::Stores),
    (
        "put8_rate_4_threads",
        put_rate_threads,
        8,
        Unit::Rate,
        Motion::Stores,
    ),
    (
        "random_add_rate",
        add_rate,
        8,
        Unit::Rate,
        Motion::RandomAdds,
    ),
    ("put_64K", put, 64 * KIB, Unit::Bandwidth, Motion::Copy),
    ("put_1M", put, MIB, Unit::Bandwidth, Motion::Copy),
    ("put_64M", put, BIG, Unit::Bandwidth, Motion::Copy),
    ("get_64K", get, 64 * KIB, Unit::Bandwidth, Motion::Copy),
    ("get_1M", get, MIB, Unit::Bandwidth, Motion::Copy),
    ("get_64M", get, BIG, Unit::Bandwidth, Motion::Copy),
    ("barrier_all", barrier, 8, Unit::Micros, Motion::Exchange),
    ("sum_1", sum, 8, Unit::Micros, Motion::Exchange),
    ("sum_131072", sum, MIB, Unit::Micros, Motion::Exchange),
    ("broadcast_1M", broadcast, MIB, Unit::Micros, Motion::Copy),
    ("fcollect_8", allgather, 8, Unit::Micros, Motion::Exchange),
    (
        "fcollect_64K",
        allgather,
        64 * KIB,
        Unit::Micros,
        Motion::Exchange,
    ),
    (
        "malloc_free_4K",
        allocate,
        8,
        Unit::Micros,
        Motion::Exchange,
    ),
];

fn pattern(pe: usize, index: usize) -> u64 {
    (64 * index + pe + 1) as u64
}

fn slot(number: u64) -> usize {
    let mixed = number.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ mixed >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93) >> 32) as usize % SLOTS
}

impl Probe {
    fn last(&self) -> usize {
        self.world.n_pes() - 1
    }

    /// One-sided rows go from PE 0 to the last PE.
    fn on_first(&self, numbers: Range<u64>) -> (Range<u64>, usize) {
        (
            if self.world.my_pe() == 0 {
                numbers
            } else {
                0..0
            },
            self.last(),
        )
    }

    /// This PE's source and target as plain memory, as a C program has them.
    fn buffers(&mut self) -> (&World, &[u64], &mut [u64]) {
        // SAFETY: no row that calls this has another PE write to either buffer meanwhile.
        unsafe { (&self.world, &*self.source.as_ptr(), self.target.local_mut()) }
    }
}

fn put8(probe: &mut Probe, numbers: Range<u64>, _: usize) -> usize {
    let (numbers, last) = probe.on_first(numbers);
    for number in numbers.clone() {
        probe.word.on(last).put(number + 1);
        probe.world.quiet();
    }
    usize::from(!numbers.is_empty() && probe.word.on(last).get() != numbers.end)
}

fn get8(probe: &mut Probe, numbers: Range<u64>, _: usize) -> usize {
    let (numbers, last) = probe.on_first(numbers);
    let word = probe.source.on(last).at(0);
    numbers.filter(|_| word.get() != pattern(last, 0)).count()
}

fn fetch_add(probe: &mut Probe, numbers: Range<u64>, _: usize) -> usize {
    let (numbers, last) = probe.on_first(numbers);
    numbers
        .filter(|&number| probe.word.on(last).fetch_add(1) != number)
        .count()
}

fn compare_swap(probe: &mut Probe, numbers: Range<u64>, _: usize) -> usize {
    let (numbers, last) = probe.on_first(numbers);
    numbers
        .filter(|&number| {
            probe
                .word
                .on(last)
                .compare_exchange(number, number + 1)
                .is_err()
        })
        .count()
}

fn pingpong(probe: &mut Probe, numbers: Range<u64>, _: usize) -> usize {
    let (me, last) = (probe.world.my_pe(), probe.last());
    for number in numbers.filter(|_| me == 0 || me == last) {
        if me == 0 {
            probe.word.on(last).put(number + 1);
        }
        probe.word.local().wait_until(Cmp::Eq, number + 1);
        if me == last {
            probe.word.on(0).put(number + 1);
        }
    }
    0
}

fn put_rate(probe: &mut Probe, numbers: Range<u64>, _: usize) -> usize {
    put_each(probe, numbers)
}

fn put_rate_threads(probe: &mut Probe, numbers: Range<u64>, _: usize) -> usize {
    let (probe, edge) = (&*probe, |part| {
        numbers.start + (numbers.end - numbers.start) * part / 4
    });
    std::thread::scope(|scope| {
        let threads = [0, 1, 2, 3]
            .map(|part| scope.spawn(move || put_each(probe, edge(part)..edge(part + 1))));
        threads.map(|thread| thread.join().unwrap()).iter().sum()
    })
}

fn put_each(probe: &Probe, numbers: Range<u64>) -> usize {
    let (numbers, last) = probe.on_first(numbers);
    let table = probe.table.on(last).slice(..4096);
    for number in numbers.clone() {
        table.at(number as usize % 4096).put(number % 4096 + 1);
    }
    numbers
        .last()
        .filter(|number| {
            probe.table.on(last).at(*number as usize % 4096).get() != number % 4096 + 1
        })
        .iter()
        .count()
}

fn add_rate(probe: &mut Probe, numbers: Range<u64>, _: usize) -> usize {
    let (numbers, last) = probe.on_first(numbers);
    for number in numbers.clone() {
        probe.table.on(last).at(slot(number)).add(1);
    }
    numbers
        .last()
        .filter(|&number| probe.table.on(last).at(slot(number)).get() == 0)
        .iter()
        .count()
}

fn put(probe: &mut Probe, numbers: Range<u64>, words: usize) -> usize {
    let (numbers, last) = probe.on_first(numbers);
    // SAFETY: nobody writes to the source during a row.
    let source = unsafe { &(&*probe.source.as_ptr())[..words] };
    for _ in numbers.clone() {
        probe.target.on(last).slice(..words).put(source);
        probe.world.quiet();
    }
    usize::from(
        !numbers.is_empty() && probe.target.on(last).at(words - 1).get() != pattern(0, words - 1),
    )
}

fn get(probe: &mut Probe, numbers: Range<u64>, words: usize) -> usize {
    let (numbers, last) = probe.on_first(numbers);
    // SAFETY: no other PE reaches this PE's target during this row.
    let target = unsafe { &mut probe.target.local_mut()[..words] };
    numbers
        .clone()
        .for_each(|_| probe.source.on(last).slice(..words).get(target));
    usize::from(!numbers.is_empty() && target[words - 1] != pattern(last, words - 1))
}

fn barrier(probe: &mut Probe, numbers: Range<u64>, _: usize) -> usize {
    numbers.for_each(|_| probe.world.barrier());
    0
}

/// The patterns are tiny numbers as floats; those add up like the integers, but slowly on some
/// processors, so this row writes its own source.
fn sum(probe: &mut Probe, numbers: Range<u64>, words: usize) -> usize {
    if numbers.start == 0 {
        probe
            .source
            .exclusive_phase(|source| source[..words].fill(1.5f64.to_bits()));
    }
    let (world, source, target) = probe.buffers();
    let (source, target) = (
        bytemuck::cast_slice(&source[..words]),
        bytemuck::cast_slice_mut::<_, f64>(&mut target[..words]),
    );
    numbers.for_each(|_| world.reduce_into(source, target, Sum));
    usize::from(target[words - 1] != 1.5 * world.n_pes() as f64)
}

fn broadcast(probe: &mut Probe, numbers: Range<u64>, words: usize) -> usize {
    let Probe {
        world,
        source,
        target,
        ..
    } = probe;
    // SAFETY: only the collective reaches either buffer during this row.
    let values =
        unsafe { &mut if world.my_pe() == 0 { source } else { target }.local_mut()[..words] };
    for _ in numbers {
        world.broadcast_in_place(values, 0);
        world.barrier();
    }
    usize::from(values[words - 1] != pattern(0, words - 1))
}

fn allgather(probe: &mut Probe, numbers: Range<u64>, words: usize) -> usize {
    let (world, source, target) = probe.buffers();
    let (n, target) = (world.n_pes(), &mut target[..words * world.n_pes()]);
    numbers.for_each(|_| world.allgather_into(&source[..words], target));
    usize::from(target[n * words - 1] != pattern(n - 1, words - 1))
}

fn allocate(probe: &mut Probe, numbers: Range<u64>, _: usize) -> usize {
    numbers
        .filter(|_| black_box(probe.world.alloc_slice::<u8>(4 * KIB)).is_err())
        .count()
}

/// The median time of one operation, as PE 0 sees it.
fn measure(world: &Team, mut run: impl FnMut(Range<u64>)) -> f64 {
    let mut done = 0;
    let mut batch = |count: u64| {
        world.barrier();
        let started = Instant::now();
        run(done..done + count);
        world.quiet();
        done += count;
        world.broadcast(started.elapsed().as_secs_f64(), 0)
    };
    // Two slow batches in a row end the warm-up, so that one stall cannot.
    let mut count = 1;
    let took = loop {
        match batch(count).min(batch(count)) {
            took if took < REPETITION_SECONDS / 4.0 => count *= 2,
            took => break took,
        }
    };
    let count = (count as f64 * REPETITION_SECONDS / took) as u64 + 1;
    let mut times = [(); REPETITIONS].map(|()| batch(count) / count as f64);
    times.sort_by(f64::total_cmp);
    times[REPETITIONS / 2]
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (flags, prefixes): (Vec<_>, Vec<_>) = std::env::args()
        .skip(1)
        .partition(|arg| arg.starts_with("--"));
    let world = symheap::init()?;
    let me = world.my_pe();
    if world.n_pes() < 2 {
        println!("probe: needs at least 2 PEs; set SYMHEAP_NPES=2");
        return Ok(());
    }
    let wants_floor = world.n_pes() == 2 && !flags.iter().any(|flag| flag == "--no-floor");
    let mut floor = wants_floor.then(|| Floor::new(&world)).transpose()?;
    let buffer = || world.alloc_slice_aligned(BIG / 8, 4096);
    let mut probe = Probe {
        word: world.alloc(0)?,
        table: world.alloc_slice(SLOTS)?,
        source: buffer()?,
        target: buffer()?,
        world: world.clone(),
    };

    for (name, run, bytes, unit, motion) in ROWS {
        if !prefixes.is_empty() && !prefixes.iter().any(|prefix| name.starts_with(prefix)) {
            continue;
        }
        let (words, mut wrong) = (bytes / 8, 0);
        probe.word.local().put(0);
        world.phase(
            (
                probe.table.exclusive(),
                probe.source.exclusive(),
                probe.target.exclusive(),
            ),
            |(table, source, target)| {
                table.fill(0);
                target[..words].fill(0);
                source[..words]
                    .iter_mut()
                    .enumerate()
                    .for_each(|(index, word)| *word = pattern(me, index));
            },
        );
        let ours = measure(&world, |numbers| wrong += run(&mut probe, numbers, words));
        let (source, target) = (probe.source.as_ptr().cast(), probe.target.as_ptr().cast());
        let floor = floor.as_mut().map(|floor| {
            // SAFETY: both buffers have `BIG` bytes, and no PE reaches another's during a floor.
            measure(&world, |numbers| unsafe {
                floor.run(motion, numbers, source, target, bytes)
            })
        });
        let wrong = world.reduce(wrong, Sum);
        let shown = |seconds: f64| match unit {
            Unit::Micros => (seconds * 1e6, "us"),
            Unit::HalfMicros => (seconds * 5e5, "us"),
            Unit::Rate => (1e-6 / seconds, "Mop/s"),
            Unit::Bandwidth => (bytes as f64 * 1e-9 / seconds, "GB/s"),
        };
        if wrong > 0 {
            return Err(format!("{name} WRONG").into());
        }
        if me == 0 {
            let ((value, unit), floor) = (
                shown(ours),
                floor.map(|floor| format!(" {:.5}", shown(floor).0)),
            );
            println!("{name} {value:.5} {unit}{}", floor.unwrap_or_default());
        }
    }
    Ok(())
}
