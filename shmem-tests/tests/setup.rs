//! Library set-up and exit: settings, the world's lifetime, and finalization.

use std::time::Duration;

use symheap::prelude::*;
use symheap::testing::{Job, Layout};

const LIFE: &str = env!("CARGO_BIN_EXE_life");

#[test]
fn every_pe_has_a_number_of_its_own_and_shares_a_host_as_the_layout_says() {
    Job::new().pes([1, 2, 5]).run(|world| {
        let (me, n) = (world.my_pe(), world.n_pes());
        assert_eq!(world.reduce(1u64 << me, Sum), (1 << n) - 1);
        let per_host = std::env::var("SYMHEAP_PES_PER_HOST").map_or(n, |k| k.parse().unwrap());
        for pe in 0..n {
            assert_eq!(world.shares_host(pe), pe / per_host == me / per_host);
        }
    });
}

#[test]
fn a_handle_works_after_its_world_is_dropped() {
    // A job's closure would not do, since its caller keeps a world.
    for outcome in Job::new().run_program(LIFE, ["drop-world"]) {
        assert_eq!(outcome.output, "counted 3\n".repeat(3), "{outcome}");
    }
}

#[test]
fn a_handle_fails_with_a_message_after_finalization() {
    let outcomes = Job::new().run_failing(|world| {
        let value: SymBox<u64> = world.alloc(0).unwrap();
        world.clone().finalize();
        assert!(symheap::init().is_err());
        value.on(0).put(1);
    });
    for outcome in outcomes {
        assert!(
            outcome.output.contains("was used after it was final"),
            "{outcome}"
        );
    }
}

#[test]
fn a_pe_that_has_finished_serves_those_that_still_read_its_memory() {
    Job::new().run(|world| {
        let value: SymBox<usize> = world.alloc(0).unwrap();
        value.on(world.my_pe()).put(world.my_pe() + 10);
        world.barrier();
        if world.my_pe() > 0 {
            std::process::exit(0);
        }
        // Long enough for the others to have gone, if they did not wait.
        std::thread::sleep(Duration::from_millis(300));
        assert_eq!([value.on(1).get(), value.on(2).fetch_add(1)], [11, 12]);
    });
}

#[test]
fn far_more_pes_than_cores_pass_barriers_together() {
    Job::new()
        .pes([64])
        .layouts([Layout::OneHost])
        .run(|world| {
            let arrivals: SymBox<usize> = world.alloc(0).unwrap();
            for round in 1..=100 {
                arrivals.on(0).fetch_add(1);
                world.barrier();
                assert!(arrivals.on(0).get() >= round * 64);
            }
        });
}

#[test]
fn the_heap_has_the_size_that_either_variable_gives() {
    for name in ["SHMEM_SYMMETRIC_SIZE", "SMA_SYMMETRIC_SIZE"] {
        Job::new()
            .layouts([Layout::OneHost])
            .env(name, " 20 MiB")
            .run(|world| {
                assert!(world.alloc_slice::<u8>(40 << 20).is_err());
                assert!(world.alloc_slice::<u8>(19 << 20).is_ok());
            });
    }
}

#[test]
fn a_bad_setting_fails_start_up_and_is_named() {
    for (name, value) in [
        ("SHMEM_SYMMETRIC_SIZE", "lots"),
        ("SMA_SYMMETRIC_SIZE", "900T"),
        ("SYMHEAP_PES_PER_HOST", "0"),
        ("SYMHEAP_BIND", "cores"),
    ] {
        let job = Job::new().layouts([Layout::OneHost]).env(name, value);
        let outcome = job.run_program_failing(LIFE, ["live"]).remove(0);
        assert!(
            outcome.output.contains(&format!("{name} is {value:?}")),
            "{outcome}"
        );
    }
}

#[test]
fn pes_with_different_heap_sizes_are_refused_naming_both() {
    let job = Job::new().env("SHMEM_SYMMETRIC_SIZE", "32M");
    let pe_1_differs = r#"[ "$PMI_RANK" != 1 ] || SHMEM_SYMMETRIC_SIZE=64M; exec "$0""#;
    for outcome in job.run_program_failing(LIFE, ["wrapped", "sh", "-c", pe_1_differs, LIFE]) {
        let parts = ["SHMEM_SYMMETRIC_SIZE", "32.0 MiB", "64.0 MiB", "PE 1"];
        assert!(
            parts.iter().all(|part| outcome.output.contains(part)),
            "{outcome}"
        );
    }
}
