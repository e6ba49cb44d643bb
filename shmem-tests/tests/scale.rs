//! Jobs of many PEs, from start-up through allocation and an exchange between all pairs to exit.

use std::time::Duration;
use symheap::prelude::*;
use symheap::testing::{Job, Layout};

fn exchange_between_all_pairs(world: &World) {
    let (me, n) = (world.my_pe(), world.n_pes());
    let table = world.alloc_slice::<usize>(n).unwrap();
    let visits = world.alloc(0usize).unwrap();
    for pe in (me..n).chain(0..me) {
        table.on(pe).at(me).put(me * n + pe);
        visits.on(pe).add(1);
    }
    world.barrier();
    let expected: Vec<_> = (0..n).map(|pe| pe * n + me).collect();
    assert_eq!(table.local().to_vec(), expected);
    assert_eq!(world.reduce(visits.local().get(), Sum), n * n);
}

#[test]
fn jobs_of_256_pes_on_one_host_and_64_over_libfabric_run_to_the_end() {
    for (pes, layout) in [(256, Layout::OneHost), (64, Layout::Fabric)] {
        let job = Job::new().timeout(Duration::from_secs(300));
        job.pes([pes])
            .layouts([layout])
            .run(exchange_between_all_pairs);
    }
}
