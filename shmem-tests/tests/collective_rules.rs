//! What collectives promise beside their results, and what they do about bad input.

use shmem_tests::{assert_all_mention, assert_panics, memory_status};
use std::panic::{AssertUnwindSafe, catch_unwind};
use symheap::prelude::*;
use symheap::testing::{Job, Layout, Outcome};

#[test]
fn floating_point_sums_have_the_same_bits_on_every_member_and_in_every_run() {
    let sums = |world: &World| {
        let mut random = fastrand::Rng::with_seed(world.my_pe() as u64);
        let mut bits = 0u64;
        for len in [1, 500, 20_000] {
            let mut private: Vec<_> = (0..len)
                .map(|_| (random.f64() - 0.5) * 10f64.powi(random.i32(-8..8)))
                .collect();
            let mut symmetric = world.alloc_slice_from(&private).unwrap();
            world.reduce_in_place(&mut private, Sum);
            symmetric.reduce(Sum);
            private.extend(symmetric.local().to_vec());
            bits = (private.iter()).fold(bits, |bits, x| bits.wrapping_mul(31) ^ x.to_bits());
        }
        // Which of two zeros is the minimum depends on the order alone.
        let mut zeros = [[0.0, -0.0][world.my_pe() % 2]; 100];
        world.reduce_in_place(&mut zeros, Min);
        bits ^= f64::to_bits(zeros[99]);
        assert_eq!(world.allgather(bits), vec![bits; world.n_pes()]);
        println!("bits {bits:x}");
    };
    let printed = |outcome: &Outcome| {
        assert!(outcome.status.success(), "{outcome}");
        let (_, rest) = outcome.output.split_once("bits ").unwrap();
        rest.lines().next().unwrap().to_owned()
    };
    let run = || -> Vec<_> {
        let outcomes = Job::new().pes([7]).outcomes(sums);
        outcomes.iter().map(printed).collect()
    };
    assert_eq!(run(), run());
}

#[test]
fn scratch_memory_does_not_grow_with_the_data() {
    Job::new().run(|world| {
        let mut data = vec![[1u8; 4096]; 3 * 4096];
        let first = |a, _| a;
        let mut all = |len: usize| {
            let data = &mut data[..len];
            world.reduce_in_place(data, first);
            world.reduce_to_in_place(data, first, 1);
            world.exclusive_scan_in_place(data, first);
            world.broadcast_in_place(data, 2);
            world.allgather_in_place(data);
            world.all_to_all_in_place(data);
            memory_status("VmHWM")
        };
        let (after_6_mib, after_48_mib) = (all(3 * 512), all(3 * 4096));
        assert!(after_48_mib - after_6_mib < 8 << 20);
    });
}

#[test]
fn a_split_barrier_ends_once_all_have_arrived_even_if_no_other_waits() {
    Job::new().pes([1, 2, 5]).run(|world| {
        let (me, n) = (world.my_pe(), world.n_pes());
        let (count, released) = (world.alloc(0).unwrap(), world.alloc(0).unwrap());
        for turn in 1..=4 * n {
            (0..n).for_each(|pe| count.on(pe).add(1));
            let arrival = world.arrive();
            let is_first = turn % n == me;
            if !is_first {
                released.local().wait_until(Cmp::Ge, turn);
            }
            arrival.wait();
            assert!(count.local().get() >= turn * n);
            if is_first {
                (0..n).for_each(|pe| released.on(pe).add(1));
            }
            if turn % 3 == 0 {
                assert_eq!(world.reduce(1, Sum), n);
            }
        }
    });
}

#[test]
fn a_split_barrier_sends_messages_by_the_logarithm_of_the_hosts() {
    Job::new().pes([16]).layouts([Layout::Fabric]).run(|world| {
        const CALLS: usize = 50;
        let before = symheap::__private::fabric_counts().messages;
        (0..CALLS).for_each(|_| world.arrive().wait());
        let sent = symheap::__private::fabric_counts().messages - before;
        // Four letters and four notices a call, and now and then an acknowledgement.
        assert!(sent < 12 * CALLS, "{sent} messages");
    });
}

#[test]
fn long_collectives_send_messages_by_the_hosts_and_not_by_their_members() {
    const CALLS: usize = 8;
    let job = Job::new().pes([16]).layouts([Layout::Mixed]);
    job.env("SYMHEAP_PES_PER_HOST", "8").run(|world| {
        let sent = || symheap::__private::fabric_counts().messages;
        let count = |call: &mut dyn FnMut()| {
            // The first call makes the connections.
            call();
            world.barrier();
            let before = sent();
            (0..CALLS).for_each(|_| call());
            world.reduce(sent() - before, Sum) / CALLS
        };
        // The opening round is 2 messages. Each limit allows an acknowledgement of every message.
        let (mut part, mut all) = (vec![0u8; 5000], vec![0u8; 16 * 5000]);
        for team in [&**world, &world.split(0, world.my_pe() % 8).unwrap()] {
            // One bundle, for 8 parts.
            let gather = count(&mut || team.gather_into(&part, &mut all, 1));
            let scatter = count(&mut || team.scatter_into(&all, &mut part, 1));
            assert!(gather < 2 + 8 && scatter < 2 + 8, "{gather} and {scatter}");
            // Two bundles, for 128 parts.
            let all_to_all = count(&mut || team.all_to_all_in_place(&mut all[..16 * 500]));
            assert!(all_to_all < 2 + 16, "{all_to_all}");
        }
        // Doubling crosses twice among the three runs of ranks, and 22 times among all members.
        let shifted = world.split(0, (world.my_pe() + 4) % 16).unwrap();
        let scan = count(&mut || shifted.scan_in_place(&mut part, Sum));
        assert!(scan < 2 + 16, "{scan}");
    });
}

#[test]
fn teams_run_collectives_at_once_from_different_threads() {
    Job::new().pes([5]).run(|world| {
        let me = world.my_pe();
        let teams = [1, 2, 3].map(|colours| world.split(me % colours, me).unwrap());
        std::thread::scope(|scope| {
            for team in &teams {
                scope.spawn(move || {
                    for turn in 0..30 {
                        let mut values = vec![turn; [1, 300, 9000][turn % 3]];
                        team.reduce_in_place(&mut values, Sum);
                        assert!(values.iter().all(|&sum| sum == turn * team.n_pes()));
                        drop(team.arrive());
                    }
                });
            }
        });
    });
}

#[test]
fn bad_arguments_panic_with_the_values_and_leave_the_team_usable() {
    Job::new().layouts([Layout::Mixed]).run(|world| {
        let (two, mut five) = ([0u8; 2], [0u8; 5]);
        let bad_root = "root 3 is out of range for a team of 3";
        assert_panics!(world.broadcast(1, 3), bad_root);
        assert_panics!(world.reduce_to(1, Sum, 3), bad_root);
        assert_panics!(world.gather(1, 3), bad_root);
        assert_panics!(world.scatter(&two, 3), bad_root);

        assert_panics!(world.reduce_into(&two, &mut five, Sum), "has 5", "needs 2");
        assert_panics!(world.allgather_into(&two, &mut five), "has 5", "needs 6");
        assert_panics!(world.allgather_in_place(&mut five), "5 elements", "3 PEs");
        assert_panics!(world.all_to_all(&two, &mut five), "has 5", "needs 2");
        assert_panics!(world.all_to_all_in_place(&mut five), "5 elements", "3 PEs");
        let me = world.my_pe();
        assert_panics!(world.gather_into(&two, &mut five, me), "has 5", "needs 6");
        assert_panics!(world.scatter(&two, me), "source has 2", "needs 3");

        let varying = |counts: &[usize]| (counts.to_vec(), five);
        let (counts, mut into) = varying(&[2, 3]);
        assert_panics!(
            world.allgather_varying(&two, &mut into, &counts),
            "2 counts"
        );
        let (counts, mut into) = varying(&[1, 1, 3]);
        assert_panics!(world.allgather_varying(&two, &mut into, &counts), "has 2");
        let (counts, mut into) = varying(&[usize::MAX, 3, 3]);
        assert_panics!(
            world.gather_varying(&two, &mut into, &counts, 0),
            "overflows"
        );

        let mut into = [0; 5];
        assert_panics!(
            world.all_to_all_strided(&five, 0, &mut into, 1, 1),
            "stride is 0"
        );
        assert_panics!(
            world.all_to_all_strided(&five, 2, &mut into, 3, 1),
            "stride of 3"
        );

        let mut slice = world.alloc_slice::<u8>(5).unwrap();
        assert_panics!(slice.broadcast(3), bad_root);
        assert_panics!(slice.allgather(), "5 elements");
        assert_panics!(slice.all_to_all(), "5 elements");
        assert_eq!(world.reduce(1, Sum), 3);
    });
}

/// Runs `usual` on all PEs but the last, which runs `odd`.
fn clash(usual: fn(&World), odd: fn(&World), texts: &[&str]) {
    let outcomes = Job::new().run_failing(|world| match world.my_pe() {
        2 => odd(world),
        _ => usual(world),
    });
    assert_all_mention(&outcomes, texts);
}

/// A call, and how a message names its line.
macro_rules! placed {
    ($call:expr) => {
        ($call, concat!(file!(), ":", line!()))
    };
}

#[test]
fn members_that_call_different_collectives_end_the_job_naming_both_lines() {
    let (usual, here) = placed!(|world: &World| _ = world.reduce(1, Sum));
    let (odd, there) = placed!(|world: &World| world.allgather_in_place(&mut [0u8; 3000]));
    let names = ["reduce (bytes 4)", "allgather (bytes each 1000)"];
    clash(usual, odd, &[names[0], names[1], here, there]);
}

#[test]
fn members_that_differ_in_root_length_or_operator_end_the_job() {
    clash(
        |world| world.broadcast_in_place(&mut [0u8; 9000], 0),
        |world| world.broadcast_in_place(&mut [0u8; 9000], 2),
        &["root 0", "root 2"],
    );
    clash(
        |world| world.scan_in_place(&mut [0u8; 9000], Sum),
        |world| world.scan_in_place(&mut [0u8; 0], Sum),
        &["bytes 9000", "bytes 0"],
    );
    clash(
        |world| _ = world.reduce(1, Min),
        |world| _ = world.reduce(1, Max),
        &["another operator"],
    );
}

#[test]
fn counts_that_disagree_end_the_job() {
    clash(
        |world| world.allgather_varying(&[0u8; 2], &mut [0; 5], &[2, 2, 1]),
        |world| world.allgather_varying(&[0u8; 2], &mut [0; 5], &[2, 1, 2]),
        &["disagree", "allgather_varying", "counts"],
    );
    clash(
        |world| world.all_to_all_varying(&[0u16; 3], &[1; 3], &mut [0; 3], &[1; 3]),
        |world| world.all_to_all_varying(&[0u16; 3], &[1; 3], &mut [0; 3], &[1, 2, 0]),
        &["member 2 expects 2 elements from member 1, which sends 1"],
    );
}

#[test]
fn a_split_barrier_does_not_pass_for_another_collective() {
    let (split, here) = placed!(|world: &World| world.arrive().wait());
    let (plain, there) = placed!(|world: &World| world.barrier());
    clash(split, plain, &["arrive at", "barrier at", here, there]);
    clash(plain, split, &["arrive at", "barrier at", here, there]);
    let wide = |world: &World| world.reduce_in_place(&mut [0u8; 16 << 10], Sum);
    clash(wide, split, &["arrive at", "reduce (bytes 16384)", here]);
}

#[test]
fn a_forgotten_arrival_ends_the_job_at_the_teams_next_collective() {
    let forget = |world: &World| {
        std::mem::forget(world.arrive());
        world.barrier();
    };
    clash(
        |world| world.arrive().wait(),
        forget,
        &["PE 2", "inside another collective"],
    );
}

#[test]
fn a_panic_that_is_caught_around_an_operator_or_an_arrival_still_ends_the_job() {
    let reduce = |world: &World| {
        let failing = |_: u8, _: u8| panic!("bad operator");
        let call = || world.reduce_in_place(&mut [0; 50_000], failing);
        let _ = catch_unwind(AssertUnwindSafe(call));
    };
    clash(
        reduce,
        reduce,
        &["bad operator", "panicked inside an operator"],
    );
    let arrive = |world: &World| {
        let _ = catch_unwind(AssertUnwindSafe(|| {
            let _arrival = world.arrive();
            panic!("bad work")
        }));
    };
    let texts = ["bad work", "panicked inside a split-phase barrier"];
    clash(|world| world.arrive().wait(), arrive, &texts);
}

#[test]
fn a_collective_inside_an_open_one_names_that_one_and_blames_no_thread() {
    let refused = |(body, line): (fn(&World), &str), name: &str| {
        let outcomes = Job::new().run_failing(body);
        assert_all_mention(&outcomes, &[&format!("on the world, {name} at {line}")]);
        assert!(outcomes.iter().all(|run| !run.output.contains("threads")));
    };
    let split = placed!(|world: &World| _ = (world.arrive(), world.reduce(1, Sum)));
    refused((split.0, split.1), "arrive");
    let operator = placed!(|world: &World| _ = world.reduce(1, |a, _| world.reduce(a, Sum)));
    refused((operator.0, operator.1), "reduce");
    let fill = placed!(|world: &World| _ = world.alloc_slice_with(1, |i| world.reduce(i, Sum)));
    refused((fill.0, fill.1), "alloc_slice_with");
}

#[test]
fn what_is_buffered_leaves_ahead_of_a_syncs_own_messages() {
    // With two hosts, the sync's message to a host's first PE follows the operation on one link.
    Job::new().pes([2]).run(sync_follows_additions);
    (Job::new().layouts([Layout::OneHost, Layout::Mixed])).run(sync_follows_additions);
}

fn sync_follows_additions(world: &World) {
    let count = world.alloc(0).unwrap();
    for round in 1..=200 {
        count.on(0).add(1);
        world.sync();
        assert!(world.my_pe() != 0 || count.local().load() == round * world.n_pes());
        world.barrier();
    }
}

#[test]
fn a_sync_sends_what_is_buffered_even_if_it_has_nothing_to_wait_for() {
    Job::new().env("SYMHEAP_PROGRESS", "manual").run(|world| {
        let (count, next) = (world.alloc(0).unwrap(), (world.my_pe() + 1) % 3);
        let alone = world.split(world.my_pe(), 0).unwrap();
        let sent = || symheap::__private::fabric_counts().messages;
        // The first operation makes the connection.
        count.on(next).add(1);
        world.barrier();
        let before = sent();
        count.on(next).add(1);
        alone.sync();
        assert!(world.shares_host(next) || sent() > before);
        world.barrier();
        assert_eq!(count.local().load(), 2);
    });
}
