//! Team management, and allocation on teams.

use shmem_tests::{assert_mentions, memory_status};
use std::collections::BTreeMap;
use symheap::ErrorKind;
use symheap::prelude::*;
use symheap::testing::{Job, Layout};

const MIB: usize = 1 << 20;

/// The members' world ranks, after a check that the team works.
fn members(team: &Team) -> Vec<usize> {
    let listed: Vec<_> = (0..team.n_pes()).map(|pe| team.world_pe(pe)).collect();
    let name = team.alloc(listed[team.my_pe()]).unwrap();
    for (rank, &pe) in listed.iter().enumerate() {
        assert_eq!(
            (
                name.on(rank).get(),
                name.on_world(pe).get(),
                team.team_pe(pe)
            ),
            (pe, pe, Some(rank))
        );
    }
    assert_eq!(team.reduce(listed[team.my_pe()], Sum), listed.iter().sum());
    listed
}

#[test]
fn each_way_to_split_gives_the_members_that_it_promises() {
    Job::new().pes([7]).run(|world| {
        let me = world.my_pe();
        let parity = world.split(me % 2, 100 - me).unwrap();
        assert_eq!(members(&parity), [&[6, 4, 2, 0][..], &[5, 3, 1]][me % 2]);
        assert_eq!(members(&world.split(0, 0).unwrap()), [0, 1, 2, 3, 4, 5, 6]);

        let backwards = world.split_strided(5, -2, 3).unwrap();
        assert_eq!(
            backwards.as_ref().map(members),
            (me % 2 == 1).then(|| vec![5, 3, 1])
        );
        assert_eq!(world.split_strided(4, 0, 1).unwrap().is_some(), me == 4);

        let (row, column) = world.split_2d(3).unwrap();
        assert_eq!(members(&row), [&[0, 1, 2][..], &[3, 4, 5], &[6]][me / 3]);
        assert_eq!(members(&column), [&[0, 3, 6][..], &[1, 4], &[2, 5]][me % 3]);
        assert_eq!(row.translate(row.my_pe(), &column), Some(me / 3));
        assert_eq!(world.translate(6, &parity), (me % 2 == 0).then_some(0));
        assert_eq!(world.split_2d(usize::MAX).unwrap().1.n_pes(), 1);

        let host: Vec<_> = (0..7).filter(|&pe| world.shares_host(pe)).collect();
        assert_eq!(members(&world.split_host().unwrap()), host);
        if [5, 0, 3].contains(&me) {
            assert_eq!(members(&world.subteam(&[5, 0, 3]).unwrap()), [5, 0, 3]);
        }

        let mut nested = Team::clone(world);
        for _ in 0..21 {
            nested = nested.split(0, usize::MAX - nested.my_pe()).unwrap();
        }
        let survivor = nested.alloc(me).unwrap();
        drop(nested);
        assert_eq!(
            (members(survivor.team()), survivor.on(1).get()),
            (vec![6, 5, 4, 3, 2, 1, 0], 5)
        );
    });
}

#[test]
fn a_bad_list_or_shape_is_refused_with_its_values() {
    Job::new().run(|world| {
        let me = world.my_pe();
        assert_mentions(
            &world.subteam(&[me, 1, 1]).unwrap_err(),
            &["PE 1 is listed twice"],
        );
        assert_mentions(
            &world.subteam(&[me, 9]).unwrap_err(),
            &["PE 9 is out of range", "3 PEs"],
        );
        assert_mentions(
            &world.subteam(&[(me + 1) % 3]).unwrap_err(),
            &[&format!("the caller, PE {me}, is not listed")],
        );
        assert_eq!(
            world
                .subteam(&[me, (me + 1) % 3, (me + 2) % 3])
                .unwrap_err()
                .kind(),
            ErrorKind::Mismatch
        );
        for (start, stride, size) in [
            (0, 2, 3),
            (1, -1, 3),
            (3, 1, 1),
            (0, 0, 2),
            (0, 1, 0),
            (1, isize::MIN, usize::MAX),
        ] {
            assert_mentions(
                &world.split_strided(start, stride, size).unwrap_err(),
                &[&format!("start {start}, stride {stride} and size {size}")],
            );
        }
        assert_mentions(&world.split_2d(0).unwrap_err(), &["0 columns"]);
        assert_eq!(members(&world.subteam(&[2, 1, 0]).unwrap()), [2, 1, 0]);
    });
}

#[test]
fn rows_then_columns_then_the_world_allocate_symmetric_objects_and_others_pay_nothing() {
    Job::new().pes([5]).run(|world| {
        let me = world.my_pe();
        let (row, column) = world.split_2d(2).unwrap();
        let mut objects = Vec::new();
        for unit in [100, MIB / 8] {
            for (team, len) in [
                (&row, (1 + me / 2) * unit),
                (&column, (3 - me % 2) * unit),
                (world, unit),
            ] {
                let object = team.alloc_slice::<usize>(len).unwrap();
                object
                    .on((team.my_pe() + 1) % team.n_pes())
                    .put(&vec![objects.len(); len]);
                objects.push(object);
            }
        }
        world.barrier();
        for (index, object) in objects.iter().enumerate() {
            assert!(object.local().to_vec() == vec![index; object.len()]);
        }
        let bytes = objects
            .iter()
            .map(|object| (8 * object.len()).next_multiple_of(64))
            .sum();
        assert_eq!(world.heap_stats().used, bytes);
    });
}

#[test]
fn subteams_and_the_world_take_most_of_the_heap_in_turn_while_small_objects_stay() {
    Job::new()
        .pes([5])
        .env("SHMEM_SYMMETRIC_SIZE", "64m")
        .env("SYMHEAP_HUGE_PAGES", "0")
        .run(|world| {
            let (me, mut small) = (world.my_pe(), Vec::new());
            for round in 0..150 {
                let part = world.split((me + round) % (2 + round % 2), me).unwrap();
                for team in [&part, world] {
                    let big = team.alloc_slice::<u8>(36 * MIB).unwrap();
                    assert_eq!(big.on(0).at(team.my_pe() * MIB).swap(1), 0);
                    small.push(team.alloc(round).unwrap());
                }
            }
            assert!(
                small
                    .iter()
                    .enumerate()
                    .all(|(index, object)| object.on(0).get() == index / 2)
            );
        });
}

#[test]
fn a_thousand_live_teams_work_and_teams_that_come_and_go_take_constant_memory() {
    let churn = |world: &World, cycles: usize| {
        let live: Vec<_> = (0..1000)
            .map(|index| world.split((world.my_pe() + index) % 3 / 2, 0).unwrap())
            .collect();
        assert!(live.iter().all(|team| team.reduce(1, Sum) == team.n_pes()));
        drop(live);
        let cycle = |count| {
            for index in 0..count {
                let team = world.split(world.my_pe() % 2, 0).unwrap();
                let len = if index % 16 == 0 { MIB } else { 64 };
                team.alloc_slice::<u8>(len)
                    .unwrap()
                    .on(0)
                    .at(len - 1)
                    .put(1);
            }
            world.barrier();
            assert_eq!(world.heap_stats().used, 0);
            // SAFETY: the call has no preconditions.
            let malloc = unsafe { libc::mallinfo2() };
            [malloc.uordblks + malloc.hblkhd, memory_status("RssShmem")]
        };
        let (warm, end) = (cycle(1000), cycle(cycles));
        // Less than the smallest allocation, of 32 bytes, in each of 5000 cycles.
        assert!(end[0] < warm[0] + (128 << 10), "{warm:?} grew to {end:?}");
        assert!(end[1] < warm[1] + MIB, "{warm:?} grew to {end:?}");
    };
    Job::new()
        .layouts([Layout::OneHost])
        .run(|world| churn(world, 100_000));
    Job::new()
        .layouts([Layout::Fabric, Layout::Mixed])
        .run(|world| churn(world, 5000));
}

/// An object of the model, which every PE keeps in full.
struct Object {
    members: Vec<usize>,
    /// The members that have not dropped it.
    holders: Vec<usize>,
    /// What each member's first, middle and last element hold.
    values: Vec<u64>,
    handle: Option<SymSlice<u64>>,
}

fn probes(slice: &SymSlice<u64>) -> [usize; 3] {
    [0, slice.len() / 2, slice.len() - 1]
}

fn random_program(world: &Team, seed: u64) {
    let (me, mut random) = (world.my_pe(), fastrand::Rng::with_seed(seed));
    let everyone: Vec<_> = (0..world.n_pes()).collect();
    let mut teams = vec![(everyone, Some(world.clone()))];
    let mut objects = Vec::<Object>::new();
    for step in 1..=600 {
        let chosen = random.usize(..teams.len());
        let (members, team) = teams[chosen].clone();
        match random.u8(..12) {
            0 => {
                let colours: BTreeMap<_, _> =
                    members.iter().map(|&pe| (pe, random.usize(..2))).collect();
                let mine = team.map(|team| team.split(colours[&me], 0).unwrap());
                for colour in 0..2 {
                    let part: Vec<_> = members
                        .iter()
                        .copied()
                        .filter(|pe| colours[pe] == colour)
                        .collect();
                    let team = mine.clone().filter(|_| part.contains(&me));
                    teams.extend((!part.is_empty()).then_some((part, team)));
                }
            }
            1 if chosen > 0 => drop(teams.swap_remove(chosen)),
            2..=4 if objects.len() < 30 => {
                let len = [
                    random.usize(1..50),
                    random.usize(1..5000),
                    random.usize(30_000..70_000),
                ][random.usize(..3)];
                let handle = team.map(|team| team.alloc_slice(len).unwrap());
                objects.push(Object {
                    holders: members.clone(),
                    values: vec![0; members.len()],
                    members,
                    handle,
                });
            }
            5 => assert!(team.is_none_or(|team| team.reduce(me, Sum) == members.iter().sum())),
            6..=8 if !objects.is_empty() => {
                // Adding commutes, so the writers need no order among themselves.
                let index = random.usize(..objects.len());
                let object = &mut objects[index];
                let (writer, target) = (
                    *random.choice(&object.holders).unwrap(),
                    random.usize(..object.members.len()),
                );
                object.values[target] += step;
                if let Some(slice) = object.handle.as_ref().filter(|_| writer == me) {
                    probes(slice)
                        .into_iter()
                        .collect::<std::collections::BTreeSet<_>>()
                        .into_iter()
                        .for_each(|at| slice.on(target).at(at).add(step));
                }
            }
            _ if !objects.is_empty() => {
                let index = random.usize(..objects.len());
                let object = &mut objects[index];
                object.holders.retain(|_| random.bool());
                object.handle.take_if(|_| !object.holders.contains(&me));
                objects.retain(|object| !object.holders.is_empty());
            }
            _ => {}
        }
        if step % 40 == 0 {
            world.barrier();
            let mut spans = Vec::new();
            for (object, slice) in objects
                .iter()
                .filter_map(|object| Some((object, object.handle.as_ref()?)))
            {
                for (pe, &value) in object.values.iter().enumerate() {
                    assert_eq!(
                        probes(slice).map(|at| slice.on(pe).at(at).get()),
                        [value; 3],
                        "seed {seed}, step {step}"
                    );
                }
                spans.push((slice.as_ptr().addr(), 8 * slice.len()));
            }
            spans.sort();
            assert!(
                spans
                    .windows(2)
                    .all(|pair| pair[0].0 + pair[0].1 <= pair[1].0),
                "seed {seed}, step {step}"
            );
            world.barrier();
        }
    }
}

#[test]
fn a_random_program_agrees_with_a_model_and_leaves_the_heap_empty() {
    Job::new()
        .pes([5])
        .env("SHMEM_SYMMETRIC_SIZE", "64m")
        .run(|world| {
            for seed in 0..6 {
                random_program(world, seed);
                world.barrier();
                let stats = world.heap_stats();
                assert_eq!(
                    (stats.used, stats.largest_free),
                    (0, 64 * MIB),
                    "seed {seed}"
                );
            }
        });
}

#[test]
fn large_allocations_do_not_ask_again_about_all_that_a_slow_member_holds() {
    const HELD: usize = 1000;
    const TURNS: usize = 10;
    let outcomes = Job::new().env("SYMHEAP_STATS", "1").outcomes(|world| {
        let mut kept: Vec<_> = (0..HELD).map(|_| world.alloc(0u8).unwrap()).collect();
        if world.my_pe() != 2 {
            kept.clear();
        }
        for _ in 0..TURNS {
            let mut large = world.alloc_slice::<u8>(1 << 20).unwrap();
            large.resize(2 << 20).unwrap();
        }
        world.barrier();
        assert_eq!(world.heap_stats().used, 64 * HELD);
        world.barrier();
        drop(kept);
        world.barrier();
        assert_eq!(world.heap_stats().used, 0);
    });
    for outcome in outcomes {
        assert!(outcome.status.success(), "{outcome}");
        let (_, line) = outcome.output.split_once("PE 0 -> PE 2").unwrap();
        let (before, _) = line.split_once(" gets").unwrap();
        let gets: usize = before.rsplit(' ').next().unwrap().parse().unwrap();
        assert!((HELD..TURNS * HELD).contains(&gets), "{outcome}");
    }
}
