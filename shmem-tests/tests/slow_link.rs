//! A PE that finishes while its bytes are still on a slow link.

use shmem_tests::skip;
use std::process::Command;
use symheap::testing::Job;

const INSIDE: &str = "SLOW_LINK_INSIDE";

/// Runs the current test again in a network namespace with a slow loopback, and `body` only there.
fn on_a_slow_link(body: impl FnOnce()) {
    if std::env::var_os(INSIDE).is_some() {
        return body();
    }
    let slowed = |program: &[&str]| {
        let script = "PATH=$PATH:/usr/sbin:/sbin; ip link set lo up && \
            tc qdisc add dev lo root tbf rate 100mbit burst 128k latency 50ms && exec \"$@\"";
        let mut unshare = Command::new("unshare");
        unshare
            .args(["--net", "sh", "-c", script, "sh"])
            .args(program);
        unshare.env(INSIDE, "1").output()
    };
    if !slowed(&["true"]).is_ok_and(|probe| probe.status.success()) {
        return skip("this user cannot slow the link of a network namespace");
    }
    let (binary, thread) = (std::env::current_exe().unwrap(), std::thread::current());
    let ran = slowed(&[binary.to_str().unwrap(), "--exact", thread.name().unwrap()]).unwrap();
    let output = String::from_utf8_lossy(&ran.stdout);
    assert!(
        ran.status.success() && output.contains("1 passed"),
        "{output}"
    );
}

#[test]
fn a_sender_that_finishes_is_not_blamed_while_its_part_of_a_collective_is_under_way() {
    on_a_slow_link(|| {
        let job = Job::new().pes([2, 3]).env("SYMHEAP_DOMAIN", "lo+lo");
        job.run(|world| {
            let source = vec![7u8; 8 << 20];
            let parts = if world.my_pe() == 0 { world.n_pes() } else { 0 };
            let mut all = vec![0; parts * source.len()];
            world.gather_into(&source, &mut all, 0);
            assert!(all.chunks(source.len()).all(|part| part == source));
        });
    });
}

#[test]
fn a_pe_that_exits_while_a_long_message_moves_closes_its_endpoint_after_it() {
    on_a_slow_link(|| {
        Job::new()
            .pes([2])
            .env("SYMHEAP_PROVIDER", "tcp;ofi_rxm")
            .run(|world| {
                let (out, mut into, other) =
                    (vec![1u8; 8 << 20], vec![0u8; 8 << 20], 1 - world.my_pe());
                symheap::scope(|scope| {
                    world.send_nb(scope, other, &out);
                    let _ = world.recv_nb(scope, other, &mut into);
                    world.barrier();
                    std::process::exit(0)
                })
            });
    });
}
