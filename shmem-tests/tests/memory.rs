//! Memory management: allocation, its errors, dropping and reuse.

use bytemuck::{Pod, Zeroable};
use shmem_tests::{assert_mentions, memory_status, open_files};
use symheap::__private::fabric_counts;
use symheap::ErrorKind;
use symheap::prelude::*;
use symheap::testing::{Job, Layout};

const MIB: usize = 1 << 20;

fn small_heap() -> Job {
    Job::new().env("SHMEM_SYMMETRIC_SIZE", "64m")
}

fn assert_empty(world: &Team) {
    world.barrier();
    let stats = world.heap_stats();
    assert_eq!(
        (stats.used, stats.free, stats.largest_free),
        (0, stats.size, stats.size)
    );
}

#[test]
fn objects_start_with_their_contents_even_in_reused_memory() {
    #[derive(Clone, Copy, Pod, Zeroable)]
    #[repr(C, align(8192))]
    struct Page([u8; 8192]);

    small_heap().pes([1, 3]).run(|world| {
        let (me, next) = (world.my_pe(), (world.my_pe() + 1) % world.n_pes());
        for len in [0, 1, 1000, 300_000, 5 * MIB + 3].repeat(3) {
            let mut bytes = world.alloc_slice::<u8>(len).unwrap();
            assert!(bytes.on(next).to_vec() == vec![0; len]);
            bytes.exclusive_phase(|bytes| bytes.fill(0xff));
        }
        assert_eq!(world.alloc(me).unwrap().on(next).get(), next);
        assert_eq!(
            world.alloc_slice_from(&[me, 7]).unwrap().on(next).to_vec(),
            [next, 7]
        );
        assert!(
            world
                .alloc_slice_from(&vec![me; 100_000])
                .unwrap()
                .on(next)
                .to_vec()
                == vec![next; 100_000]
        );
        assert_eq!(
            world
                .alloc_slice_with(3, |i| 10 * me + i)
                .unwrap()
                .on(next)
                .at(2)
                .get(),
            10 * next + 2
        );

        let nothing = world.alloc_slice::<()>(usize::MAX).unwrap();
        nothing.on(next).at(usize::MAX - 1).put(());
        assert_eq!(
            world.alloc_zeroed::<Page>().unwrap().as_ptr().addr() % 8192,
            0
        );
        assert_eq!(
            world.alloc_slice::<Page>(0).unwrap().as_ptr().addr() % 8192,
            0
        );
        for align in [1, 4096, 16 * MIB] {
            assert_eq!(
                world
                    .alloc_slice_aligned::<u64>(5, align)
                    .unwrap()
                    .as_ptr()
                    .addr()
                    % align.max(64),
                0
            );
        }
        drop(nothing);
        assert_empty(world);
    });
}

#[test]
fn a_refused_allocation_gives_every_member_the_same_error_and_loses_nothing() {
    small_heap().run(|world| {
        let me = world.my_pe();
        let refused = |result: symheap::Result<SymSlice<u64>>, kind, parts: &[&str]| {
            let error = result.unwrap_err();
            assert_eq!(error.kind(), kind);
            assert_mentions(&error, parts);
            let digest = error
                .to_string()
                .bytes()
                .fold(0u64, |digest, byte| digest.rotate_left(5) ^ u64::from(byte));
            assert_eq!(world.reduce(digest, Min), world.reduce(digest, Max));
        };
        refused(
            world.alloc_slice(1 + me / 2),
            ErrorKind::Mismatch,
            &["PE 0 asked for 8 bytes", "PE 2 asked for 16 bytes"],
        );
        refused(
            world.alloc_slice([1, MIB, 1][me]),
            ErrorKind::Mismatch,
            &["8 bytes", "PE 1 asked for 8388608 bytes"],
        );
        refused(
            world.alloc_slice_aligned(1, 64 << me),
            ErrorKind::Mismatch,
            &["aligned to 64", "aligned to 256"],
        );
        refused(
            world.alloc_slice_aligned(1, 48),
            ErrorKind::InvalidArgument,
            &["48", "power of two"],
        );
        refused(
            world.alloc_slice_aligned(1, 1 << 40),
            ErrorKind::InvalidArgument,
            &["1099511627776", "1.0 GiB"],
        );
        refused(
            world.alloc_slice(usize::MAX / 4),
            ErrorKind::OutOfMemory,
            &["overflows", "SHMEM_SYMMETRIC_SIZE"],
        );
        refused(
            world.alloc_slice(9 * MIB),
            ErrorKind::OutOfMemory,
            &["72.0 MiB", "64.0 MiB heap", "SHMEM_SYMMETRIC_SIZE"],
        );
        let most = world.alloc_slice::<u8>(40 * MIB).unwrap();
        refused(
            world.alloc_slice(4 * MIB),
            ErrorKind::OutOfMemory,
            &["32.0 MiB", "largest free range is 24.0 MiB"],
        );
        let rest = world.alloc_slice::<u8>(24 * MIB).unwrap();
        refused(
            world.alloc_slice(1),
            ErrorKind::OutOfMemory,
            &["8 bytes", "largest free range is 0 bytes"],
        );
        drop((most, rest));
        assert_empty(world);
    });
}

#[test]
fn ten_thousand_allocations_register_nothing_exchange_no_key_and_keep_early_additions() {
    small_heap().run(|world| {
        let before = fabric_counts();
        let networked = usize::from(
            !world.shares_host((world.my_pe() + 2) % 3)
                || !world.shares_host((world.my_pe() + 1) % 3),
        );
        assert_eq!(
            (before.registrations, before.keys),
            (networked, 3 * networked)
        );
        let mut last = None::<SymBox<u64>>;
        for _ in 0..10_000 {
            let counter = world.alloc(100).unwrap();
            (0..3).for_each(|pe| counter.on(pe).add(1));
            // Allocating has completed everybody's additions to the one before.
            assert!(
                last.replace(counter)
                    .is_none_or(|last| last.local().get() == 103)
            );
        }
        let after = fabric_counts();
        assert_eq!(
            (after.registrations, after.keys),
            (before.registrations, before.keys)
        );
    });
}

#[test]
fn memory_is_reused_only_when_every_member_has_dropped_it_in_whatever_order() {
    small_heap().run(|world| {
        let me = world.my_pe();
        let mut parts: Vec<_> = (0..3)
            .map(|_| world.alloc_slice::<u8>(12 * MIB).unwrap())
            .collect();
        let mut held = Some(world.alloc_slice::<u8>(12 * MIB).unwrap()).filter(|_| me == 1);
        parts.rotate_left(me);
        drop(parts);

        let mut most = world.alloc_slice::<u8>(36 * MIB).unwrap();
        let mut rest = world.alloc_slice::<u8>(16 * MIB).unwrap();
        if let Some(held) = &held {
            (0..3).for_each(|pe| held.on(pe).put(&vec![1; held.len()]));
        }
        let untouched = |bytes: &mut [u8]| assert!(*bytes == *vec![0; bytes.len()]);
        most.exclusive_phase(untouched);
        rest.exclusive_phase(untouched);
        assert_mentions(&world.alloc(0u8).unwrap_err(), &["cannot allocate"]);

        held.take();
        assert!(world.alloc_slice::<u8>(12 * MIB).is_ok());
        drop((most, rest));
        assert_empty(world);
    });
}

#[test]
fn a_slice_grows_and_shrinks_in_place_or_by_moving() {
    small_heap().run(|world| {
        let (me, next) = (world.my_pe(), (world.my_pe() + 1) % 3);
        let mut row = world.alloc_slice_from(&[me as u8 + 1; 100]).unwrap();
        let mut kept = 100;
        for len in [120, 5000, 50, 100, 30 * MIB, 60 * MIB, 10, 0, 7] {
            row.resize(len).unwrap();
            kept = kept.min(len);
            let mut expected = vec![0; len];
            expected[..kept].fill(next as u8 + 1);
            assert!(row.on(next).to_vec() == expected, "length {len}");
        }
        row.on(next).at(6).put(9);
        assert_eq!(
            row.resize(65 * MIB).unwrap_err().kind(),
            ErrorKind::OutOfMemory
        );
        assert_mentions(
            &row.resize(8 + me).unwrap_err(),
            &["PE 0 asked for 8 bytes", "PE 2 for 10"],
        );
        assert_eq!((row.len(), row.local().at(6).get()), (7, 9));
        world.barrier();
        assert_eq!(world.heap_stats().used, 64);
        drop(row);
        assert_empty(world);
    });
}

#[test]
fn a_job_on_one_host_is_small_whatever_its_heap_and_has_no_libfabric_and_no_port() {
    Job::new()
        .layouts([Layout::OneHost])
        .env("SHMEM_SYMMETRIC_SIZE", "1T")
        .run(|world| {
            let sparse = world.alloc_slice::<u8>(900 << 30).unwrap();
            sparse.on(0).at(800 << 30).add(1);
            world.barrier();
            assert_eq!(sparse.on(0).at(800 << 30).get(), 3);
            assert!(memory_status("VmRSS") < 10 * MIB);
            assert!(
                !std::fs::read_to_string("/proc/self/maps")
                    .unwrap()
                    .contains("libfabric.so")
            );

            let tables = ["tcp", "tcp6", "udp", "udp6"]
                .map(|name| {
                    std::fs::read_to_string(format!("/proc/self/net/{name}")).unwrap_or_default()
                })
                .concat();
            let ports: Vec<_> = tables
                .lines()
                .filter_map(|line| Some(format!("socket:[{}]", line.split_whitespace().nth(9)?)))
                .collect();
            assert_eq!(open_files().find(|(_, file)| ports.contains(file)), None);
        });
}

#[test]
fn a_subteams_slice_grows_into_room_that_a_non_member_is_about_to_drop() {
    small_heap().run(|world| {
        let pair = world.split_strided(0, 2, 2).unwrap();
        let row = pair.map(|pair| pair.alloc_slice::<u8>(30 * MIB).unwrap());
        let started = world.alloc(0u8).unwrap();
        let behind = world.alloc_slice::<u8>(30 * MIB).unwrap();
        if let Some(mut row) = row {
            drop(behind);
            started.on(1).add(1);
            row.resize(60 * MIB).unwrap();
            assert_eq!(row.on(0).at(60 * MIB - 1).get(), 0);
        } else {
            started.local().wait_until(Cmp::Eq, 2);
            // Late enough that the others find the room taken.
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
    });
}

#[test]
fn a_barrier_gives_the_pages_of_a_large_dropped_object_back() {
    Job::new().run(|world| {
        let mut large = world.alloc_slice::<u8>(80 * MIB).unwrap();
        large.exclusive_phase(|bytes| bytes.fill(1));
        assert!(memory_status("RssShmem") >= 80 * MIB);
        drop(large);
        world.barrier();
        assert!(memory_status("RssShmem") < 16 * MIB);
    });
}

#[test]
fn only_the_last_large_object_that_was_freed_keeps_its_pages_and_the_next_finds_them_zeroed() {
    Job::new().env("SHMEM_SYMMETRIC_SIZE", "4g").run(|world| {
        let written = |len: usize| {
            let mut object = world.alloc_slice::<u64>(len / 8).unwrap();
            let words = [0, 1000, len / 16, len / 8 - 1];
            assert_eq!(words.map(|at| object.local().at(at).get()), [0; 4]);
            object.exclusive_phase(|words| words.fill(1));
            object
        };
        let before = memory_status("RssShmem");
        for len in [8 * MIB, 8 * MIB, 5 * MIB, 12 * MIB, 12 * MIB] {
            drop(written(len));
            assert_empty(world);
        }
        drop([(); 6].map(|()| written(8 * MIB)));
        assert_empty(world);
        assert!(memory_status("RssShmem") < before + 16 * MIB);
        // The first member's spare pages now lie elsewhere than the others'.
        let alone = world.split(world.my_pe(), 0).unwrap();
        if world.my_pe() == 0 {
            drop(alone.alloc_slice::<u8>(6 * MIB).unwrap());
        }
        assert_empty(world);
        written(6 * MIB);
    });
}
