//! Remote memory access: put and get in all their shapes.

use bytemuck::{Pod, Zeroable};
use shmem_tests::assert_panics;
use symheap::prelude::*;
use symheap::testing::Job;

fn pattern(pe: usize, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed((pe * 1000 + len) as u64).fill(&mut bytes);
    bytes
}

/// Both sides of each length at which the way between hosts changes.
const LENGTHS: [usize; 13] = [
    0, 1, 7, 8, 255, 256, 257, 8191, 8192, 8193, 70_001, 600_000, 9_000_001,
];

#[test]
fn puts_and_gets_of_any_length_move_those_bytes_and_no_others() {
    Job::new().pes([1, 3]).run(|world| {
        let (me, n) = (world.my_pe(), world.n_pes());
        let (next, previous) = ((me + 1) % n, (me + n - 1) % n);
        for len in LENGTHS {
            let bytes = world.alloc_slice::<u8>(len + 6).unwrap();
            bytes.on(next).slice(3..3 + len).put(&pattern(me, len));
            let padded = |pe| [&[0; 3], &pattern(pe, len)[..], &[0; 3]].concat();
            assert!(
                bytes.on(next).to_vec() == padded(me),
                "a get must see this thread's put of {len}"
            );
            world.barrier();
            assert!(bytes.local().to_vec() == padded(previous), "length {len}");
        }
    });
}

#[test]
fn a_scope_completes_many_transfers_to_every_pe() {
    Job::new().pes([5]).run(|world| {
        let (me, n) = (world.my_pe(), world.n_pes());
        let lengths = &LENGTHS[..12];
        let total: usize = lengths.iter().sum();
        let (table, source) = (
            world.alloc_slice::<u8>(n * total).unwrap(),
            pattern(me, total),
        );
        symheap::scope(|scope| {
            for pe in 0..n {
                let mut start = 0;
                for &len in lengths {
                    table
                        .on(pe)
                        .slice(me * total + start..)
                        .slice(..len)
                        .put_nb(scope, &source[start..][..len]);
                    start += len;
                }
            }
        });
        world.barrier();

        let (mut copies, mut firsts) = (vec![vec![0; total]; n], vec![0; n]);
        symheap::scope(|scope| {
            for (pe, (copy, first)) in copies.iter_mut().zip(&mut firsts).enumerate() {
                let (part, mut rest) = (table.on((me + pe) % n).slice(pe * total..), &mut copy[..]);
                part.at(0).get_nb(scope, first);
                for &len in lengths {
                    let start = total - rest.len();
                    part.slice(start..start + len)
                        .get_nb(scope, rest.split_off_mut(..len).unwrap());
                }
            }
            while !scope.test() {}
        });
        for pe in 0..n {
            assert!(copies[pe] == pattern(pe, total) && firsts[pe] == copies[pe][0]);
        }
    });
}

#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
struct Particle {
    position: [f32; 3],
    charge: i16,
    kind: [u8; 2],
    id: u64,
}

#[test]
fn scalars_structs_and_fields_reach_any_pe() {
    fn round_trip<T: Pod + PartialEq + std::fmt::Debug>(world: &Team, value: impl Fn(usize) -> T) {
        let (me, n) = (world.my_pe(), world.n_pes());
        let slots = world.alloc_slice::<T>(n).unwrap();
        (0..n).for_each(|pe| slots.on(pe).at(me).put(value(me)));
        world.barrier();
        (0..n * n).for_each(|i| assert_eq!(slots.on(i / n).at(i % n).get(), value(i % n)));
    }
    Job::new().run(|world| {
        round_trip(world, |pe| pe as u8 + 1);
        round_trip(world, |pe| -1 - pe as i16);
        round_trip(world, |pe| pe as f32 + 0.5);
        round_trip(world, |pe| u64::MAX - pe as u64);
        round_trip(world, |pe| u128::MAX - pe as u128);
        round_trip(world, |pe| [pe as u8 + 1; 3]);
        round_trip(world, |pe| [pe as u32 + 1; 3000]);
        round_trip(world, |_| ());

        let particles = world.alloc_slice::<Particle>(2).unwrap();
        let theirs = particles.on((world.my_pe() + 1) % 3).at(1);
        theirs.field(|p| &p.charge).put(-3);
        theirs
            .field(|p| &p.position)
            .as_slice()
            .slice(1..)
            .put(&[1.5, 2.5]);
        theirs.field(|p| &p.kind[1]).put(9);
        particles.on(0).at(0).field(|p| &p.id).add(1);
        world.barrier();
        assert_eq!(
            particles.local().at(1).get(),
            Particle {
                position: [0.0, 1.5, 2.5],
                charge: -3,
                kind: [0, 9],
                id: 0
            }
        );
        assert_eq!(particles.on(0).at(0).get().id, 3);

        let large = world.alloc_zeroed::<[u64; 1 << 20]>().unwrap();
        large.on(0).field(|words| &words[999_999]).add(2);
        world.barrier();
        assert_eq!(large.on(0).as_slice().at(999_999).get(), 6);
    });
}

#[test]
fn strided_and_block_strided_transfers_match_a_loop() {
    Job::new().run(|world| {
        let next = (world.my_pe() + 1) % 3;
        let shapes = [
            (1, 1, 1, 5),
            (1, 7, 1, 3000),
            (1, 2, 3, 9),
            (3, 5, 3, 40),
            (3, 3, 4, 6),
            (3000, 3001, 3002, 3),
            (2, 9, 2, 0),
        ];
        for (block, stride, local_stride, count) in shapes {
            let array = world.alloc_slice::<u32>(2 + count * stride).unwrap();
            let view = array
                .on(next)
                .slice(2..)
                .blocks(block, stride)
                .local_stride(local_stride);
            let source: Vec<u32> = (1..).take(count * local_stride + 1).collect();
            let (mut expected, mut spaced) = (vec![0; array.len()], vec![0; source.len()]);
            for (i, j) in (0..count).flat_map(|i| (0..block).map(move |j| (i, j))) {
                expected[2 + i * stride + j] = source[i * local_stride + j];
                spaced[i * local_stride + j] = source[i * local_stride + j];
            }
            view.put(&source);
            world.barrier();
            assert_eq!(array.local().to_vec(), expected);

            let mut back = vec![0; source.len()];
            view.get(&mut back);
            assert_eq!(back, spaced);
            spaced.retain(|&value| value != 0);
            assert_eq!((view.len(), view.to_vec()), (count * block, spaced));
        }
    });
}

#[test]
fn bad_arguments_panic_at_the_callers_line_with_the_numbers() {
    static OUTSIDE: u64 = 0;
    Job::new().run(|world| {
        let (row, word) = (
            world.alloc_slice::<u64>(4).unwrap(),
            world.alloc(0u64).unwrap(),
        );
        let (far, end) = (row.on(2), 1);
        assert_panics!(row.on(3), "PE 3 is out of range for a team of 3 PEs");
        assert_panics!(word.on(usize::MAX), "PE 18446744073709551615");
        assert_panics!(word.on_world(7), "PE 7 is not a member");
        assert_panics!(far.at(4), "index 4", "length 4");
        assert_panics!(far.slice(2..5), "2..5", "length 4");
        assert_panics!(far.slice(3..end), "3..1");
        assert_panics!(far.slice(..=usize::MAX), "0..18446744073709551616");
        assert_panics!(far.put(&[1; 5]), "5 elements", "needs 4");
        assert_panics!(far.get(&mut [1; 3]), "3 elements", "needs 4");
        assert_panics!(far.strided(0), "stride of 0");
        assert_panics!(far.blocks(3, 2), "blocks of 3", "stride of 2");
        assert_panics!(far.strided(2).put(&[1; 3]), "3 elements", "needs 2");
        assert_panics!(
            far.strided(2).local_stride(3).get(&mut [1; 3]),
            "3 elements",
            "needs 4"
        );
        assert_panics!(word.on(0).field(|_| &OUTSIDE), "part of the value");
        assert_panics!(far.apply(Sum, &[1]), "1 elements", "needs 4");
        assert_panics!(
            far.put_signal(&[1; 4], word.on(1), Signal::Set(1)),
            "PE 2",
            "PE 1"
        );
        world.barrier();
        assert_eq!((row.local().to_vec(), word.local().get()), (vec![0; 4], 0));
    });
}

#[test]
fn unwinding_out_of_a_scope_waits_for_its_gets() {
    Job::new().run(|world| {
        let source = world
            .alloc_slice_from(&pattern(world.my_pe(), 3_000_000))
            .unwrap();
        let next = (world.my_pe() + 1) % 3;
        let mut into = vec![0; source.len()];
        let abandon = || {
            symheap::scope(|scope| {
                source.on(next).get_nb(scope, &mut into);
                panic!("abandoned");
            })
        };
        assert!(shmem_tests::panic_of(abandon).ends_with("abandoned"));
        assert!(into == pattern(next, into.len()));
    });
}

/// A second store of one put would raise the flag again after it has been taken.
#[test]
fn a_put_of_one_word_through_a_slice_lands_once() {
    const LAST: u64 = 500_000;
    Job::new().run(|world| {
        let flag = world.alloc_slice::<u64>(1).unwrap();
        if world.my_pe() == 0 {
            (1..LAST).for_each(|value| flag.on(1).put(&[value]));
            world.fence();
            flag.on(1).put(&[LAST]);
        }
        let (mut taken, own) = (0, flag.local().at(0));
        while world.my_pe() == 1 && taken < LAST {
            let value = own.swap(0);
            assert!(value == 0 || value != taken, "put {value} has landed twice");
            taken = taken.max(value);
        }
        world.barrier();
    });
}
