//! The `rayon` feature, and the example that uses it.

use shmem_tests::{assert_all_mention, example};
use symheap::rayon::{self, prelude::*};
use symheap::testing::{Job, Layout};

#[test]
fn the_pools_of_a_machines_pes_share_its_cores() {
    let cores = std::thread::available_parallelism().unwrap().get();
    let job = Job::new().pes([1, 2, 3]).layouts([Layout::OneHost]);
    job.env("RAYON_NUM_THREADS", "")
        .env("CORES", cores.to_string())
        .run(|world| {
            let cores: usize = std::env::var("CORES").unwrap().parse().unwrap();
            assert_eq!(world.thread_pool().current_num_threads(), world.cores());
            match world.n_pes() {
                1 => assert_eq!(world.cores(), cores),
                n => assert!((1..=cores.div_ceil(n).max(cores / 2)).contains(&world.cores())),
            }
        });
}

#[test]
fn workers_fill_a_phase_and_a_barrier_completes_their_operations() {
    const LEN: usize = 20_000;
    Job::new().env("RAYON_NUM_THREADS", "4").run(|world| {
        let n = world.n_pes();
        let mut squares = world.alloc_slice::<usize>(LEN).unwrap();
        let hits = world.alloc_slice::<usize>(10).unwrap();
        squares.par_exclusive_phase(|squares| {
            assert_eq!(rayon::current_num_threads(), 4);
            squares.par_iter_mut().enumerate().for_each(|(i, square)| {
                *square = i * i;
                hits.on(i / 10 % n).at(i % 10).add(1);
            });
        });
        let all: usize = (0..n).map(|pe| hits.on(pe).at(3).get()).sum();
        assert_eq!(all, n * LEN / 10);
        squares.shared_phase(|squares| {
            let is_right = |i: usize| squares.on(i % n).at(i).get() == squares[i];
            let check = || (0..LEN).into_par_iter().step_by(97).all(is_right);
            assert!(world.thread_pool().install(check));
            assert_eq!(squares[LEN - 1], (LEN - 1) * (LEN - 1));
        });
    });
}

#[test]
fn summa_is_verified_on_any_grid() {
    let job = Job::new().env("RAYON_NUM_THREADS", "2");
    let (summa, sizes) = (example("summa"), ["--size", "203", "--panel", "40"]);
    let outcomes = job.clone().pes([1, 3, 6]).run_program(&summa, sizes);
    assert_all_mention(&outcomes, &["verified", "GFLOP/s"]);
    let job = job.pes([9]).layouts([Layout::OneHost]);
    assert_all_mention(&job.run_program(&summa, ["--size", "2"]), &["verified"]);
}
