//! Operations that need nothing of their target's CPU, and their order with those that do.

use shmem_tests::skip;
use std::time::Duration;
use symheap::prelude::*;
use symheap::testing::{Job, Layout};

/// Puts and gets of sizes on both sides of each threshold, with fences and quiets between them.
fn put_and_get(world: &World, data: &SymSlice<u64>, target: usize) {
    let theirs = data.on(target);
    for (round, len) in (1..).zip([1, 2, 32, 33, 512, 1024, 1025, 4097, data.len()]) {
        let (first, second) = (vec![round; len], vec![100 + round; len]);
        theirs.slice(..len).put(&first);
        world.fence();
        theirs.slice(..len).put(&second);
        assert_eq!(theirs.slice(..len).to_vec(), second);
        world.quiet();
        (0..4).for_each(|index| theirs.at(index).put(round));
        world.quiet();
        assert_eq!(theirs.at(3).get(), round);
    }
}

fn is_stopped(process: u32) -> bool {
    let is_halted = |task: std::io::Result<std::fs::DirEntry>| {
        let status = std::fs::read_to_string(task.unwrap().path().join("status")).unwrap();
        status.contains("State:\tT")
    };
    std::fs::read_dir(format!("/proc/{process}/task"))
        .unwrap()
        .all(is_halted)
}

#[test]
fn gets_and_a_few_puts_complete_while_their_target_is_stopped() {
    if !std::fs::read_dir("/sys/class/infiniband").is_ok_and(|mut devices| devices.next().is_some())
    {
        return skip(
            "this machine has no RDMA device; `make test-rdma` runs it on an emulated one",
        );
    }
    Job::new().pes([2]).layouts([Layout::Fabric]).run(|world| {
        let data = world.alloc_slice::<u64>(1 << 17).unwrap();
        let target = world.broadcast(std::process::id(), 1);
        let signal = |signal| {
            // SAFETY: the call takes no pointers, and the process is a PE of this job.
            assert_eq!(unsafe { libc::kill(target as i32, signal) }, 0);
        };
        world.barrier();
        if world.my_pe() == 0 {
            signal(libc::SIGSTOP);
            while !is_stopped(target) {
                std::thread::sleep(Duration::from_millis(1));
            }
            put_and_get(world, &data, 1);
            assert!(is_stopped(target));
            signal(libc::SIGCONT);
        }
        world.barrier();
    });
}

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
