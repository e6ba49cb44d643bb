//! Jobs on `verbs`, which `scripts/rdma.sh` runs on an emulated machine. Each job takes seconds to
//! start there, so there are few, and each covers much.

use shmem_tests::assert_line;
use shmem_tests::workload::{exchange_everything, put_and_get};
use std::time::Duration;
use symheap::__private::{fabric_counts, fabric_name};
use symheap::prelude::*;
use symheap::testing::{Job, Layout};

fn pair() -> Job {
    Job::new().pes([2]).layouts([Layout::Fabric])
}

fn assert_on_verbs() {
    let name = fabric_name().unwrap();
    assert!(name.starts_with("verbs"), "the job runs over {name}");
}

/// Puts, gets and sends private memory of several pieces to the PE that is furthest away.
fn move_large_private_buffers(world: &World) {
    const LEN: usize = (2 << 20) + 77;
    let (me, last) = (world.my_pe(), world.n_pes() - 1);
    let data = world.alloc_slice::<u8>(LEN).unwrap();
    let bytes = b"eleven byte".repeat(LEN / 11 + 1)[..LEN].to_vec();
    let (before, mut room) = (fabric_counts().registrations, vec![0u8; LEN]);
    if me == 0 {
        data.on(last).put(&bytes);
        assert!(data.on(last).to_vec() == bytes);
        world.send(last, &bytes);
    } else if me == last {
        world.recv(0, &mut room).unwrap();
        assert!(room == bytes);
    }
    let registered = fabric_counts().registrations > before;
    assert_eq!(registered, me == 0 || me == last);
    world.barrier();
}

#[test]
fn every_kind_of_traffic_gives_exact_results() {
    Job::new().layouts([Layout::Mixed]).run(|world| {
        assert_on_verbs();
        exchange_everything(world, 1);
        move_large_private_buffers(world);
    });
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
    pair().run(|world| {
        assert_on_verbs();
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
fn two_rails_share_large_transfers() {
    let packets = || {
        ["rxe0", "rxe1"].map(|device| {
            let path = format!("/sys/class/infiniband/{device}/ports/1/hw_counters/sent_pkts");
            let text = std::fs::read_to_string(path).unwrap();
            text.trim().parse::<usize>().unwrap()
        })
    };
    pair().env("SYMHEAP_DOMAIN", "rxe0+rxe1").run(|world| {
        assert_on_verbs();
        let before = packets();
        move_large_private_buffers(world);
        let after = packets();
        // A piece is 256 packets.
        assert!((0..2).all(|rail| after[rail] - before[rail] > 256));
    });
}

#[test]
fn atomics_by_the_provider_exclude_each_other_or_are_refused_where_they_are_broken() {
    let outcomes = pair().env("SYMHEAP_ATOMICS", "nic").outcomes(|world| {
        assert_on_verbs();
        let [sum, swapped] = [(); 2].map(|()| world.alloc(0u64).unwrap());
        let mut seen = 0;
        for _ in 0..20 {
            seen += sum.on(0).fetch_add(1);
            let mut guess = swapped.on(0).load();
            while let Err(found) = swapped.on(0).compare_exchange(guess, guess + 1) {
                guess = found;
            }
        }
        assert_eq!(world.reduce(seen, Sum), (0..40).sum());
        assert_eq!([&sum, &swapped].map(|word| word.on(0).load()), [40; 2]);
        world.barrier();
    });
    for outcome in outcomes.iter().filter(|outcome| !outcome.status.success()) {
        let is_named = |version| outcome.output.contains(&format!("this is {version}"));
        assert_line(outcome, &["SYMHEAP_ENDPOINT=msg needs libfabric 2.2"]);
        assert!(
            ["1.", "2.0;", "2.1;"].into_iter().any(is_named),
            "{outcome}"
        );
    }
}

#[test]
fn a_pe_that_is_killed_in_a_transfer_ends_the_job_and_is_named() {
    let outcomes = pair().run_failing(|world| {
        assert_on_verbs();
        let data = world.alloc_slice::<u8>(1 << 18).unwrap();
        let other = data.on(1 - world.my_pe());
        for round in 0.. {
            other.put(&other.to_vec());
            if (world.my_pe(), round) == (1, 2) {
                // SAFETY: the call takes no pointers.
                unsafe { libc::raise(libc::SIGKILL) };
            }
        }
    });
    for outcome in outcomes {
        assert_eq!(outcome.status.code(), Some(128 + 9), "{outcome}");
        assert_line(&outcome, &["PE 1", "SIGKILL"]);
    }
}
