//! The C interface, the example and the command.

use crate::{c_support, job, on_one_host, real};
use shmem_tests::{assert_all_mention, assert_line, example};
use std::path::PathBuf;
use symheap::testing::{Job, Layout};

/// A program that was carried here, or else the one that `build` makes.
fn program(name: &str, build: impl FnOnce() -> PathBuf) -> PathBuf {
    real().map_or_else(build, |folder| folder.join("bin").join(name))
}

#[test]
fn c_routines_take_device_memory_or_say_that_they_cannot() {
    let device = program("device", || c_support::build("device", &[]));
    let outcomes = job().pes([1, 3]).run_program(&device, [""; 0]);
    assert!(
        outcomes
            .iter()
            .all(|outcome| outcome.output.trim() == "passed"),
        "{outcomes:?}"
    );
    for (mistake, routine, cause) in [
        ("atomic", "shmem_int_atomic_inc", "is device memory"),
        ("wait", "shmem_int_wait_until", "is device memory"),
        ("fetch", "shmem_int_atomic_fetch_nbi", "is device memory"),
        ("private", "shmem_int_p", "is device memory"),
        ("realloc", "shmem_realloc", "is device memory"),
        ("beyond", "shmem_putmem", "past the end of a device object"),
    ] {
        assert_line(
            &on_one_host().run_program_failing(&device, [mistake])[0],
            &[routine, cause],
        );
    }
    // With no double this machine has no driver, or shows no GPU.
    let without = Job::new()
        .layouts([Layout::OneHost])
        .env("CUDA_VISIBLE_DEVICES", "");
    let output = &without.run_program(&device, [""; 0])[0].output;
    let count = |text| output.lines().filter(|line| line.contains(text)).count();
    assert_eq!(
        [
            count("no memory"),
            count("shmemx_malloc_device"),
            count("CUDA")
        ],
        [3, 1, 1],
        "{output}"
    );
}

#[test]
fn heat_gpu_verifies() {
    let heat = program("heat_gpu", || example("heat_gpu"));
    let outcomes = job()
        .pes([1, 3])
        .run_program(heat, ["--size", "50", "--steps", "30"]);
    assert_all_mention(&outcomes, &["verified"]);
}

#[test]
fn the_benchmark_verifies_each_pairing_of_memory() {
    let symheap = program("symheap", || c_support::prefix().join("bin/symheap"));
    for memory in ["device", "host,device", "device,host"] {
        let arguments = [
            "bench",
            "--memory",
            memory,
            "--verify",
            "--sizes",
            "8,3M",
            "--iterations",
            "3",
        ];
        let job = job().pes([2]).layouts([Layout::OneHost, Layout::Fabric]);
        assert_all_mention(
            &job.run_program(&symheap, arguments),
            &["put", "get", "device", "verified"],
        );
    }
}
