//! The order between operations that go by the NIC and those that the target's CPU performs.

use shmem_tests::workload::put_and_get;
use symheap::prelude::*;
use symheap::testing::Job;

#[test]
fn order_holds_on_either_path_and_between_them() {
    for path in ["nic", "cpu"] {
        Job::new().env("SYMHEAP_RMA", path).run(|world| {
            let (me, n) = (world.my_pe(), world.n_pes());
            let data = world.alloc_slice::<u64>(1 << 14).unwrap();
            let (flag, next) = (world.alloc(0u64).unwrap(), (me + 1) % n);
            put_and_get(world, &data, next);
            for (round, len) in (1..).zip([1, 8, 1000, 5000].repeat(3)) {
                world.barrier();
                let theirs = data.on(next).slice(..len);
                theirs.put(&vec![round; len]);
                // The addition is a command. The put before it has left, by the NIC if it may.
                world.progress();
                theirs.at(0).add(1);
                assert_eq!(theirs.at(0).get(), round + 1);
                theirs.at(len - 1).put(7);
                match round % 3 {
                    0 => flag.on(next).store(round),
                    _ => {
                        world.fence();
                        flag.on(next).put(round);
                    }
                }
                flag.local().wait_until(Cmp::Eq, round);
                let mut expected = vec![round; len];
                (expected[0], expected[len - 1]) = (round + 1, 7);
                assert_eq!(data.local().slice(..len).to_vec(), expected);
            }
        });
    }
}
