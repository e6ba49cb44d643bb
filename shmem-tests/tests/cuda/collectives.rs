//! Collectives on device memory, beside a serial model.

use crate::on_one_host;
use shmem_tests::{assert_all_mention, assert_panics};
use std::fmt::Debug;
use symheap::bytemuck::Pod;
use symheap::cuda::DeviceTeam;
use symheap::half::{bf16, f16};
use symheap::op::ReduceOp;
use symheap::prelude::*;

pub fn check(gpus: &DeviceTeam) {
    for len in [0, 1, 1001] {
        moves(gpus, len);
    }
    macro_rules! numbers {
        ($($type:ty),*) => {$(reductions(gpus, |number| number as $type);)*};
    }
    numbers!(i8, u8, i16, u16, i32, u32, i64, u64, f32, f64);
    reductions(gpus, |number| f16::from_f32(number as f32));
    reductions(gpus, |number| bf16::from_f32(number as f32));

    let (team, values) = (gpus.team(), gpus.alloc_slice_from(&[2u64; 3]).unwrap());
    gpus.reduce_in_place(values.local().slice(1..), |a: u64, b: u64| a * b);
    assert_eq!(
        values.local().to_vec(),
        [2, 1 << team.n_pes(), 1 << team.n_pes()]
    );
    assert_panics!(gpus.broadcast_in_place(&values, 9), "root", "9");
    assert_panics!(gpus.reduce_into(&[1], &values, Sum), "destination", "3");
}

fn moves(gpus: &DeviceTeam, len: usize) {
    let (me, n) = (gpus.team().my_pe(), gpus.team().n_pes());
    let of = |pe: usize| Vec::from_iter((0..n * len).map(|at| (at * 7 + pe) as u8));
    let source = gpus.alloc_slice_from(&of(me)).unwrap();
    let (all, stream) = (
        gpus.alloc_slice::<u8>(n * len + 1).unwrap(),
        gpus.stream(&gpus.context().new_stream().unwrap()),
    );
    let (all, part) = (all.local().slice(1..), source.local().slice(..len));
    macro_rules! both {
        ($call:ident($($argument:expr),*) => $expected:expr) => {
            for is_on_stream in [false, true] {
                all.put(source.local());
                match is_on_stream {
                    true => stream.$call($($argument),*),
                    false => gpus.$call($($argument),*),
                }
                stream.synchronize();
                assert!(all.to_vec() == Vec::from_iter($expected));
            }
        };
    }
    both!(broadcast_in_place(all, n - 1) => of(n - 1));
    both!(allgather_into(part, all) => (0..n).flat_map(|pe| of(pe)[..len].to_vec()));
    both!(all_to_all(&of(me), all) => (0..n).flat_map(|pe| of(pe)[me * len..][..len].to_vec()));
}

/// The numbers are small, so that a sum is exact in any order.
fn reductions<T: Pod + PartialEq + Debug>(gpus: &DeviceTeam, from: fn(i32) -> T)
where
    Sum: ReduceOp<T>,
    Min: ReduceOp<T>,
    Max: ReduceOp<T>,
{
    let team = gpus.team();
    let own =
        Vec::from_iter((0..301).map(|at| from((at * 5 + team.my_pe() as i32 * 11) % 41 - 20)));
    let (result, mut expected) = (gpus.alloc_slice::<T>(own.len()).unwrap(), own.clone());
    macro_rules! each {
        ($($op:ident),*) => {$(
            gpus.reduce_into(&own, &result, $op);
            team.reduce_into(&own, &mut expected, $op);
            assert_eq!(result.local().to_vec(), expected);
        )*};
    }
    each!(Sum, Min, Max);
}

#[test]
fn members_that_differ_in_a_blocking_collective_end_the_job() {
    let outcomes = on_one_host().run_failing(|world| {
        let gpus = world.device().unwrap();
        let slices = [(); 2].map(|()| gpus.alloc_slice::<f32>(4).unwrap());
        gpus.reduce_in_place(&slices[world.my_pe()], Sum);
    });
    assert_all_mention(
        &outcomes,
        &[
            "disagree about the destination",
            "reduce of device memory",
            file!(),
        ],
    );
}
