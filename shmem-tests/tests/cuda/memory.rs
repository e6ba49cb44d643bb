//! Allocation, and what it reports.

use crate::{job, on_one_host, real};
use shmem_tests::assert_mentions;
use symheap::ErrorKind;
use symheap::cuda::DeviceTeam;
use symheap::prelude::*;
use symheap::testing::Layout;

pub fn check(gpus: &DeviceTeam) {
    let (team, cuda) = (gpus.team(), gpus.context().new_stream().unwrap());
    let (stream, mut addresses) = (gpus.stream(&cuda), Vec::new());
    for len in [100, 100, 100, 3 << 20, 3 << 20, 3 << 20] {
        let slice = gpus.alloc_slice::<u8>(len).unwrap();
        assert!(slice.local().slice(len - 100..).to_vec() == [0; 100]);
        slice.local().slice(len - 100..).put(&[1; 100]);
        addresses.push(slice.local().at(0).address(&stream));
    }
    addresses.sort_unstable();
    addresses.dedup();
    assert!(addresses.len() <= 4, "memory is not reused");

    for len in [400 << 30, 1 << 50, usize::MAX] {
        let error = gpus.alloc_slice::<u8>(len).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::OutOfMemory);
        assert_mentions(&error, &["CUDA"]);
        assert_eq!(
            team.allgather_values(error.to_string()).concat(),
            error.to_string().repeat(team.n_pes())
        );
    }
    let unequal = gpus.alloc_slice::<u8>(1 + (team.my_pe() << 21));
    assert_eq!(
        unequal.err().map(|error| error.kind()),
        (team.n_pes() > 1).then_some(ErrorKind::Mismatch)
    );
}

#[test]
fn memory_is_not_reused_while_a_members_stream_has_work_on_it() {
    on_one_host().run(|world| {
        let gpus = world.device().unwrap();
        let (gate, ones) = (
            gpus.alloc(0u64).unwrap(),
            gpus.alloc_slice_from(&[1u8; 64]).unwrap(),
        );
        let stream = gpus.stream(&gpus.context().new_stream().unwrap());
        let old = gpus.alloc_slice::<u8>(64).unwrap();
        if world.my_pe() == 1 {
            gate.local().wait_until_on(&stream, Cmp::Eq, 1);
            old.on(0).put_on(&stream, ones.local());
        }
        drop(old);
        let new = [(); 3].map(|()| gpus.alloc_slice::<u8>(64).unwrap());
        (world.my_pe() == 0).then(|| gate.on(1).signal(Signal::Set(1)));
        stream.synchronize();
        world.barrier();
        assert!(new.iter().all(|new| new.local().to_vec() == [0; 64]));
    });
}

#[test]
fn a_member_without_a_gpu_gives_all_the_same_error_and_they_go_on() {
    let job = job().layouts([Layout::Mixed]);
    job.run(|world| {
        let has_cuda = || {
            std::fs::read_to_string("/proc/self/maps")
                .unwrap()
                .contains("libcuda")
        };
        assert!(!has_cuda());
        if world.my_pe() == 1 {
            let (name, value) =
                real().map_or(("DOUBLE_GPUS", "0"), |_| ("CUDA_VISIBLE_DEVICES", ""));
            // SAFETY: no other thread reads the environment now.
            unsafe { std::env::set_var(name, value) };
        }
        let error = world.device().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Device);
        assert_mentions(&error, &["PE 1", "CUDA"]);
        assert!(world.all(has_cuda()));
    });
    on_one_host().env("SYMHEAP_GPUS", "0,77").run(|world| {
        assert_mentions(
            &world.device().unwrap_err(),
            &["PE 1", "SYMHEAP_GPUS", "77"],
        );
    });
}
