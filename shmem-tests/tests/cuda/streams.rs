//! Signals, barriers, phases and kernels.

use crate::on_one_host;
use shmem_tests::assert_line;
use symheap::cuda::DeviceTeam;
use symheap::cudarc::driver::{CudaFunction, LaunchConfig, PushKernelArg};
use symheap::prelude::*;

const ONE_THREAD: LaunchConfig = LaunchConfig {
    grid_dim: (1, 1, 1),
    block_dim: (1, 1, 1),
    shared_mem_bytes: 0,
};

fn kernel(gpus: &DeviceTeam, name: &str) -> CudaFunction {
    let module = gpus
        .context()
        .load_module(include_str!("../../cuda/user.ptx").into());
    module.unwrap().load_function(name).unwrap()
}

pub fn check(gpus: &DeviceTeam) {
    data_passes_round_a_ring_behind_its_signals(gpus);
    a_phase_lends_views_and_waits_for_their_kernels(gpus);
    kernels_reach_the_members_that_are_mapped(gpus);
}

fn data_passes_round_a_ring_behind_its_signals(gpus: &DeviceTeam) {
    let (me, n) = (gpus.team().my_pe(), gpus.team().n_pes());
    let (next, streams) = (
        (me + 1) % n,
        [(); 2].map(|()| gpus.context().new_stream().unwrap()),
    );
    let stream = gpus.stream(&streams[0]);
    let waits = [
        (Cmp::Ne, 0),
        (Cmp::Eq, 2),
        (Cmp::Gt, 2),
        (Cmp::Ge, 4),
        (Cmp::Lt, 1),
    ];
    let steps = gpus.alloc_slice_from(&[me; 6]).unwrap();
    let (word, all) = (gpus.alloc(0u64).unwrap(), gpus.alloc(0u64).unwrap());
    for (step, (cmp, value)) in waits.into_iter().enumerate() {
        let (from, to) = (
            steps.local().slice(step..=step),
            steps.on(next).slice(step + 1..step + 2),
        );
        let signal = if cmp == Cmp::Lt {
            Signal::Set(0)
        } else {
            Signal::Add(1)
        };
        to.put_signal_on(&stream, from, word.on(next), signal);
        word.local().wait_until_on(&stream, cmp, value);
        stream.barrier();
    }
    stream.quiet();
    let other = gpus.stream(&streams[1]);
    other.barrier();
    other.synchronize();
    assert!(
        steps
            .local()
            .to_vec()
            .into_iter()
            .eq((0..6).map(|step| (me + 6 * n - step) % n))
    );
    all.on(0).signal(Signal::Add(3));
    assert_eq!(all.on(0).wait_until(Cmp::Ge, 3 * n as u64), 3 * n as u64);
}

fn a_phase_lends_views_and_waits_for_their_kernels(gpus: &DeviceTeam) {
    let (team, twice, cuda) = (
        gpus.team(),
        kernel(gpus, "twice"),
        gpus.context().new_stream().unwrap(),
    );
    let next = (team.my_pe() + 1) % team.n_pes();
    let mut old = gpus.alloc_slice_from(&[team.my_pe() as f32; 500]).unwrap();
    let (mut new, mut copy) = (
        gpus.alloc_slice(500).unwrap(),
        team.alloc_slice(500).unwrap(),
    );
    team.phase(
        (old.shared(), new.exclusive(), copy.exclusive()),
        |(old, mut new, copy)| {
            gpus.copy(&*old, copy);
            old.on(next).get(&mut new);
            // SAFETY: these are the kernel's parameters.
            unsafe {
                cuda.launch_builder(&twice)
                    .arg(&mut new)
                    .arg(&500u64)
                    .launch(ONE_THREAD)
                    .unwrap()
            };
        },
    );
    assert_eq!(new.on(0).to_vec(), [2.0 * (1 % team.n_pes()) as f32; 500]);
    assert_eq!(copy.on(next).at(499).get(), next as f32);
    assert_eq!(
        old.exclusive_phase(|view| view.len()),
        old.shared_phase(|view| view.len())
    );
}

fn kernels_reach_the_members_that_are_mapped(gpus: &DeviceTeam) {
    let (me, n) = (gpus.team().my_pe() as u64, gpus.team().n_pes() as u64);
    let (visit, cuda) = (kernel(gpus, "visit"), gpus.context().new_stream().unwrap());
    let (words, stream) = (gpus.alloc_slice::<u64>(7).unwrap(), gpus.stream(&cuda));
    let (next, previous) = ((me + 1) % n, (me + n - 1) % n);
    let address = |pe: u64| words.on(pe as usize).at(0).address(&stream);
    let (bases, own, pe) = (stream.bases(), address(me).unwrap(), next as i32);
    // SAFETY: these are the kernel's parameters.
    unsafe {
        cuda.launch_builder(&visit)
            .arg(&bases)
            .arg(&own)
            .arg(&pe)
            .launch(ONE_THREAD)
            .unwrap()
    };
    stream.barrier();
    stream.synchronize();
    let found = words.local().to_vec();
    assert_eq!(
        found[..6],
        address(previous).map_or([0; 6], |_| [100 + previous, previous, n, 5, 1, 9])
    );
    assert_eq!(found[6], address(next).map_or(0, |_| 7 + n + 100 + me));
}

#[test]
fn on_one_host_no_call_on_a_stream_waits_for_another_member() {
    on_one_host().run(|world| {
        let gpus = world.device().unwrap();
        let (word, sums) = (
            gpus.alloc(0u64).unwrap(),
            gpus.alloc_slice_from(&[1, 2]).unwrap(),
        );
        let stream = gpus.stream(&gpus.context().new_stream().unwrap());
        let enqueue = || {
            word.on(0).signal_on(&stream, Signal::Add(1));
            (world.my_pe() == 0).then(|| word.local().wait_until_on(&stream, Cmp::Eq, 2));
            stream.reduce_in_place(&sums, Sum);
            stream.barrier();
            stream.quiet();
        };
        for pe in 0..2 {
            (world.my_pe() == pe).then(enqueue);
            world.sync();
        }
        stream.synchronize();
        assert_eq!(sums.local().to_vec(), [2, 4]);
    });
}

#[test]
fn a_failure_on_a_stream_ends_the_job_though_nobody_waits_for_that_stream() {
    let outcomes = on_one_host().run_failing(|world| {
        let gpus = world.device().unwrap();
        let (stray, cuda) = (kernel(&gpus, "stray"), gpus.context().new_stream().unwrap());
        let (word, stream) = (gpus.alloc(0u64).unwrap(), gpus.stream(&cuda));
        let (bases, own) = (stream.bases(), word.local().address(&stream).unwrap());
        if world.my_pe() == 1 {
            // SAFETY: these are the kernel's parameters.
            unsafe {
                cuda.launch_builder(&stray)
                    .arg(&bases)
                    .arg(&own)
                    .launch(ONE_THREAD)
                    .unwrap()
            };
            word.on(0).signal_on(&stream, Signal::Set(1));
        } else {
            word.local().wait_until(Cmp::Eq, 1);
        }
        world.barrier();
    });
    assert_line(
        &outcomes[0],
        &[
            "PE 1",
            "CUDA_ERROR_LAUNCH_FAILED",
            "a signal on a stream",
            file!(),
        ],
    );
}
