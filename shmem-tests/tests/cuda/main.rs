//! Device memory, on a double of the driver.
//!
//! `make test-gpu` runs the same tests on a real GPU. It sets `SYMHEAP_TEST_GPU` to the folder that has
//! the programs which they need.

#[path = "../c_support/mod.rs"]
mod c_support;
mod collectives;
mod memory;
mod programs;
mod streams;
mod transfers;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use symheap::cuda::DeviceTeam;
use symheap::testing::{Job, Layout};

/// The folder of the programs for a real GPU, if that is what the tests run on.
fn real() -> Option<PathBuf> {
    std::env::var_os("SYMHEAP_TEST_GPU").map(PathBuf::from)
}

/// A job whose PEs find the driver.
fn job() -> Job {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    let build = || {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cuda-double");
        // A PE runs its test from the start, and so comes here too.
        if std::env::var_os("LD_LIBRARY_PATH").is_some_and(|path| path == folder) {
            return folder;
        }
        std::fs::create_dir_all(&folder).unwrap();
        let mut compiler = Command::new("g++");
        compiler.args([
            "-std=c++17",
            "-O1",
            "-shared",
            "-fPIC",
            "-I../src/cuda/kernels",
            "cuda/double.cpp",
        ]);
        compiler
            .args(["-Wl,-soname,libcuda.so.1", "-o"])
            .arg(folder.join("libcuda.so.1"));
        c_support::run(compiler.current_dir(env!("CARGO_MANIFEST_DIR")));
        _ = std::os::unix::fs::symlink("libcuda.so.1", folder.join("libcuda.so"));
        folder
    };
    match real() {
        Some(_) => Job::new(),
        None => Job::new().env("LD_LIBRARY_PATH", FOLDER.get_or_init(build)),
    }
}

fn on_one_host() -> Job {
    job().pes([2]).layouts([Layout::OneHost])
}

fn check(gpus: &DeviceTeam) {
    transfers::check(gpus);
    streams::check(gpus);
    collectives::check(gpus);
    memory::check(gpus);
}

#[test]
fn every_check_holds_on_every_layout() {
    let job = job().env("SYMHEAP_DEVICE_BLOCK", "16K");
    job.pes([1, 3]).run(|world| check(&world.device().unwrap()));
}

#[test]
fn every_check_holds_on_teams_side_by_side() {
    let job = job().pes([5]).layouts([Layout::OneHost, Layout::Mixed]);
    job.run(|world| {
        let half = world.split(world.my_pe() % 2, 5 - world.my_pe()).unwrap();
        check(&half.device().unwrap());
    });
}

#[test]
fn every_check_holds_where_the_gpus_of_a_host_cannot_reach_each_other() {
    let job = job().layouts([Layout::OneHost]).env("DOUBLE_GPUS", "2");
    job.run(|world| check(&world.device().unwrap()));
}

#[test]
fn transfers_take_the_direct_path_where_the_provider_has_one() {
    // The kernel's sockets cannot stand for a NIC that reaches a real GPU.
    if real().is_none() {
        let job = job().layouts([Layout::Fabric]).env("DOUBLE_READABLE", "1");
        let job = job
            .env("SYMHEAP_FABRIC_MODES", "hmem")
            .env("SYMHEAP_DEVICE_PATH", "direct");
        job.run(|world| transfers::check(&world.device().unwrap()));
    }
    let job = job()
        .pes([2])
        .layouts([Layout::Fabric])
        .env("SYMHEAP_DEVICE_PATH", "direct");
    let outcomes = job.run_failing(|world| world.device().unwrap().alloc(0).unwrap().on(0).put(1));
    shmem_tests::assert_line(
        &outcomes[0],
        &["SYMHEAP_DEVICE_PATH", "does not offer FI_HMEM"],
    );
}
