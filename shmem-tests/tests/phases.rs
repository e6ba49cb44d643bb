//! Phases, and the checks that keep them and other collectives safe.

use shmem_tests::{assert_all_mention, assert_panics};
use std::panic::{AssertUnwindSafe, catch_unwind};
use symheap::prelude::*;
use symheap::testing::Job;

#[test]
fn phases_see_earlier_puts_and_publish_their_own_writes() {
    Job::new().pes([1, 5]).run(|world| {
        let (me, n) = (world.my_pe(), world.n_pes());
        let next = (me + 1) % n;
        let (mut a, mut b) = (
            world.alloc_slice::<usize>(3).unwrap(),
            world.alloc_slice::<usize>(1).unwrap(),
        );
        let mut count = world.alloc(0u32).unwrap();
        for round in 0..50 {
            a.on(next).put(&[round, next, 0]);
            count.on(next).add(1);
            a.exclusive_phase(|a| a[2] = world.reduce(a[0], Sum) + a[1]);
            assert_eq!(a.on(next).at(2).get(), n * round + next);
            world.phase((a.shared(), b.exclusive()), |(a, b)| {
                b[0] = a[2] + a.on(next).at(2).get()
            });
            assert_eq!(b.shared_phase(|b| b[0]), 2 * n * round + me + next);
        }
        assert_eq!(count.exclusive_phase(std::mem::take), 50);

        let other = world.split(0, me).unwrap();
        assert!(
            shmem_tests::panic_of(|| other.phase(a.shared(), |_| ()))
                .contains("cannot cover an object of the world")
        );
        assert_panics!(a.on(n), "out of range");
    });
}

#[test]
fn a_put_by_an_idle_thread_on_a_forgotten_context_lands_before_a_phase_or_a_reuse() {
    Job::new().run(|world| {
        let next = (world.my_pe() + 1) % 3;
        let put_from_a_thread = |word: &SymBox<u64>, value| {
            std::thread::scope(|threads| {
                threads.spawn(|| {
                    word.on(next)
                        .via(Box::leak(Box::new(world.context())))
                        .put(value)
                });
            });
        };
        for round in 1..100 {
            let mut word = world.alloc(0u64).unwrap();
            assert_eq!(word.exclusive_phase(|word| *word), 0);
            put_from_a_thread(&word, round);
            assert_eq!(word.exclusive_phase(|word| *word), round);
            put_from_a_thread(&word, !0);
            drop(word);
            let _ = world.heap_stats();
        }
    });
}

#[test]
fn a_caught_panic_in_a_phase_or_an_operator_still_ends_the_job() {
    let in_phase = Job::new().run_failing(|world| {
        let mut row = world.alloc_slice::<u8>(1).unwrap();
        let _ = catch_unwind(AssertUnwindSafe(|| {
            row.exclusive_phase(|_| assert!(world.my_pe() != 1, "own message"))
        }));
    });
    assert_all_mention(&in_phase, &["own message", "PE 1: panicked inside a phase"]);
    let in_operator = Job::new().run_failing(|world| {
        let _ = catch_unwind(AssertUnwindSafe(|| {
            world.reduce(1u8, |_, _| panic!("own message"))
        }));
    });
    assert_all_mention(&in_operator, &["own message", "panicked inside reduce"]);
}

#[test]
fn phases_on_different_objects_or_in_different_modes_end_the_job() {
    let three = |world: &World| [(); 3].map(|()| world.alloc_slice::<u8>(1).unwrap());
    let objects = Job::new().run_failing(|world| {
        three(world)[world.my_pe() / 2].exclusive_phase(|_| println!("ENTERED"))
    });
    assert_all_mention(&objects, &["disagree", "the start of a phase", "phases.rs"]);
    let modes = Job::new().run_failing(|world| match &mut three(world)[0] {
        row if world.my_pe() == 2 => row.exclusive_phase(|_| println!("ENTERED")),
        row => row.shared_phase(|_| println!("ENTERED")),
    });
    assert_all_mention(&modes, &["disagree", "mode"]);
    let later = Job::new().run_failing(|world| {
        let [a, rest @ ..] = &mut three(world);
        world.phase((a.shared(), rest[world.my_pe() / 2].exclusive()), |_| {
            println!("ENTERED")
        });
    });
    assert_all_mention(&later, &["disagree about the objects"]);
    assert!(
        [objects, modes, later]
            .concat()
            .iter()
            .all(|outcome| !outcome.output.contains("ENTERED"))
    );
}

#[test]
fn a_skipped_barrier_ends_the_job_naming_both_calls() {
    let line = line!() + 3;
    let outcomes = Job::new().run_failing(|world| {
        if world.my_pe() != 1 {
            world.barrier();
        }
        let _ = world.alloc(0u8);
    });
    assert_all_mention(
        &outcomes,
        &[
            "called barrier at",
            &format!("phases.rs:{line}"),
            "called allocate at",
            &format!("phases.rs:{}", line + 2),
        ],
    );
}

#[test]
fn two_threads_in_one_teams_collectives_end_the_job_with_no_early_release() {
    let outcomes = Job::new().run_failing(|world| {
        let never = world.alloc(0u8).unwrap();
        if world.my_pe() != 1 {
            never.local().wait_until(Cmp::Eq, 1);
        }
        std::thread::scope(|threads| {
            for _ in 0..2 {
                threads.spawn(|| {
                    world.barrier();
                    println!("RELEASED");
                });
            }
        });
    });
    assert_all_mention(
        &outcomes,
        &["PE 1", "two threads must not use one team at once"],
    );
    assert!(
        outcomes
            .iter()
            .all(|outcome| !outcome.output.contains("RELEASED"))
    );
}

#[test]
fn a_member_that_leaves_a_phase_early_is_named_with_the_phases_line() {
    let line = line!() + 3;
    let outcomes = Job::new().run_failing(|world| {
        let mut row = world.alloc_slice::<u8>(1).unwrap();
        let _ = row.exclusive_phase(|row| {
            (world.my_pe() != 1).then_some(())?;
            Some(world.reduce(row[0], Sum))
        });
    });
    let text = format!("PE 1 left the phase at {}:{line} early", file!());
    assert_all_mention(&outcomes, &[&text]);
}
