//! Cells of the sweep through the Rust interface, or with `--floor` their physical floors.
//!
//! ```text
//! SYMHEAP_NPES=2 cargo bench --bench probe -- [--floor] put,65536,symmetric,0,0.1
//! ```
//!
//! It takes and prints what `harness.h` describes, but each operation has one kind of buffer.

mod floor;

use floor::{Floor, Motion};
use std::hint::black_box;
use std::ops::Range;
use std::time::Instant;
use symheap::prelude::*;

const MIB: usize = 1 << 20;
const BIG: usize = 64 * MIB;
const SLOTS: usize = MIB;
const BATCHES: usize = 3;

struct Probe {
    world: World,
    word: SymBox<u64>,
    table: SymSlice<u64>,
    source: SymSlice<u64>,
    target: SymSlice<u64>,
    /// The private buffers of rooted collectives: this PE's part, and the parts of all.
    part: Vec<u64>,
    parts: Vec<u64>,
}

type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

/// Performs the operations with these numbers on so many words, and counts the wrong results.
type Run = fn(&mut Probe, Range<u64>, usize) -> usize;

const OPERATIONS: [(&str, Run, Motion); 18] = [
    ("p", put8, Motion::StoreAndFence),
    ("g", get8, Motion::Load),
    ("fetch_add", fetch_add, Motion::FetchAdd),
    ("compare_swap", compare_swap, Motion::CompareSwap),
    ("pingpong", pingpong, Motion::PingPong),
    ("put_rate", put_rate, Motion::Stores),
    ("put_rate_4_threads", put_rate_threads, Motion::Stores),
    ("add_rate", add_rate, Motion::RandomAdds),
    ("put", put, Motion::Copy),
    ("get", get, Motion::Copy),
    ("barrier", barrier, Motion::Handshake),
    ("sum", sum, Motion::Exchange),
    ("broadcast", broadcast, Motion::Copy),
    ("fcollect", allgather, Motion::Exchange),
    ("malloc_free", allocate, Motion::Handshake),
    ("max_to_root", max_to_root, Motion::Copy),
    ("gather", gather, Motion::Copy),
    ("scatter", scatter, Motion::Copy),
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

fn allocate(probe: &mut Probe, numbers: Range<u64>, words: usize) -> usize {
    numbers
        .filter(|_| black_box(probe.world.alloc_slice::<u64>(words)).is_err())
        .count()
}

/// The rooted collectives are timed with a barrier, as their peers in `messages.c` are.
fn max_to_root(probe: &mut Probe, numbers: Range<u64>, words: usize) -> usize {
    for _ in numbers {
        probe.world.reduce_to_in_place(&mut probe.part, Max, 0);
        probe.world.barrier();
    }
    usize::from(
        probe.world.my_pe() == 0 && probe.part[words - 1] != pattern(probe.last(), words - 1),
    )
}

fn gather(probe: &mut Probe, numbers: Range<u64>, words: usize) -> usize {
    for _ in numbers {
        probe.world.gather_into(&probe.part, &mut probe.parts, 0);
        probe.world.barrier();
    }
    let last = pattern(probe.last(), words - 1);
    usize::from(probe.parts.last().is_some_and(|&word| word != last))
}

fn scatter(probe: &mut Probe, numbers: Range<u64>, words: usize) -> usize {
    for _ in numbers {
        probe.world.scatter_into(&probe.parts, &mut probe.part, 0);
        probe.world.barrier();
    }
    usize::from(probe.part[words - 1] != pattern(0, (probe.world.my_pe() + 1) * words - 1))
}

/// The seconds for one operation, by the rules of `repeat` in `harness.h`.
fn measure(world: &Team, seconds: f64, mut run: impl FnMut(Range<u64>)) -> f64 {
    let mut done = 0;
    let mut batch = |count: u64| {
        world.barrier();
        let started = Instant::now();
        run(done..done + count);
        world.quiet();
        done += count;
        world.reduce(started.elapsed().as_secs_f64(), Max)
    };
    let (slice, mut count, mut each) = (seconds / (BATCHES + 1) as f64, 1, Vec::new());
    batch(1);
    while each.len() < BATCHES {
        let took = batch(count);
        if took < slice / 2.0 {
            count = (count as f64 * (slice / took).min(32.0)) as u64 + 1;
            each.clear();
            continue;
        }
        each.push(took / count as f64);
        if count == 1 && took > seconds * if each.len() == 1 { 10.0 } else { 1.0 } {
            break;
        }
    }
    each.sort_by(f64::total_cmp);
    each[(each.len() - 1) / 2]
}

impl Probe {
    fn reset(&mut self, words: usize) {
        let (me, n) = (self.world.my_pe(), self.world.n_pes());
        let patterns = |len| (0..len).map(|index| pattern(me, index)).collect();
        self.part = patterns(words);
        self.parts = patterns(if me == 0 { n * words } else { 0 });
        self.word.local().put(0);
        self.world.phase(
            (
                self.table.exclusive(),
                self.source.exclusive(),
                self.target.exclusive(),
            ),
            |(table, source, target)| {
                table.fill(0);
                target[..words].fill(0);
                source[..words].copy_from_slice(&self.part);
            },
        );
    }

    /// The seconds for one of the cell's operations, or the word that says why there are none.
    fn figure(&mut self, cell: &str, floor: Option<&mut Floor>) -> Outcome<String> {
        let [name, bytes, _, _, seconds] = cell.split(',').collect::<Vec<_>>()[..] else {
            return Err(format!("`{cell}` is not OPERATION,BYTES,MEMORY,OFFSET,SECONDS").into());
        };
        let (bytes, seconds, world) = (
            bytes.parse::<usize>()?,
            seconds.parse()?,
            self.world.clone(),
        );
        let Some(&(_, run, motion)) = OPERATIONS.iter().find(|(known, ..)| *known == name) else {
            return Ok("lacking".into());
        };
        self.reset(bytes / 8);
        let (source, target) = (self.source.as_ptr().cast(), self.target.as_ptr().cast());
        let mut wrong = 0;
        let figure = match floor {
            // SAFETY: a floor has 2 PEs, so both buffers have `BIG` bytes. Neither PE reaches the
            // other's meanwhile.
            Some(floor) => measure(&world, seconds, |numbers| unsafe {
                floor.run(motion, numbers, source, target, bytes)
            }),
            None => measure(&world, seconds, |numbers| {
                wrong += run(self, numbers, bytes / 8)
            }),
        };
        Ok(match world.reduce(wrong, Sum) {
            0 => format!("{figure:.4e}"),
            _ => "wrong".into(),
        })
    }
}

fn main() -> Outcome<()> {
    let (flags, cells): (Vec<_>, Vec<_>) = std::env::args()
        .skip(1)
        .partition(|arg| arg.starts_with("--"));
    let world = symheap::init()?;
    let (n, wants_floor) = (world.n_pes(), flags.iter().any(|flag| flag == "--floor"));
    if n < 2 || cells.is_empty() {
        println!("probe: needs a cell and at least 2 PEs; `make bench` runs it");
        return Ok(());
    }
    if wants_floor && n != 2 {
        return Err("floors are for 2 PEs".into());
    }
    let mut floor = wants_floor.then(|| Floor::new(&world)).transpose()?;
    let buffer = || world.alloc_slice_aligned(if n == 2 { BIG } else { 8 * MIB } / 8, 4096);
    let mut probe = Probe {
        word: world.alloc(0)?,
        table: world.alloc_slice(SLOTS)?,
        source: buffer()?,
        target: buffer()?,
        part: Vec::new(),
        parts: Vec::new(),
        world: world.clone(),
    };
    let say = |line: &str| {
        if world.my_pe() == 0 {
            println!("{line}");
        }
    };
    say("ready");
    for cell in cells {
        say(&format!("{cell} {}", probe.figure(&cell, floor.as_mut())?));
    }
    Ok(())
}
