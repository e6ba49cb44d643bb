//! PEs that end at a random moment, while their threads are anywhere in the library.
//!
//! `SYMHEAP_SEEDS=FIRST..END` runs other seeds than the usual ones.

use fastrand::Rng;
use std::os::unix::process::CommandExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::{Command, exit};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use std::{hint, thread};
use symheap::message::{Match, To};
use symheap::prelude::*;
use symheap::testing::{Job, Layout, Outcome};

const WORDS: usize = 1 << 16;
const WORKERS: usize = 3;

#[derive(Clone, Copy, Debug)]
enum Ending {
    /// Every PE exits with 0.
    Exit,
    /// The same, from inside a scope in which long messages move.
    ExitInScope,
    /// Every PE finalises, and then looks for damage.
    Finalize,
    /// Every PE exits with 0 from the handler of a signal that interrupts a worker.
    Signal,
    /// PE 1 alone exits with 3, or executes another program.
    Fail,
    Exec,
}

const ENDINGS: [Ending; 6] = [
    Ending::Exit,
    Ending::ExitInScope,
    Ending::Finalize,
    Ending::Signal,
    Ending::Fail,
    Ending::Exec,
];

/// Starts one random operation after another until one is refused.
fn work(team: &Team, cells: &SymSlice<u64>, tag: u64, rng: &mut Rng) {
    let (me, n) = (team.my_pe(), team.n_pes());
    loop {
        let len = [1, 64, WORDS][rng.usize(..3)];
        let (theirs, mut buffer) = (cells.on(rng.usize(..n)).slice(..len), vec![1; len]);
        match rng.u8(..8) {
            0 => theirs.put(&buffer),
            1 => theirs.get(&mut buffer),
            2 => (0..1000).for_each(|_| theirs.at(0).add(1)),
            3 => theirs.slice(..len.min(2048)).fetch_apply(
                Sum,
                &vec![1; len.min(2048)],
                &mut buffer[..len.min(2048)],
            ),
            4 => {
                let all = cells.global(Distribution::block(team, n * WORDS));
                let items = (0..len.min(512)).map(|i| (i * 977 % (n * WORDS), 1));
                all.fetch_apply(Sum, items, &mut buffer[..len.min(512)]);
            }
            5 => symheap::scope(|scope| {
                buffer
                    .chunks_mut(4096)
                    .for_each(|part| theirs.slice(..part.len()).get_nb(scope, part));
            }),
            6 => {
                let sent = buffer.clone();
                symheap::scope(|scope| {
                    team.send_nb(scope, To::pe(me).tag(tag), &sent);
                    team.recv(Match::pe(me).tag(tag), &mut buffer).unwrap();
                });
            }
            _ => team.quiet(),
        }
    }
}

/// Fills the memory that an unwinding has just freed, and checks that nothing writes to it.
#[inline(never)]
fn watch_freed_memory(is_over: &AtomicBool) {
    const CANARY: u64 = 0x5555_5555_5555_5555;
    let (stack, heap) = (
        [CANARY; 4096],
        [64, 2048, WORDS].map(|len| vec![CANARY; len]),
    );
    hint::black_box((&stack, &heap));
    while !is_over.load(SeqCst) {
        thread::yield_now();
    }
    let mut words = hint::black_box(&stack)
        .iter()
        .chain(hint::black_box(&heap).iter().flatten());
    if words.any(|&word| word != CANARY) {
        std::process::abort();
    }
}

extern "C" fn exit_at_once(_: libc::c_int) {
    // SAFETY: this is not safe in a signal handler, but programs do it.
    unsafe { libc::exit(0) }
}

fn live_and_end(world: &World, seed: u64, ending: Ending) {
    static IS_OVER: AtomicBool = AtomicBool::new(false);
    let (me, n) = (world.my_pe(), world.n_pes());
    let mut rng = Rng::with_seed(seed << 8 | me as u64);
    let cells = &*Box::leak(Box::new(world.alloc_slice::<u64>(WORDS).unwrap()));
    std::panic::set_hook(Box::new(|_| {}));
    // Connections are made first, or the end would always come while they are.
    (0..n).for_each(|pe| _ = cells.on(pe).at(0).fetch_add(1));
    let spawn = |tag| {
        let (world, mut rng) = (world.clone(), rng.fork());
        thread::spawn(move || {
            let _ = catch_unwind(AssertUnwindSafe(|| work(&world, cells, tag, &mut rng)));
            watch_freed_memory(&IS_OVER);
        })
    };
    let workers: Vec<_> = (1..=WORKERS as u64).map(spawn).collect();
    thread::sleep(Duration::from_micros(rng.u64(..40_000)));
    match ending {
        Ending::Exit => exit(0),
        Ending::ExitInScope => {
            let (out, mut into) = (vec![1u8; 16 << 20], vec![0u8; 16 << 20]);
            symheap::scope(|scope| {
                world.send_nb(scope, (me + 1) % n, &out);
                let _ = world.recv_nb(scope, (me + n - 1) % n, &mut into);
                world.barrier();
                exit(0)
            })
        }
        Ending::Finalize => {
            world.clone().finalize();
            IS_OVER.store(true, SeqCst);
            return workers
                .into_iter()
                .for_each(|worker| worker.join().unwrap());
        }
        // SAFETY: the handler has the right signature, and the signal is raised in this thread.
        Ending::Signal => unsafe {
            libc::signal(libc::SIGVTALRM, exit_at_once as *const () as usize);
            let (this, delay) = (libc::pthread_self(), Duration::from_micros(rng.u64(..5000)));
            thread::spawn(move || {
                thread::sleep(delay);
                libc::pthread_kill(this, libc::SIGVTALRM);
            });
        },
        Ending::Fail if me == 1 => exit(3),
        Ending::Exec if me == 1 => drop(Command::new("false").exec()),
        Ending::Fail | Ending::Exec => {}
    }
    // Once it has been round, this loop allocates nothing, so a handler cannot interrupt `malloc`.
    loop {
        hint::black_box(cells.on((me + 1) % n).at(0).get());
    }
}

fn check(outcome: &Outcome, seed: u64, ending: Ending) {
    let refused = |texts: &[&str]| {
        outcome.status.code() == Some(1) && texts.iter().any(|text| outcome.output.contains(text))
    };
    let is_right = match ending {
        Ending::Exit | Ending::ExitInScope => outcome.status.success(),
        Ending::Finalize => {
            outcome.status.success()
                || refused(&["finalised", "a thread panicked", "panicked inside"])
        }
        Ending::Signal => outcome.status.success() || refused(&["a signal handler exited"]),
        Ending::Fail => outcome.status.code() == Some(3),
        Ending::Exec => outcome.status.code() == Some(1),
    };
    assert!(
        is_right && !outcome.output.contains("SIGSEGV"),
        "seed {seed}, {ending:?}: {outcome}"
    );
}

/// Each seed picks an ending, and in turn a layout and a PE count.
fn end_at_random_moments(job: impl Fn() -> Job, usual: std::ops::Range<u64>) {
    for seed in shmem_tests::seeds(usual) {
        let (ending, turn) = (ENDINGS[seed as usize % 6], (seed + seed / 6) as usize);
        let (layout, pes) = [
            (Layout::Fabric, 2),
            (Layout::Mixed, 3),
            (Layout::Fabric, 3),
            (Layout::OneHost, 3),
        ][turn % 4];
        for outcome in job()
            .layouts([layout])
            .pes([pes])
            .outcomes(|world| live_and_end(world, seed, ending))
        {
            check(&outcome, seed, ending);
        }
    }
}

#[test]
fn no_ending_crashes_or_hangs() {
    end_at_random_moments(Job::new, 0..12);
}

#[test]
fn no_ending_crashes_or_hangs_on_rxm() {
    end_at_random_moments(|| Job::new().env("SYMHEAP_PROVIDER", "tcp;ofi_rxm"), 12..24);
}

#[test]
fn no_ending_crashes_or_hangs_with_the_nics_atomics() {
    let job = || {
        Job::new()
            .env("SYMHEAP_PROVIDER", "tcp;ofi_rxm")
            .env("SYMHEAP_ATOMICS", "nic")
    };
    end_at_random_moments(job, 24..30);
}
