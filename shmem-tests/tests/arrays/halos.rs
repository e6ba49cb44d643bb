//! Halo plans.

use fastrand::Rng;
use shmem_tests::{assert_line, assert_mentions, assert_panics};
use symheap::ErrorKind;
use symheap::prelude::*;
use symheap::testing::Job;

/// Every member's length and needed indices: scattered, repeated, in runs, or none.
fn random_plan(rng: &mut Rng, n_pes: usize) -> (Vec<usize>, Vec<Vec<usize>>) {
    let longest = [3, 40, 40, 12_000][rng.usize(..4)];
    let lens: Vec<_> = (0..n_pes)
        .map(|_| rng.usize(..3) * rng.usize(..longest))
        .collect();
    let total: usize = lens.iter().sum();
    let needs = |_| {
        let mut needed = Vec::new();
        for _ in 0..rng.usize(..20).min(total) {
            let first = rng.usize(..total);
            let len = if rng.u8(..4) == 0 { longest / 2 } else { 1 };
            needed.extend(first..total.min(first + len));
        }
        needed
    };
    (lens, (0..n_pes).map(needs).collect())
}

fn check_random_plan(team: &Team, seed: u64) {
    let (me, (lens, needed)) = (
        team.my_pe(),
        random_plan(&mut Rng::with_seed(seed), team.n_pes()),
    );
    let start: usize = lens[..me].iter().sum();
    let mine = start..start + lens[me];
    let mut halo = team.alloc_halo::<u64>(lens[me], &needed[me]).unwrap();
    let mut whole: Vec<_> = (0..lens.iter().sum::<usize>() as u64).collect();
    let (mut x, mut ghosts) = (whole[mine.clone()].to_vec(), vec![0; needed[me].len()]);
    // Two exchanges and an accumulate, so that each kind meets both buffers.
    for step in 0..2 {
        halo.exchange(&x, &mut ghosts);
        let expected = needed[me].iter().map(|&index| whole[index]);
        assert!(expected.eq(ghosts.iter().copied()), "seed {seed}");

        let share = |pe: usize, ghost: usize| (step + 1000 * pe + ghost) as u64;
        let shares: Vec<_> = (0..ghosts.len()).map(|ghost| share(me, ghost)).collect();
        halo.accumulate_while(Sum, &shares, &mut x, |x| x.iter_mut().for_each(|x| *x *= 2));
        whole.iter_mut().for_each(|x| *x *= 2);
        for (pe, needed) in needed.iter().enumerate() {
            (needed.iter().enumerate()).for_each(|(ghost, &at)| whole[at] += share(pe, ghost));
        }
        assert!(x == whole[mine.clone()], "seed {seed}");
        let members = halo.exchange_while(&x, &mut ghosts, || team.reduce(1usize, Sum));
        assert_eq!(members, team.n_pes());
    }
}

fn check_bad_input(world: &Team) {
    let (me, last) = (world.my_pe(), world.n_pes() - 1);
    let total = 4 * world.n_pes();
    let error = world
        .alloc_halo::<f64>(4, &[0, if me == last { total } else { 1 }])
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidArgument);
    let found = format!("PE {last}: index {total} at position 1");
    assert_mentions(&error, &[&found, &format!("length of {total}")]);
    if last > 0 {
        let error = match me {
            0 => world.alloc_halo::<f64>(1, &[]).unwrap_err(),
            _ => world.alloc_halo::<u64>(1, &[]).unwrap_err(),
        };
        assert_mentions(&error, &["type u64, but PE 0 has elements of type f64"]);
        let error = world.alloc_halo::<u8>(usize::MAX, &[]).unwrap_err();
        assert_mentions(&error, &["too long"]);
    }
    let mut halo = world.alloc_halo::<u8>(4, &[0]).unwrap();
    assert_panics!(
        halo.exchange(&[0; 3], &mut [0]),
        "4 entries and 1 ghosts",
        "3 and 1"
    );
    assert_panics!(halo.accumulate(Sum, &[], &mut [0; 4]), "4 and 0");
}

/// All members add to one entry, with values whose sum depends on the order, and arrive in turns.
fn check_same_bits(world: &Team) {
    let me = world.my_pe();
    let mut halo = world.alloc_halo::<f64>(1, &[0; 5]).unwrap();
    let shares = [1e16, 0.3, -1e16, 7e-3, 1.1].map(|share| share / (me + 3) as f64);
    let sum = |late| {
        if me == late {
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
        let mut x = [0.1];
        halo.accumulate(Sum, &shares, &mut x);
        x[0].to_bits()
    };
    let sums: Vec<_> = (0..world.n_pes()).map(sum).collect();
    assert!(sums.iter().all(|&bits| bits == sums[0]));
}

#[test]
fn halos_match_a_serial_vector() {
    Job::new().pes([1, 5]).run(|world| {
        let half = world
            .split(world.my_pe() % 2, world.n_pes() - world.my_pe())
            .unwrap();
        for seed in 0..24 {
            check_random_plan(if seed % 4 == 0 { &half } else { world }, seed);
        }
        check_bad_input(world);
        check_same_bits(world);
    });
}

#[test]
fn members_wait_for_their_partners_only_and_a_slow_one_is_no_mismatch() {
    Job::new().run(|world| {
        let me = world.my_pe();
        let needed: &[usize] = [&[2][..], &[], &[0]][me];
        let mut halo = world.alloc_halo::<usize>(1, needed).unwrap();
        let finished = world.alloc(0u64).unwrap();
        match me {
            1 => _ = finished.local().wait_until(Cmp::Eq, 2),
            2 => std::thread::sleep(std::time::Duration::from_millis(500)),
            _ => {}
        }
        let mut ghosts = vec![9; needed.len()];
        halo.exchange(&[me], &mut ghosts);
        assert_eq!(ghosts, needed);
        finished.on(1).add(1);
        world.barrier();
    });
}

#[test]
fn a_member_that_makes_another_call_ends_the_job_with_both_named() {
    let others = ["a halo's exchange", "a halo's accumulate", "barrier"];
    for (case, other) in others.into_iter().enumerate() {
        let job = Job::new().pes([2]);
        for outcome in job.run_failing(|world| {
            let mut halos = [(); 2].map(|()| world.alloc_halo::<u8>(1, &[0, 1]).unwrap());
            match (world.my_pe(), case) {
                (0, _) => halos[0].exchange(&[0], &mut [0; 2]),
                (_, 0) => halos[1].exchange(&[0], &mut [0; 2]),
                (_, 1) => halos[0].accumulate(Sum, &[0; 2], &mut [0]),
                _ => world.barrier(),
            }
        }) {
            let theirs = format!("PE 1 called {other}");
            assert_line(
                &outcome,
                &["PE 0 called a halo's exchange", &theirs, "halos.rs:"],
            );
        }
    }
}
