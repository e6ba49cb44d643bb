//! The heap under resource limits, and what its pages cost.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};
use shmem_tests::{assert_line, assert_mentions, memory_status, skip};
use std::env;
use symheap::prelude::*;
use symheap::testing::{Job, Layout};

const MIB: usize = 1 << 20;
const GIB: usize = 1 << 30;

/// A job in which PE 1 alone has the soft limit that `ulimit` calls `option`.
fn limited(option: &str, bytes: usize) -> Job {
    // In a PE this call may belong to an earlier job of the test, so the limit travels by itself.
    if let Ok(limit) = env::var("LIMIT_OF_PE_1")
        && env::var("PMI_RANK").is_ok_and(|rank| rank == "1")
    {
        let (option, bytes) = limit.split_once(' ').unwrap();
        impose(option, bytes.parse().ok());
    }
    Job::new().env("LIMIT_OF_PE_1", format!("{option} {bytes}"))
}

fn impose(option: &str, current: Option<u64>) {
    let resource = match option {
        "-v" => Resource::As,
        "-f" => Resource::Fsize,
        "-d" => Resource::Data,
        _ => Resource::Memlock,
    };
    let mut maximum = getrlimit(resource).maximum;
    if option == "-Hl" {
        maximum = current;
        let mut own = capabilities(None).unwrap();
        own.effective.remove(CapabilitySet::IPC_LOCK);
        set_capabilities(None, own).unwrap();
    }
    setrlimit(resource, Rlimit { current, maximum }).unwrap();
}

fn pinning(job: Job) -> Job {
    job.layouts([Layout::Fabric, Layout::Mixed])
        .env("SYMHEAP_FABRIC_MODES", "allocated")
}

/// Uses both ends of the heap on every PE, and returns its size, on which all must agree.
fn use_whole_heap(world: &Team) -> usize {
    let (size, next) = (world.heap_stats().size, (world.my_pe() + 1) % world.n_pes());
    assert_eq!(world.reduce(size, Min), world.reduce(size, Max));
    let all = world.alloc_slice::<u8>(size).unwrap();
    let team = world.split_strided(0, 1, world.n_pes()).unwrap().unwrap();
    for end in [0, size - 1] {
        all.on(next).at(end).put(7);
        team.barrier();
        assert_eq!(all.local().at(end).get(), 7);
    }
    size
}

#[test]
fn the_default_heap_leaves_half_of_one_pes_address_space_to_its_program() {
    for limit in [GIB, 16 * GIB] {
        limited("-v", limit).run(|world| {
            assert!(use_whole_heap(world) > limit / 16);
            assert!(Vec::<u8>::new().try_reserve(limit / 5).is_ok());
        });
    }
}

#[test]
fn a_neighbour_with_a_small_heap_takes_little_of_a_limited_address_space() {
    let job = limited("-v", GIB).env("SHMEM_SYMMETRIC_SIZE", "1m");
    job.pes([17]).layouts([Layout::OneHost]).run(|world| {
        let aligned = world.alloc_slice_aligned::<u8>(1, 2 * MIB).unwrap();
        assert_eq!(aligned.as_ptr().addr() % (2 * MIB), 0);
        drop(aligned);
        let refusal = world.alloc_slice_aligned::<u8>(1, 4 * MIB).unwrap_err();
        assert_mentions(&refusal, &["up to 2.0 MiB"]);
        assert_eq!(use_whole_heap(world), MIB);
    });
}

#[test]
fn a_large_heap_aligns_to_a_gibibyte_under_a_limit() {
    let job = limited("-v", 12 * GIB).env("SHMEM_SYMMETRIC_SIZE", "2500m");
    job.run(|world| {
        let objects = [(); 3].map(|()| world.alloc_slice_aligned::<u8>(1, GIB).unwrap());
        assert_eq!(
            objects.each_ref().map(|one| one.as_ptr().addr() % GIB),
            [0; 3]
        );
    });
}

#[test]
fn the_heap_fits_a_limit_on_file_size() {
    for limit in [32 * MIB, 1000 * MIB] {
        limited("-f", limit).run(|world| assert!(use_whole_heap(world) >= limit / 4));
    }
    let job = limited("-f", 1000 * MIB).env("SHMEM_SYMMETRIC_SIZE", "850m");
    job.run(|world| assert_eq!(use_whole_heap(world), 850 * MIB));
}

#[test]
fn a_limit_on_private_data_does_not_bound_the_heap() {
    let job = limited("-d", 256 * MIB).env("SHMEM_SYMMETRIC_SIZE", "4g");
    job.run(|world| assert_eq!(use_whole_heap(world), 4 * GIB));
}

#[test]
fn a_heap_that_cannot_fit_is_refused_naming_the_pe_and_its_limit() {
    for (job, size, parts) in [
        (
            limited("-v", 4 * GIB),
            "4g",
            ["`ulimit -v` allows 4.0 GiB", "4.0 GiB, PE 1 needs"],
        ),
        (
            limited("-f", GIB),
            "1g",
            ["`ulimit -f` allows 1.0 GiB", "SHMEM_SYMMETRIC_SIZE"],
        ),
        (
            limited("-f", MIB),
            "",
            ["`ulimit -f` allows 1.0 MiB", "PE 1 needs"],
        ),
        (
            pinning(limited("-Hl", 64 << 10)),
            "32m",
            ["`ulimit -l` allows 64.0 KiB", "PE 1 needs"],
        ),
    ] {
        for outcome in job.env("SHMEM_SYMMETRIC_SIZE", size).outcomes(|_| ()) {
            assert_eq!(outcome.status.code(), Some(1), "{outcome}");
            assert_line(&outcome, &parts);
        }
    }
}

/// The bytes of shared memory that this process has mapped with huge pages.
fn huge_bytes() -> usize {
    let sums = std::fs::read_to_string("/proc/self/smaps_rollup").unwrap();
    let (_, rest) = sums.split_once("ShmemPmdMapped:").unwrap();
    1024 * rest
        .split_whitespace()
        .next()
        .unwrap()
        .parse::<usize>()
        .unwrap()
}

#[test]
fn a_pinned_heap_raises_the_soft_limit_and_has_huge_pages_if_a_large_object_would() {
    let job = pinning(limited("-l", 0)).env("SHMEM_SYMMETRIC_SIZE", "32m");
    let is_exempt = capabilities(None)
        .unwrap()
        .effective
        .contains(CapabilitySet::IPC_LOCK);
    let hard = getrlimit(Resource::Memlock).maximum;
    if !is_exempt && hard.is_some_and(|bytes| bytes < 128 * MIB as u64) {
        return skip("`ulimit -Hl` is below 128 MiB");
    }
    let sparse = Job::new().pes([1]).run(|world| {
        let mut object = world.alloc_slice::<u8>(8 * MIB).unwrap();
        object.exclusive_phase(|bytes| bytes.fill(1));
        println!("huge pages: {}", huge_bytes() > 0);
    });
    let kernel_has_them = sparse[0].output.contains("huge pages: true");
    for wanted in [true, false] {
        let job = job.clone().env("SYMHEAP_HUGE_PAGES", wanted.to_string());
        job.run(|world| {
            assert_eq!(getrlimit(Resource::Memlock).current, hard);
            assert!(memory_status("RssShmem") >= 32 * MIB);
            assert!(huge_bytes() >= 16 * MIB || !(wanted && kernel_has_them));
            assert_eq!(use_whole_heap(world), 32 * MIB);
        });
    }
}

#[test]
fn without_huge_pages_only_touched_pages_cost_memory_even_when_an_object_moves() {
    let job = Job::new().env("SHMEM_SYMMETRIC_SIZE", "4g");
    job.env("SYMHEAP_HUGE_PAGES", "0").run(|world| {
        let before = memory_status("RssShmem");
        let [_first, mut moving, _last] =
            [300_000, 100 * MIB + 3, 100 * MIB].map(|len| world.alloc_slice::<u8>(len).unwrap());
        let touched = [0, 4095, 4096, 50 * MIB + 17, 100 * MIB + 2];
        (touched.iter()).for_each(|&at| moving.local().at(at).put(7));
        let address = moving.as_ptr();
        moving.resize(200 * MIB).unwrap();
        assert_ne!(moving.as_ptr(), address);
        assert!(memory_status("RssShmem") < before + 4 * MIB);
        for at in touched {
            assert_eq!(
                [moving.local().at(at).get(), moving.local().at(at + 2).get()],
                [7, 0]
            );
        }
    });
}

#[test]
fn an_object_that_outgrows_huge_pages_moves_only_what_it_holds() {
    Job::new().env("SHMEM_SYMMETRIC_SIZE", "4g").run(|world| {
        let [mut moving, _behind] =
            [32 * MIB, MIB].map(|len| world.alloc_slice::<u8>(len).unwrap());
        moving.local().at(9 * MIB).put(7);
        moving.resize(GIB).unwrap();
        world.barrier();
        assert_eq!(world.heap_stats().used, GIB + MIB);
        assert!(memory_status("RssShmem") < 16 * MIB);
        assert_eq!(moving.local().at(9 * MIB).get(), 7);
    });
}
