//! Every collective against a serial reference, back to back with no barriers in between.

use symheap::num_complex::Complex;
use symheap::op::Located;
use symheap::prelude::*;
use symheap::testing::{Job, Layout};

/// Element `index` of member `rank`'s input.
fn item(rank: usize, index: usize) -> u32 {
    (rank as u32 + 1)
        .wrapping_mul(0x9e37_79b9)
        .wrapping_add(index as u32)
}

fn items(rank: usize, len: usize) -> Vec<u32> {
    (0..len).map(|index| item(rank, index)).collect()
}

/// The sums of the inputs of the first `ranks` members.
fn sums(ranks: usize, len: usize) -> Vec<u32> {
    let first = (0..ranks).fold(0u32, |sum, rank| sum.wrapping_add(item(rank, 0)));
    (0..len)
        .map(|index| first.wrapping_add((index * ranks) as u32))
        .collect()
}

#[track_caller]
fn same(found: &[u32], expected: &[u32]) {
    assert_eq!(found.len(), expected.len());
    if found != expected {
        let index = (0..).find(|&index| found[index] != expected[index]);
        panic!("element {index:?} of {} is wrong", found.len());
    }
}

/// Room for a collective's source and destination.
struct Room<'a>(&'a mut [u32]);

impl Room<'_> {
    /// A copy of `source`, and a destination that holds rubbish.
    fn with(&mut self, source: &[u32], len: usize) -> (&mut [u32], &mut [u32]) {
        let (first, second) = self.0.split_at_mut(self.0.len() / 2);
        let (first, second) = (&mut first[..source.len()], &mut second[..len]);
        first.copy_from_slice(source);
        bytemuck::cast_slice_mut::<_, u8>(second).fill(0xa5);
        (first, second)
    }
}

fn broadcasts_reductions_and_scans(team: &Team, room: &mut Room, len: usize, root: usize) {
    let (me, n) = (team.my_pe(), team.n_pes());
    let (mine, total) = (items(me, len), sums(n, len));

    let (values, _) = room.with(&mine, 0);
    team.broadcast_in_place(values, root);
    same(values, &items(root, len));

    let (source, destination) = room.with(&mine, len);
    team.reduce_into(source, destination, Sum);
    same(destination, &total);
    same(source, &mine);
    team.reduce_in_place(source, Sum);
    same(source, &total);

    let (values, _) = room.with(&mine, 0);
    team.reduce_to_in_place(values, Sum, root);
    same(values, if me == root { &total } else { &mine });

    let (values, _) = room.with(&mine, 0);
    team.scan_in_place(values, Sum);
    same(values, &sums(me + 1, len));

    let (values, _) = room.with(&mine, 0);
    team.exclusive_scan_in_place(values, u32::wrapping_add);
    same(values, &sums(me, len));
}

fn gathers_and_scatters(team: &Team, room: &mut Room, len: usize, root: usize) {
    let (me, n) = (team.my_pe(), team.n_pes());
    let uneven = (0..n).map(|rank| len * ((rank + root) % 3) / 2).collect();
    for (counts, equal) in [(vec![len; n], true), (uneven, false)] {
        let mine = items(me, counts[me]);
        let all = (0..n).map(|rank| items(rank, counts[rank]));
        let all = all.collect::<Vec<_>>().concat();
        let at_root = if me == root { &all[..] } else { &[] };

        let (source, destination) = room.with(&mine, all.len());
        match equal {
            true => team.allgather_into(source, destination),
            false => team.allgather_varying(source, destination, &counts),
        }
        same(destination, &all);

        let (source, destination) = room.with(&mine, at_root.len());
        match equal {
            true => team.gather_into(source, destination, root),
            false => team.gather_varying(source, destination, &counts, root),
        }
        same(destination, at_root);

        let (source, destination) = room.with(at_root, mine.len());
        match equal {
            true => team.scatter_into(source, destination, root),
            false => team.scatter_varying(source, destination, &counts, root),
        }
        same(destination, &mine);

        if equal {
            let (_, values) = room.with(&[], all.len());
            values[me * len..][..len].copy_from_slice(&mine);
            let before = values.to_vec();
            team.gather_in_place(values, root);
            same(values, if me == root { &all } else { &before });
            if me != root {
                values.fill(0);
            }
            team.scatter_in_place(values, root);
            same(&values[me * len..][..len], &mine);
            team.allgather_in_place(values);
            same(values, &all);
        }
    }
}

fn all_to_alls(team: &Team, room: &mut Room, len: usize) {
    let (me, n) = (team.my_pe(), team.n_pes());
    let both_ways = |count: &dyn Fn(usize, usize) -> usize| {
        let part = |from, to| items(from * n + to, count(from, to));
        let giving: Vec<_> = (0..n).map(|to| part(me, to)).collect();
        let getting: Vec<_> = (0..n).map(|from| part(from, me)).collect();
        [giving, getting].map(|parts| {
            let counts: Vec<_> = parts.iter().map(Vec::len).collect();
            (parts.concat(), counts)
        })
    };

    let [(given, _), (got, _)] = both_ways(&|_, _| len);
    let (source, destination) = room.with(&given, got.len());
    team.all_to_all(source, destination);
    same(destination, &got);
    team.all_to_all_in_place(source);
    same(source, &got);

    // Members need not agree on the strides.
    let [from, to] = [[2, 3], [1, 2], [3, 1]][me % 3];
    let spread = |values: &[u32], stride: usize| {
        let mut spread = vec![0xa5a5_a5a5; (values.len() * stride).saturating_sub(stride - 1)];
        (0..values.len()).for_each(|index| spread[index * stride] = values[index]);
        spread
    };
    let expected = spread(&got, to);
    let (source, destination) = room.with(&spread(&given, from), expected.len());
    team.all_to_all_strided(source, from, destination, to, len);
    same(destination, &expected);

    let [(given, giving), (got, getting)] = both_ways(&|from, to| len * ((2 * from + to) % 3) / 2);
    let (source, destination) = room.with(&given, got.len());
    team.all_to_all_varying(source, &giving, destination, &getting);
    same(destination, &got);
}

fn scalars(team: &Team) {
    let (me, n) = (team.my_pe(), team.n_pes());
    let all: Vec<_> = (0..n).map(|rank| item(rank, 0)).collect();
    let (mine, fold) = (all[me], |op| all.iter().copied().reduce(op).unwrap());
    assert_eq!(
        team.reduce(mine, Sum),
        fold(u32::wrapping_add as fn(_, _) -> _)
    );
    assert_eq!(team.reduce(mine, Product), fold(u32::wrapping_mul));
    assert_eq!(team.reduce(mine, Min), fold(u32::min));
    assert_eq!(team.reduce(mine, Max), fold(u32::max));
    assert_eq!(team.reduce(mine, And), fold(|a, b| a & b));
    assert_eq!(team.reduce(mine, Or), fold(|a, b| a | b));
    assert_eq!(team.reduce(mine, Xor), fold(|a, b| a ^ b));
    let i = Complex::new(0.0, 1.0);
    assert_eq!(team.reduce(i, Product), i.powu(n as u32));
    assert_eq!(team.reduce(i, Sum), i * n as f64);

    let tied = Located::new((me % 3) as i8, 100 - me);
    let last_with = |value| 100 - (0..n).rfind(|rank| rank % 3 == value).unwrap();
    assert_eq!(team.reduce(tied, Min), Located::new(0, last_with(0)));
    assert_eq!(team.reduce(tied, Max).location(), last_with(2.min(n - 1)));
    let only_last = Located::new(if me == n - 1 { 1.5 } else { f64::NAN }, me);
    assert_eq!(team.reduce(only_last, Min), Located::new(1.5, n - 1));
    assert_eq!(team.reduce(only_last.value(), Max), 1.5);

    assert_eq!(team.allgather(mine), all);
    assert_eq!(team.scan(me + 1, Sum), (me + 1) * (me + 2) / 2);
    assert_eq!(team.exclusive_scan(me, Max), me.checked_sub(1));
    for root in 0..n {
        assert_eq!(team.broadcast(mine, root), all[root]);
        assert_eq!(team.reduce_to(1, Sum, root), (me == root).then_some(n));
        assert_eq!(team.gather(mine, root), (me == root).then(|| all.clone()));
        assert_eq!(
            team.scatter(if me == root { &all } else { &[] }, root),
            mine
        );
    }
}

fn odd_types(team: &Team) {
    #[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
    #[repr(C, align(8192))]
    struct Page([u8; 8192]);

    let (me, n) = (team.my_pe() as u8, team.n_pes());
    let page = Page([me; 8192]);
    assert!(team.broadcast(page, n - 1).0 == [n as u8 - 1; 8192]);
    let larger = |a: Page, b: Page| if a.0 > b.0 { a } else { b };
    assert!(team.reduce(page, larger).0 == [n as u8 - 1; 8192]);
    assert!(team.scan(page, larger).0 == page.0);

    let mut triples = vec![[me, 7, !me]; 5000];
    team.reduce_in_place(&mut triples, |a: [u8; 3], b: [u8; 3]| a.max(b));
    assert!(triples == vec![[n as u8 - 1, 7, !(n as u8 - 1)]; 5000]);

    team.reduce((), |(), ()| ());
    team.scan((), |(), ()| ());
    team.broadcast((), 0);
    team.all_to_all_in_place(&mut vec![(); n]);
    team.all_to_all_varying::<()>(&vec![(); n], &vec![1; n], &mut vec![(); n], &vec![1; n]);
    assert_eq!(team.allgather(()).len(), n);
}

fn symmetric_slices(team: &Team, len: usize) {
    let (me, n) = (team.my_pe(), team.n_pes());
    let mut slice = team.alloc_slice::<u32>(n * len).unwrap();
    let mut check = |collective: &dyn Fn(&mut SymSlice<u32>), expected: &[u32]| {
        // The collective must see a put that nothing else has completed.
        team.sync();
        slice.on((me + 1) % n).put(&items((me + 1) % n, n * len));
        collective(&mut slice);
        same(&slice.local().to_vec(), expected);
    };
    let joined = |place: &dyn Fn(usize) -> usize| -> Vec<_> {
        (0..n * len)
            .map(|index| item(index / len, place(index / len) * len + index % len))
            .collect()
    };
    check(&|slice| slice.broadcast(n / 2), &items(n / 2, n * len));
    check(&|slice| slice.reduce(Sum), &sums(n, n * len));
    check(&|slice| slice.scan(Sum), &sums(me + 1, n * len));
    let (root, own) = (n / 2, items(me, n * len));
    let gathered = joined(&|rank| rank);
    check(
        &|slice| slice.gather(root),
        if me == root { &gathered } else { &own },
    );
    let (mut scattered, part) = (own, me * len..(me + 1) * len);
    scattered[part.clone()].copy_from_slice(&items(root, n * len)[part]);
    check(&|slice| slice.scatter(root), &scattered);
    check(&|slice| slice.allgather(), &joined(&|rank| rank));
    check(&|slice| slice.all_to_all(), &joined(&|_| me));
}

/// Runs `check` on private memory, on symmetric memory, and with members differing in that.
fn in_any_memory(team: &Team, len: usize, check: impl Fn(&mut Room)) {
    let mut private = vec![0; 2 * len + 2];
    check(&mut Room(&mut private));
    let mut slice = team.alloc_slice(private.len()).unwrap();
    slice.exclusive_phase(|symmetric| {
        check(&mut Room(symmetric));
        if len < 1 << 18 {
            check(&mut Room(match team.my_pe() % 3 {
                0 => symmetric,
                1 => &mut symmetric[1..],
                _ => &mut private,
            }));
        }
    });
}

/// The same members, with those of a host no longer next to each other.
fn interleaved(world: &World) -> Team {
    let key = world.my_pe() % 2 * 100 + world.n_pes() - world.my_pe();
    world.split(0, key).unwrap()
}

#[test]
fn every_collective_matches_a_serial_reference() {
    Job::new().pes([1, 2, 3, 5, 8, 13]).run(|world| {
        let n = world.n_pes();
        // The order of the ranks matters only where some share a host and some do not.
        let is_mixed = (2..n).contains(&world.reduce(world.split_host().unwrap().n_pes(), Max));
        let reordered = is_mixed.then(|| interleaved(world));
        for team in [&**world].into_iter().chain(&reordered) {
            scalars(team);
            odd_types(team);
            for (turn, len) in [0, 1, 7, 122, 123, 2500].into_iter().enumerate() {
                let root = (3 * turn + 1) % n;
                in_any_memory(team, 3 * n * len, |room| {
                    broadcasts_reductions_and_scans(team, room, len, root);
                    gathers_and_scatters(team, room, len, root);
                    all_to_alls(team, room, len);
                });
            }
            symmetric_slices(team, 0);
            symmetric_slices(team, 300);
        }
    });
}

#[test]
fn a_member_that_runs_ahead_spoils_no_short_collective_that_others_still_read() {
    Job::new().pes([2, 5]).run(|world| {
        let (me, n) = (world.my_pe(), world.n_pes());
        // There are more teams than kept windows, and one member has none left.
        let own: Vec<_> = (0..20)
            .map(|_| world.split(usize::from(me < 2), me).unwrap())
            .collect();
        for team in own.iter().filter(|_| me < 2) {
            team.broadcast_in_place(&mut [0u32; 200], 0);
        }
        let mut own = Some(own).filter(|_| me == 0);
        for turn in 0..40 {
            let team = world.split(0, me).unwrap();
            for step in 0..6 {
                let (root, seed) = (turn % n, 6 * turn + step);
                let mut values = items(if me == root { seed } else { 0 }, 150 + 1000 * (step % 2));
                team.broadcast_in_place(&mut values, root);
                same(&values, &items(seed, values.len()));
            }
            own.take_if(|_| turn == 20);
        }
    });
}

#[test]
fn data_longer_than_a_segment_or_a_pipeline_arrives_whole() {
    Job::new().pes([2, 5]).run(|world| {
        let (team, n) = (&interleaved(world), world.n_pes());
        for (team, len) in [(&**world, 70_001), (team, 70_001), (team, 300_001)] {
            in_any_memory(team, len.max(1 << 18), |room| {
                broadcasts_reductions_and_scans(team, room, len, n - 2);
            });
        }
        in_any_memory(team, n * 140_001, |room| {
            gathers_and_scatters(team, room, 140_001, 1);
        });
        // On one host, five such parts are too short for messages, and need two windows' worth.
        gathers_and_scatters(team, &mut Room(&mut vec![0; 2 * n * 30_001]), 30_001, 1);
        let len = if n == 2 { 270_001 } else { 20_001 };
        in_any_memory(team, 3 * n * len, |room| all_to_alls(team, room, len));
    });
}

#[test]
fn hosts_of_unequal_sizes_and_of_more_than_eight_members_work() {
    let job = Job::new().pes([13]).layouts([Layout::Mixed]);
    job.env("SYMHEAP_PES_PER_HOST", "9").run(|world| {
        assert_eq!(world.shares_host(8), world.my_pe() < 9);
        for (team, len) in [(&**world, 30), (world, 2500), (&interleaved(world), 30)] {
            let room = &mut Room(&mut vec![0; 6 * 13 * len]);
            broadcasts_reductions_and_scans(team, room, len, 11);
            gathers_and_scatters(team, room, len, 4);
            all_to_alls(team, room, len);
        }
        // The large host's parts need two bundles in a gather, and two pieces in an all-to-all.
        let (team, room) = (&interleaved(world), &mut Room(&mut vec![0; 26 * 30_000]));
        gathers_and_scatters(team, room, 30_000, team.team_pe(12).unwrap());
        all_to_alls(team, room, 3300);
    });
}
