//! Jobs on several hosts, which are network namespaces on a bridge, and faults of their network.

mod harness;
mod leftovers;
mod sites;

use harness::{Cluster, filter_input, packets_counted, rank, traffic};
use shmem_tests::workload::exchange_everything;
use shmem_tests::{assert_line, assert_mentions};
use std::time::{Duration, Instant};
use symheap::prelude::*;

fn assert_hosts(world: &World, hosts: &[usize]) {
    assert_eq!(world.n_pes(), hosts.len());
    for (pe, &host) in hosts.iter().enumerate() {
        assert_eq!(world.shares_host(pe), host == hosts[world.my_pe()], "{pe}");
    }
}

#[test]
fn three_hosts_of_two_pes_use_memory_within_a_host_and_the_network_between() {
    Cluster::new("2 2 2").run(|world| {
        assert_hosts(world, &[1, 1, 2, 2, 3, 3]);
        exchange_everything(world, 3);

        const LEN: usize = 4 << 20;
        let data = world.alloc_slice::<u8>(LEN).unwrap();
        let sent_by_a_put_to = |pe| {
            world.barrier();
            let before = ["eth0", "lo"].map(|interface| traffic(interface)[1]);
            if world.my_pe() == 0 {
                data.on(pe).put(&vec![1; LEN]);
            }
            world.barrier();
            [traffic("eth0")[1] - before[0], traffic("lo")[1] - before[1]]
        };
        let (near, far) = (sent_by_a_put_to(1), sent_by_a_put_to(2));
        if world.my_pe() == 0 {
            assert!(near[0] + near[1] < LEN / 8, "{near:?}");
            assert!(far[0] >= LEN, "{far:?}");
        }
    });
}

#[test]
fn hosts_may_have_different_numbers_of_pes() {
    Cluster::new("1 3 1 2").run(|world| {
        assert_hosts(world, &[1, 2, 2, 2, 3, 4, 4]);
        exchange_everything(world, 3);
    });
}

#[test]
fn pes_that_cannot_map_each_other_use_the_fabric() {
    // Even its own user may not open the files of a process that has changed its identity.
    // SAFETY: the calls take no pointers.
    unsafe {
        match rank() {
            Some(0 | 1) => assert_eq!(libc::setuid(65534), 0),
            Some(2) => assert_eq!(libc::setuid(65533), 0),
            _ => {}
        }
    }
    Cluster::new("5").run(|world| {
        assert_hosts(world, &[1, 2, 3, 4, 4]);
        exchange_everything(world, 3);
    });
}

#[test]
fn two_links_each_carry_half_of_a_large_transfer_and_completion_covers_both() {
    let cluster = Cluster::new("1 1").two_links();
    cluster.env("SYMHEAP_DOMAIN", "eth0+eth1").run(|world| {
        const LEN: usize = 8 << 20;
        assert_eq!(symheap::__private::fabric_counts().registrations, 2);
        let data = world.alloc_slice::<u8>(LEN).unwrap();
        let (me, flag) = (world.my_pe(), world.alloc(0u64).unwrap());
        let assert_striped = |way: usize, transfer: &dyn Fn()| {
            let before = ["eth0", "eth1"].map(|link| traffic(link)[way]);
            transfer();
            for (link, before) in ["eth0", "eth1"].into_iter().zip(before) {
                let share = (traffic(link)[way] - before) as f64 / LEN as f64;
                assert!((0.45..0.75).contains(&share), "{link} carried {share}");
            }
        };
        if me == 0 {
            assert_striped(1, &|| {
                data.on(1).put(&vec![9; LEN]);
                world.quiet();
            });
            assert_striped(0, &|| assert!(data.on(1).to_vec() == vec![9; LEN]));
        }
        for round in 1..=12 {
            // An odd number of stripes, so that the last one takes each link in turn.
            let (view, values) = (data.on(1).slice(..5 << 18), vec![round as u8; 5 << 18]);
            world.barrier();
            if me == 1 {
                flag.local().wait_until(Cmp::Eq, round);
                assert!(view.to_vec() == values, "round {round}");
                continue;
            }
            symheap::scope(|scope| {
                if round % 3 == 0 {
                    return view.put_signal_nb(scope, &values, flag.on(1), Signal::Set(round));
                }
                view.put_nb(scope, &values);
                match round % 3 {
                    1 => world.fence(),
                    _ => world.quiet(),
                }
                flag.on(1).put(round);
            });
        }
        exchange_everything(world, 2);
    });
}

#[test]
fn packet_loss_only_slows_a_job_down() {
    Cluster::new("1 2 1").run(|world| {
        if world.my_pe() == 0 {
            filter_input("ip saddr 192.0.2.2-192.0.2.3 numgen inc mod 25 == 0 counter drop");
        }
        exchange_everything(world, 4);
        assert!(world.my_pe() != 0 || packets_counted() >= 3);
    });
}

#[test]
fn delay_and_jitter_only_slow_a_job_down() {
    Cluster::new("1 2").delay("4+2").run(|world| {
        exchange_everything(world, 2);
        let (word, start) = (world.alloc(7u64).unwrap(), Instant::now());
        assert_eq!(word.on(0).get(), 7);
        let delayed = start.elapsed() >= Duration::from_millis(4);
        assert!(world.my_pe() == 0 || delayed, "the link has no delay");
    });
}

/// Cuts the second of three hosts off from the other two, while its PEs and theirs do `then`.
fn assert_that_a_cut_ends_the_job(then: impl FnOnce(&World, &SymSlice<u8>)) {
    let cluster = Cluster::new("1 1 1").env("SYMHEAP_PEER_TIMEOUT", "4");
    let Some(outcome) = cluster.outcome(|world| {
        let data = world.alloc_slice::<u8>(1 << 20).unwrap();
        exchange_everything(world, 1);
        if world.my_pe() == 1 {
            filter_input("ip saddr { 192.0.2.1, 192.0.2.3 } drop");
            eprintln!("host2 is cut off");
        }
        // The limit of the test: far above the stated 5 s, and far below TCP's own.
        // SAFETY: the call takes no pointers.
        unsafe { libc::alarm(30) };
        then(world, &data);
    }) else {
        return;
    };
    assert!(!outcome.status.success(), "{outcome}");
    assert!(outcome.output.contains("host2 is cut off"), "{outcome}");
    assert_line(
        &outcome,
        &[
            "has not answered",
            "PE 1 on host host2",
            "SYMHEAP_PEER_TIMEOUT",
        ],
    );
}

#[test]
fn a_host_that_is_cut_off_in_a_transfer_ends_the_job_and_is_named() {
    assert_that_a_cut_ends_the_job(|world, data| {
        loop {
            data.on((world.my_pe() + 1) % 3).put(&vec![1; data.len()]);
            world.barrier();
        }
    });
}

#[test]
fn a_host_that_is_cut_off_is_noticed_although_nobody_addresses_it() {
    assert_that_a_cut_ends_the_job(|_, data| _ = data.local().at(0).wait_until(Cmp::Eq, 1));
}

/// Kills PE 1 while the others send it data.
fn lose_a_pe(world: &World) {
    let data = world.alloc_slice::<u8>(1 << 20).unwrap();
    data.on(1).put(&vec![1; data.len()]);
    world.barrier();
    if world.my_pe() == 1 {
        eprintln!("PE 1 dies");
        // SAFETY: the call takes no pointers.
        unsafe { libc::raise(libc::SIGKILL) };
    }
    loop {
        data.on(1).put(&vec![2; data.len()]);
    }
}

#[test]
fn a_killed_pe_ends_the_job_on_every_host() {
    let Some(outcome) = Cluster::new("1 1 1").outcome(lose_a_pe) else {
        return;
    };
    assert!(!outcome.status.success(), "{outcome}");
    assert_mentions(&outcome, &["PE 1 dies", "RUNNING AT 192.0.2.2"]);
}

#[test]
fn other_hosts_name_a_killed_pe_and_end_a_job_that_its_launcher_lets_run_on() {
    let cluster = Cluster::new("1 1 1").env("SYMHEAP_PEER_TIMEOUT", "4");
    let Some(outcome) = cluster.without_cleanup().outcome(lose_a_pe) else {
        return;
    };
    assert!(!outcome.status.success(), "{outcome}");
    assert_mentions(&outcome, &["PE 1 dies"]);
    assert_line(&outcome, &["symheap: PE ", "PE 1 on host host2"]);
}
