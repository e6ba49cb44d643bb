//! Global views, batches and mailboxes.

use bytemuck::Pod;
use shmem_tests::{assert_all_mention, assert_panics, memory_status};
use std::fmt::Debug;
use symheap::num_complex::Complex;
use symheap::op::{SwapIfEq, Write};
use symheap::prelude::*;
use symheap::testing::{Job, Layout};

fn layouts(team: &Team, len: usize) -> [Distribution; 4] {
    [
        Distribution::block(team, len),
        Distribution::cyclic(team, len),
        Distribution::block_cyclic(team, len, 3),
        Distribution::block_cyclic(team, len, 100),
    ]
}

/// Members scatter disjoint indices twice over, and then all read everything in every way.
fn round_trip<T: Pod + PartialEq + Debug>(team: &Team, len: usize, value: impl Fn(usize) -> T) {
    let (me, n) = (team.my_pe(), team.n_pes());
    let mut shuffled: Vec<_> = (0..len).collect();
    fastrand::Rng::with_seed(len as u64).shuffle(&mut shuffled);
    let mine: Vec<_> = shuffled.iter().copied().skip(me).step_by(n).collect();
    let values: Vec<_> = mine.iter().map(|&index| value(index)).collect();
    let expected: Vec<_> = shuffled.iter().map(|&index| value(index)).collect();
    for spread in layouts(team, len) {
        let mut slice = team.alloc_slice::<T>(spread.max_local_len()).unwrap();
        let stale = mine.iter().map(|&index| (index, value(index + 1)));
        slice
            .global(spread)
            .scatter(stale.chain(mine.iter().copied().zip(values.iter().copied())));
        let mut found = vec![T::zeroed(); mine.len()];
        slice.global(spread).gather(&mine, &mut found);
        assert_eq!(found, values, "a gather sees the same thread's scatter");

        slice.shared_phase(|view| {
            assert!(
                spread
                    .local_indices()
                    .map(&value)
                    .eq(view[..spread.local_len()].iter().copied())
            );
            let mut found = vec![T::zeroed(); len];
            view.global(spread).gather(&shuffled, &mut found);
            assert_eq!(found, expected);
        });
    }
}

#[test]
fn scatter_and_gather_move_any_element_type_in_the_callers_order() {
    Job::new().pes([1, 3]).run(|world| {
        for len in [0, 1, 2, 33, 30_000] {
            round_trip(world, len, |index| index as u64);
        }
        round_trip(world, 1000, |index| index as u8);
        round_trip(world, 1000, |index| index as f32);
        round_trip(world, 1000, |index| [index as u32, 7]);
        round_trip(world, 1000, |index| [index as u8; 3]);
        round_trip(world, 1000, |index| [index as u64; 5]);
        round_trip(world, 20, |index| [index as u64; 1500]);
        round_trip(world, 10, |_| ());
        let reversed = world
            .split(world.my_pe() % 2, world.n_pes() - world.my_pe())
            .unwrap();
        round_trip(&reversed, 500, |index| index as u16);
    });
}

#[test]
fn ranges_and_single_elements_cross_members() {
    Job::new().run(|world| {
        let values: Vec<u64> = (1..=900).collect();
        for spread in layouts(world, 1000) {
            let slice = world.alloc_slice::<u64>(spread.max_local_len()).unwrap();
            let global = slice.global(spread);
            if world.my_pe() == 1 {
                global.put(50, &values);
            }
            global.at(999).add(1);
            world.barrier();
            let mut all = vec![7; 1000];
            global.get(0, &mut all);
            assert_eq!(all, [&[0; 50], &values[..], &[0; 49], &[3]].concat());
            global.get(333, &mut all[..2]);
            global.get(1000, &mut []);
            assert_eq!([all[0], all[1], global.at(949).get()], [284, 285, 900]);
        }
    });
}

#[test]
fn atomic_batches_are_exact_and_return_old_values_in_order() {
    Job::new().pes([1, 5]).run(|world| {
        const LEN: usize = 101;
        const EACH: usize = 300;
        let (me, n) = (world.my_pe(), world.n_pes());
        let spread = Distribution::cyclic(world, LEN);
        let indices = || (0..LEN * EACH).map(|count| count * 7 % LEN);

        let tickets = world.alloc_slice::<usize>(spread.max_local_len()).unwrap();
        let (tickets, mut old) = (tickets.global(spread), vec![0; LEN * EACH]);
        tickets.fetch_apply(Sum, indices().map(|index| (index, 1)), &mut old);
        assert!(
            old.iter()
                .zip(&old[LEN..])
                .all(|(earlier, later)| earlier < later)
        );
        let drawn = n * EACH;
        assert_eq!(
            world.reduce(old.iter().sum::<usize>(), Sum),
            LEN * drawn * (drawn - 1) / 2
        );

        let sums = world
            .alloc_slice::<Complex<f64>>(spread.max_local_len())
            .unwrap();
        let sums = sums.global(spread);
        sums.apply(
            Sum,
            indices().map(|index| (index, Complex::new(index as f64, 1.0))),
        );
        sums.at(5).add(Complex::new(0.0, 1.0));
        world.barrier();
        assert_eq!(
            sums.at(5).get(),
            Complex::new(5.0 * drawn as f64, (drawn + n) as f64)
        );

        let owners = world.alloc_slice::<u8>(spread.max_local_len()).unwrap();
        let (owners, mut old) = (owners.global(spread), [0; LEN]);
        owners.fetch_apply(
            SwapIfEq(0),
            (0..LEN).map(|index| (index, me as u8 + 1)),
            &mut old,
        );
        assert_eq!(
            world.reduce(old.iter().filter(|&&old| old == 0).count(), Sum),
            LEN
        );

        let (indices, values, mut old) = ([me; 3], [20, 10, 30], [0; 3]);
        owners.apply(Write, [(me, 15)]);
        owners.fetch_apply(Max, indices.iter().zip(&values), &mut old);
        assert_eq!((old, owners.at(me).get()), ([15, 20, 20], 30));
    });
}

#[test]
fn operands_may_start_to_differ_anywhere_in_a_batch_on_blocks_of_any_size() {
    Job::new().run(|world| {
        let n = world.n_pes();
        for (len, alike) in [(64 * n, 1), (64 * n - 1, 5000), (65 * n, 40_000)] {
            let spread = Distribution::block(world, len);
            let sums = world.alloc_slice(spread.max_local_len()).unwrap();
            let operand = |count: usize| if count < alike { 3 } else { count };
            let items = (0..50_000).map(|count| (count * 7 % len, operand(count)));
            // The filter hides the number of items.
            sums.global(spread)
                .apply(Sum, items.clone().filter(|_| true));
            world.barrier();
            let (mut expected, mut found) = (vec![0; len], vec![0; len]);
            items.for_each(|(index, operand)| expected[index] += n * operand);
            sums.global(spread).gather(0..len, &mut found);
            assert_eq!(found, expected);
        }
    });
}

#[test]
fn a_batch_reaches_offsets_beyond_32_bits() {
    let job = Job::new().pes([2]).env("SHMEM_SYMMETRIC_SIZE", "5G");
    job.run(|world| {
        let share = (1 << 32) + 100;
        let slice = world.alloc_slice::<u8>(share).unwrap();
        let other = 1 - world.my_pe();
        let indices = [5, (1 << 32) + 5].map(|offset| other * share + offset);
        let (global, mut found) = (slice.global(Distribution::block(world, 2 * share)), [0; 2]);
        global.scatter(indices.iter().zip([1, 2]));
        global.gather(indices, &mut found);
        assert_eq!(
            (found, slice.on(other).at((1 << 32) + 5).get()),
            ([1, 2], 2)
        );
    });
}

#[test]
fn a_bad_batch_panics_at_the_call_and_writes_nothing_outside_the_array() {
    Job::new().run(|world| {
        let spread = Distribution::block(world, 10);
        let mut slice = world.alloc_slice::<u64>(64).unwrap();
        let global = slice.global(spread);
        let bad = || [0, 9, 10, 11].map(|index| (index, 1));
        assert_panics!(
            global.scatter(bad()),
            "index 10 at position 2",
            "length of 10"
        );
        assert_panics!(global.apply(Sum, bad()), "index 10 at position 2");
        assert_panics!(
            global.fetch_apply(Sum, bad(), &mut [0; 4]),
            "index 10 at position 2"
        );
        // Results are still in flight when this one panics.
        let late = (0..50_000).map(|count| count % 10).chain([usize::MAX]);
        assert_panics!(
            global.gather(late, &mut vec![0; 50_001]),
            "18446744073709551615 at position 50000"
        );
        assert_panics!(
            global.gather(0..3, &mut [0; 2]),
            "more than 2 items",
            "has 2 elements"
        );
        assert_panics!(
            global.gather(0..1, &mut [0; 2]),
            "has 1 items",
            "has 2 elements"
        );
        assert_panics!(global.at(10), "index 10", "length of 10");
        assert_panics!(global.put(9, &[1, 1]), "range 9..11");
        assert_panics!(global.get(usize::MAX, &mut [0]), "out of range");
        assert_panics!(
            slice.global(Distribution::cyclic(world, 193)),
            "needs 65",
            "has 64"
        );
        let alone = world.split(world.my_pe(), 0).unwrap();
        assert_panics!(
            slice.global(Distribution::cyclic(&alone, 1)),
            "over 1 PEs",
            "team of 3"
        );
        assert_panics!(
            Distribution::block_cyclic(world, 10, 0),
            "at least one index"
        );
        slice.exclusive_phase(|slice| {
            assert!(slice[spread.local_len()..].iter().all(|&word| word == 0))
        });
    });
}

/// Member `from` pushes `count(from, to)` numbered items to each member `to`.
fn numbered(
    team: &Team,
    mailbox: &mut symheap::Mailbox<[u32; 2]>,
    count: impl Fn(usize, usize) -> u32,
) {
    let (me, n) = (team.my_pe(), team.n_pes());
    let mut next = vec![0; n];
    let returned = mailbox.exchange(
        |outbox| {
            for number in 0..(0..n).map(|to| count(me, to)).max().unwrap() {
                for to in (0..n).filter(|&to| number < count(me, to)) {
                    outbox.push(to, [me as u32, number]);
                }
            }
            "done"
        },
        |item, sender, _| {
            assert_eq!(item, [sender as u32, next[sender]]);
            next[sender] += 1;
        },
    );
    assert_eq!(returned, "done");
    assert_eq!(next, (0..n).map(|from| count(from, me)).collect::<Vec<_>>());
}

#[test]
fn each_item_is_handled_once_and_in_order_whoever_sends() {
    Job::new().pes([1, 2, 5]).run(|world| {
        let mut mailbox = world.alloc_mailbox().unwrap();
        numbered(world, &mut mailbox, |_, _| 0);
        numbered(world, &mut mailbox, |_, _| 100_000);
        numbered(
            world,
            &mut mailbox,
            |_, to| if to == 0 { 200_000 } else { 0 },
        );
        numbered(
            world,
            &mut mailbox,
            |from, _| if from == 1 { 100_000 } else { 0 },
        );
        // More exchanges than a wave's number can count.
        for round in 0..150 {
            numbered(world, &mut mailbox, |from, to| {
                ((from * 3 + to + round) % 4) as u32
            });
        }
        let reversed = world
            .split(world.my_pe() % 2, world.n_pes() - world.my_pe())
            .unwrap();
        numbered(
            &reversed,
            &mut reversed.alloc_mailbox().unwrap(),
            |from, _| 5000 * from as u32,
        );

        let (mut large, mut handled) = (world.alloc_mailbox::<[u64; 10_000]>().unwrap(), 0);
        large.exchange(
            |outbox| (0..20).for_each(|_| outbox.push(0, [world.my_pe() as u64; 10_000])),
            |item, sender, _| handled += usize::from(item == [sender as u64; 10_000]),
        );
        assert_eq!(world.reduce(handled, Sum), 20 * world.n_pes());
    });
}

#[test]
fn a_team_of_more_than_64_members_exchanges() {
    Job::new()
        .pes([67])
        .layouts([Layout::OneHost])
        .run(|world| {
            numbered(world, &mut world.alloc_mailbox().unwrap(), |from, to| {
                (from + to) as u32 % 5
            });
        });
}

#[test]
fn an_exchange_ends_only_when_handlers_have_stopped_pushing() {
    Job::new().pes([1, 3, 5]).run(|world| {
        let (me, n) = (world.my_pe(), world.n_pes());
        let mut mailbox = world.alloc_mailbox::<u64>().unwrap();
        let mut random = fastrand::Rng::with_seed(me as u64);

        // One item is in the whole job at a time, and each member is idle nearly always.
        for hops in [0, 1, 2, 3, 200] {
            let mut handled = 0;
            mailbox.exchange(
                |outbox| (me..1).for_each(|_| outbox.push(n - 1, hops)),
                |left, _, outbox| {
                    handled += 1;
                    if left > 0 {
                        outbox.push(random.usize(..n), left - 1);
                    }
                },
            );
            assert_eq!(world.reduce(handled, Sum), hops + 1);
        }

        // Every ring fills while every handler pushes.
        let mut leaves = 0;
        mailbox.exchange(
            |outbox| outbox.push(0, 18),
            |depth, _, outbox| match depth {
                0 => leaves += 1,
                _ => (0..2).for_each(|_| outbox.push(random.usize(..n), depth - 1)),
            },
        );
        assert_eq!(world.reduce(leaves, Sum), n << 18);

        let (reply, mut next) = (1 << 63, vec![0; n]);
        mailbox.exchange(
            |outbox| (0..100_000).for_each(|number| (0..n).for_each(|to| outbox.push(to, number))),
            |item, sender, outbox| {
                if item < reply {
                    return outbox.push(sender, item | reply);
                }
                assert_eq!(item - reply, next[sender]);
                next[sender] += 1;
            },
        );
        assert_eq!(next, vec![100_000; n]);
    });
}

#[test]
fn memory_stays_bounded_when_handlers_forward_to_a_slow_member() {
    Job::new().run(|world| {
        const ITEMS: usize = 100_000;
        let (me, mut handled) = (world.my_pe(), 0);
        let mut mailbox = world.alloc_mailbox::<[u64; 128]>().unwrap();
        numbered(world, &mut world.alloc_mailbox().unwrap(), |_, _| 1);
        let before = memory_status("VmHWM");
        mailbox.exchange(
            |outbox| (0..if me == 0 { ITEMS } else { 0 }).for_each(|_| outbox.push(1, [1; 128])),
            |item, _, outbox| {
                if me == 1 {
                    outbox.push(2, item);
                } else if handled == 0 {
                    std::thread::sleep(std::time::Duration::from_secs(1));
                }
                handled += 1;
            },
        );
        assert_eq!(handled, if me == 0 { 0 } else { ITEMS });
        let growth = memory_status("VmHWM") - before;
        assert!(growth < 20 << 20, "100 MB of items took {growth} bytes");
    });
}

#[test]
fn a_long_batch_takes_no_more_memory_than_a_short_one() {
    Job::new().pes([2]).layouts([Layout::Fabric]).run(|world| {
        let spread = Distribution::cyclic(world, 2);
        let slice = world.alloc_slice::<usize>(1).unwrap();
        let add = |count: usize| {
            slice
                .global(spread)
                .apply(Sum, (0..count).map(|value| (1 - world.my_pe(), value)));
            world.barrier();
            memory_status("VmHWM")
        };
        let (short, long) = (add(300_000), add(3_000_000));
        assert!(
            long - short < 12 << 20,
            "36 MB of items took {} bytes",
            long - short
        );
        assert_eq!(
            slice.local().at(0).get(),
            (0..300_000).chain(0..3_000_000).sum()
        );
    });
}

#[test]
fn a_handler_that_panics_ends_the_job_with_its_message() {
    let outcomes = Job::new().run_failing(|world| {
        let mut mailbox = world.alloc_mailbox::<u8>().unwrap();
        let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            mailbox.exchange(
                |outbox| outbox.push(1, 7),
                |item, _, _| panic!("cannot stand a {item}"),
            );
        }));
    });
    assert_all_mention(
        &outcomes,
        &["cannot stand a 7", "PE 1", "mailbox's exchange"],
    );
}

#[test]
fn misuse_of_a_mailbox_ends_the_job_with_the_cause() {
    let job = Job::new().pes([2]);
    let outcomes = job.run_failing(|world| {
        world
            .alloc_mailbox::<u8>()
            .unwrap()
            .exchange(|outbox| outbox.push(2, 0), |_, _, _| {});
    });
    assert_all_mention(
        &outcomes,
        &["PE 2 is out of range for a team of 2", file!()],
    );

    let outcomes = job.run_failing(|world| {
        let mut both = [
            world.alloc_mailbox::<u8>().unwrap(),
            world.alloc_mailbox().unwrap(),
        ];
        both[world.my_pe()].exchange(|_| {}, |_, _, _| {});
    });
    assert_all_mention(&outcomes, &["disagree", "mailbox's exchange"]);

    let outcomes = job.run_failing(|world| {
        world
            .alloc_mailbox::<u8>()
            .unwrap()
            .exchange(|_| world.barrier(), |_, _, _| {});
    });
    assert_all_mention(&outcomes, &["barrier", "inside another collective"]);
}

#[test]
fn nested_exchanges_on_two_teams_are_refused_before_any_item_is_pushed() {
    let outcomes = Job::new().run_failing(|world| {
        let side = world.split(0, 0).unwrap();
        let mut requests = world.alloc_mailbox::<u64>().unwrap();
        let mut replies = side.alloc_mailbox::<f64>().unwrap();
        replies.exchange(|_| requests.exchange(|_| (), |_, _, _| ()), |_, _, _| ());
    });
    assert_all_mention(
        &outcomes,
        &["nested exchanges", "item bytes 8", "irregular.rs"],
    );
}

#[test]
fn another_teams_collective_is_refused_by_name_in_either_closure() {
    let calls: [(_, fn(&Team)); 4] = [
        ("barrier at", |team| team.barrier()),
        ("allocate at", |team| drop(team.alloc(0u8))),
        ("arrive at", |team| team.arrive().wait()),
        ("split at", |team| drop(team.subteam(&[0, 1]))),
    ];
    let layouts = [Layout::OneHost, Layout::Fabric, Layout::Mixed];
    for (turn, (name, call)) in calls.into_iter().enumerate() {
        let job = Job::new().layouts([layouts[turn % 3]]);
        let outcomes = job.run_failing(|world| {
            let side = world.split(0, 0).unwrap();
            world.alloc_mailbox::<u8>().unwrap().exchange(
                |outbox| match (world.my_pe(), turn % 2) {
                    (0, 0) => call(&side),
                    _ => outbox.push(0, 0),
                },
                |_, _, _| call(&side),
            );
        });
        let refusal = [name, "began inside a mailbox's exchange", file!()];
        assert_all_mention(&outcomes, &refusal);
    }
}

#[test]
fn a_team_of_one_and_another_thread_may_run_collectives_during_an_exchange() {
    Job::new().run(|world| {
        let alone = world.split(world.my_pe(), 0).unwrap();
        let side = world.split(0, 0).unwrap();
        let sums = world.alloc_mailbox::<u8>().unwrap().exchange(
            |_| {
                let beside = std::thread::spawn(move || side.reduce(1, Sum));
                [alone.reduce(1, Sum), beside.join().unwrap()]
            },
            |_, _, _| (),
        );
        assert_eq!(sums, [1, 3]);
    });
}

#[test]
fn an_exchange_among_one_member_may_run_inside_another() {
    Job::new().run(|world| {
        let alone = world.split(world.my_pe(), 0).unwrap();
        let mut outer = world.alloc_mailbox::<u64>().unwrap();
        let mut inner = alone.alloc_mailbox::<u64>().unwrap();
        let mut sum = 0;
        outer.exchange(
            |out| {
                inner.exchange(
                    |own| (0..50_000).for_each(|item| own.push(0, item)),
                    |item, _, _| out.push(0, item),
                );
            },
            |item, _, _| sum += item,
        );
        assert_eq!(world.reduce(sum, Sum), 3 * 25_000 * 49_999);
    });
}
