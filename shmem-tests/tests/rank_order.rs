//! Closures that do not commute, in every reduction and scan.

use symheap::prelude::*;
use symheap::testing::{Job, Layout};

/// The ranks `first..end`, and the element's index. Only neighbouring runs join.
type Run = [u16; 4];

const BROKEN: Run = [u16::MAX; 4];

fn run(first: usize, end: usize, index: usize) -> Run {
    [first as u16, end as u16, index as u16, 0]
}

fn join(earlier: Run, later: Run) -> Run {
    if earlier[1] == later[0] && earlier[2] == later[2] {
        [earlier[0], later[1], earlier[2], 0]
    } else {
        BROKEN
    }
}

fn check(team: &Team, len: usize) {
    let (me, n) = (team.my_pe(), team.n_pes());
    let runs = |first, end| -> Vec<_> { (0..len).map(|index| run(first, end, index)).collect() };
    let (mine, all) = (runs(me, me + 1), runs(0, n));
    let after = |call: &dyn Fn(&mut [Run])| {
        let mut values = mine.clone();
        call(&mut values);
        values
    };
    assert!(after(&|xs| team.reduce_in_place(xs, join)) == all, "{len}");
    assert!(
        after(&|xs| team.reduce_into(&mine, xs, join)) == all,
        "{len}"
    );
    for root in [0, n - 2] {
        let found = after(&|xs| team.reduce_to_in_place(xs, join, root));
        assert!(found == *if me == root { &all } else { &mine }, "{len}");
    }
    assert!(
        after(&|xs| team.scan_in_place(xs, join)) == runs(0, me + 1),
        "{len}"
    );
    let before = after(&|xs| team.exclusive_scan_in_place(xs, join));
    assert!(me == 0 || before == runs(0, me), "{len}");

    let mut symmetric = team.alloc_slice_from(&mine).unwrap();
    symmetric.reduce(join);
    assert!(symmetric.local().to_vec() == all, "{len}");
}

/// The world, and a team whose ranks alternate between the hosts of the mixed layout.
fn teams(world: &World) -> [Team; 2] {
    [world.split(0, 0), world.split(0, world.my_pe() % 2)].map(Result::unwrap)
}

#[test]
fn closures_are_applied_in_rank_order_in_the_round_by_doubling_and_pairwise() {
    Job::new().pes([2, 4, 7]).run(|world| {
        for team in teams(world) {
            let (me, n) = (team.my_pe(), team.n_pes());
            assert_eq!(team.reduce(run(me, me + 1, 0), join), run(0, n, 0));
            for len in [0, 1, 21, 61, 62, 1100, 5003] {
                check(&team, len);
            }
        }
    });
}

#[test]
fn closures_are_applied_in_rank_order_along_a_chain_and_across_segments() {
    Job::new().run(|world| teams(world).iter().for_each(|team| check(team, 140_000)));
}

#[test]
fn closures_are_applied_in_rank_order_where_a_host_has_several_runs_of_ranks() {
    Job::new().pes([6]).layouts([Layout::Mixed]).run(|world| {
        // The hosts of the ranks are 0, 1, 1, 2, 2 and 0.
        let team = world.split(0, (world.my_pe() + 5) % 6).unwrap();
        // By doubling among the runs, and along a chain of them.
        check(&team, 1100);
        check(&team, 70_000);
    });
}

#[test]
fn closures_are_applied_in_rank_order_to_fewer_elements_than_members() {
    Job::new().pes([5]).run(|world| {
        for team in teams(world) {
            let me = team.my_pe();
            let join_all = |a: [Run; 4096], b: [Run; 4096]| [join(a[0], b[0]); 4096];
            let found = team.reduce([run(me, me + 1, 0); 4096], join_all);
            assert_eq!(found[4095], run(0, 5, 0));
        }
    });
}
