//! Atomic memory operations: every pair of operator and type, against a scalar reference and under contention.

use shmem_tests::assert_panics;
use symheap::num_complex::Complex;
use symheap::op::*;
use symheap::prelude::*;
use symheap::testing::Job;

/// Tries every pair of `values` as old value and operand, in every form of the call, on the next PE.
fn check<T: Atomic>(
    world: &Team,
    values: &[T],
    op: impl AtomicOp<T>,
    reference: impl Fn(T, T) -> T,
) {
    let (olds, operands): (Vec<T>, Vec<T>) = values
        .iter()
        .flat_map(|&old| values.iter().map(move |&new| (old, new)))
        .unzip();
    let expected: Vec<T> = olds
        .iter()
        .zip(&operands)
        .map(|(&old, &operand)| reference(old, operand))
        .collect();
    let (len, name) = (olds.len(), std::any::type_name_of_val(&op));
    let cells = world.alloc_slice_from(&olds.repeat(6)).unwrap();
    let form = |form: usize| {
        cells
            .on((world.my_pe() + 1) % world.n_pes())
            .slice(form * len..(form + 1) * len)
    };

    let mut fetched = vec![vec![T::zeroed(); len]; 3];
    let [range, range_nb, each_nb] = &mut fetched[..] else {
        unreachable!()
    };
    form(0).apply(op, &operands);
    form(1).fetch_apply(op, &operands, range);
    symheap::scope(|scope| {
        form(2).fetch_apply_nb(scope, op, &operands, range_nb);
        for (i, old) in each_nb.iter_mut().enumerate() {
            form(3).at(i).fetch_apply_nb(scope, op, operands[i], old);
            form(4).at(i).apply(op, operands[i]);
        }
    });
    fetched.push(
        (0..len)
            .map(|i| form(5).at(i).fetch_apply(op, operands[i]))
            .collect(),
    );
    assert_eq!(fetched, vec![olds; 4], "{name}");
    world.barrier();
    assert_eq!(cells.local().to_vec(), expected.repeat(6), "{name}");
    contend(world, values, op, reference);
}

/// Every PE applies the operator to the same cell. Whatever the order was, the values left behind
/// are those that were fetched, but for the first and the last.
fn contend<T: Atomic>(
    world: &Team,
    values: &[T],
    op: impl AtomicOp<T>,
    reference: impl Fn(T, T) -> T,
) {
    let digest = |value: T| {
        fastrand::Rng::with_seed(
            bytemuck::bytes_of(&value)
                .iter()
                .fold(1, |a: u64, &b| a.wrapping_mul(257) ^ u64::from(b)),
        )
        .u64(..)
    };
    let cell = world.alloc(values[1]).unwrap();
    let operands: Vec<T> = values
        .iter()
        .copied()
        .cycle()
        .skip(world.my_pe())
        .take(12)
        .collect();
    let mut olds = vec![T::zeroed(); operands.len()];
    symheap::scope(|scope| {
        olds.iter_mut()
            .zip(&operands)
            .for_each(|(old, &operand)| cell.on(0).fetch_apply_nb(scope, op, operand, old))
    });
    let step =
        |(&old, &operand): (&T, &T)| digest(reference(old, operand)).wrapping_sub(digest(old));
    let total = world.reduce(
        olds.iter()
            .zip(&operands)
            .map(step)
            .fold(0, u64::wrapping_add),
        Sum,
    );
    assert_eq!(
        total,
        digest(cell.on(0).load()).wrapping_sub(digest(values[1])),
        "{}",
        std::any::type_name_of_val(&op)
    );
}

fn check_any<T: Atomic>(
    world: &Team,
    values: &[T],
    one: T,
    add: fn(T, T) -> T,
    multiply: fn(T, T) -> T,
) {
    let (zero, pivot) = (T::zeroed(), values[1]);
    let truth = |holds| if holds { one } else { zero };
    check(world, values, Sum, add);
    check(world, values, Product, multiply);
    check(world, values, Read, |old, _| old);
    check(world, values, Write, |_, new| new);
    check(world, values, LogicalAnd, |old, new| {
        truth(old != zero && new != zero)
    });
    check(world, values, LogicalOr, |old, new| {
        truth(old != zero || new != zero)
    });
    check(world, values, LogicalXor, |old, new| {
        truth((old == zero) != (new == zero))
    });
    check(world, values, SwapIfEq(pivot), |old, new| {
        if old == pivot { new } else { old }
    });
    check(world, values, SwapIfNe(pivot), |old, new| {
        if old != pivot { new } else { old }
    });
}

fn check_real<T: Real>(world: &Team, values: &[T]) {
    let pivot = values[1];
    check(
        world,
        values,
        Min,
        |old, new| if new < old { new } else { old },
    );
    check(
        world,
        values,
        Max,
        |old, new| if new > old { new } else { old },
    );
    check(world, values, SwapIfLt(pivot), |old, new| {
        if old < pivot { new } else { old }
    });
    check(world, values, SwapIfLe(pivot), |old, new| {
        if old <= pivot { new } else { old }
    });
    check(world, values, SwapIfGt(pivot), |old, new| {
        if old > pivot { new } else { old }
    });
    check(world, values, SwapIfGe(pivot), |old, new| {
        if old >= pivot { new } else { old }
    });
}

#[test]
fn every_operator_on_every_type_matches_a_scalar_reference() {
    Job::new().run(|world| {
        macro_rules! integers {
            ($($type:ty),*) => {$(
                let values = &[0, 5, <$type>::MAX, <$type>::MAX.wrapping_add(3)];
                check_any(world, values, 1, <$type>::wrapping_add, <$type>::wrapping_mul);
                check_real(world, values);
                check(world, values, And, |old, new| old & new);
                check(world, values, Or, |old, new| old | new);
                check(world, values, Xor, |old, new| old ^ new);
                check(world, values, SwapMasked(0b110), |old, new| (new & 0b110) | (old & !0b110));
            )*};
        }
        macro_rules! floats {
            ($($type:ty),*) => {$(
                let values: &[$type] = &[0.0, 1.5, -2.25, 7.0];
                check_any(world, values, 1.0, |a, b| a + b, |a, b| a * b);
                check_real(world, values);
                let values = &[(0.0, 0.0), (1.5, -1.0), (0.0, 2.0), (1.5, 3.0)].map(|(re, im)| Complex::<$type>::new(re, im));
                check_any(world, values, Complex::new(1.0, 0.0), |a, b| a + b, |a, b| a * b);
            )*};
        }
        integers!(i8, u8, i16, u16, i32, u32, i64, u64, isize, usize);
        floats!(f32, f64);
    });
}

#[test]
fn the_methods_named_after_std_behave_like_them() {
    Job::new().run(|world| {
        let next = (world.my_pe() + 1) % 3;
        let (int, float) = (world.alloc(12u32).unwrap(), world.alloc(f64::NAN).unwrap());
        let x = int.on(next);
        assert_eq!(
            [
                x.fetch_sub(2),
                x.fetch_or(5),
                x.fetch_and(6),
                x.fetch_xor(3),
                x.fetch_max(9)
            ],
            [12, 10, 15, 6, 5]
        );
        assert_eq!(
            [
                x.fetch_min(4),
                x.fetch_nand(6),
                x.swap(1),
                x.fetch_add(1),
                x.load()
            ],
            [9, 4, !4, 1, 2]
        );
        assert_eq!(
            [x.compare_exchange(3, 7), x.compare_exchange(2, 7)],
            [Err(2), Ok(2)]
        );
        assert_eq!(
            [
                x.fetch_update(|old| Some(old * 3)),
                x.fetch_update(|_| None)
            ],
            [Ok(7), Err(21)]
        );
        x.store(8);
        x.sub(9);
        x.min(100);
        x.max(7);
        x.and(0x2f);
        x.or(1);
        x.xor(2);
        x.add(1);
        assert_eq!(x.load(), 40);

        let y = float.on(next);
        assert!(
            y.compare_exchange(f64::NAN, -0.0).is_ok() && y.compare_exchange(0.0, 1.0).is_err()
        );
        y.store(f64::NAN);
        y.max(2.0);
        y.min(f64::NAN);
        assert_eq!([y.fetch_sub(0.5), y.load()], [2.0, 1.5]);

        let pair = world.alloc(Complex::new(f64::NAN, 1.0)).unwrap();
        assert!(
            pair.on(next)
                .compare_exchange(Complex::new(f64::NAN, 1.0), Complex::new(2.0, 3.0))
                .is_ok()
        );
        assert_eq!(
            pair.on(next)
                .compare_exchange(Complex::new(2.0, 4.0), Complex::new(0.0, 0.0)),
            Err(Complex::new(2.0, 3.0))
        );

        let words = world.alloc([0f32; 3]).unwrap();
        let odd = words
            .on(next)
            .field(|words| bytemuck::from_bytes::<Complex<f32>>(bytemuck::cast_slice(&words[1..])));
        assert_panics!(odd.add(Complex::new(1.0, 1.0)), "aligned to 8");
    });
}

#[test]
fn a_long_range_is_applied_and_fetched_in_order() {
    Job::new().run(|world| {
        let operands: Vec<u16> = (0..30_001).collect();
        let (counts, mut old) = (
            world.alloc_slice_from(&operands).unwrap(),
            vec![0; operands.len()],
        );
        counts
            .on((world.my_pe() + 1) % 3)
            .fetch_apply(Sum, &operands, &mut old);
        assert!(old == operands);
        world.barrier();
        assert!(
            counts
                .local()
                .to_vec()
                .into_iter()
                .eq(operands.iter().map(|i| 2 * i))
        );
    });
}

#[test]
fn adds_and_compare_swaps_from_the_owner_a_neighbour_and_afar_add_up_exactly() {
    Job::new().pes([5]).run(|world| {
        let (word, float) = (world.alloc(0u64).unwrap(), world.alloc(0f64).unwrap());
        for _ in 0..200 {
            word.on(0).fetch_update(|old| Some(old + 1)).unwrap();
            for _ in 0..100 {
                word.on(0).add(1);
                float.on(0).add(0.5);
            }
        }
        world.barrier();
        assert_eq!(
            (word.on(0).load(), float.on(0).load()),
            (5 * 200 * 101, 5.0 * 200.0 * 50.0)
        );
    });
}

#[test]
fn floods_of_fetching_atomics_end_with_every_ticket_drawn_once_in_bounded_memory() {
    const EACH: usize = 60_000;
    Job::new().pes([5]).run(|world| {
        let n = world.n_pes();
        let mut tickets = vec![1u64; EACH];
        for targets in [n, 1] {
            let counter = world.alloc(0u64).unwrap();
            // rxm allocates 33 MiB of buffers when a PE first uses the network.
            assert!((0..n).all(|pe| counter.on(pe).load() == 0));
            world.barrier();
            let before = shmem_tests::memory_status("RssAnon");
            symheap::scope(|scope| {
                for (i, ticket) in tickets.iter_mut().enumerate() {
                    counter
                        .on(i % targets)
                        .fetch_apply_nb(scope, Sum, 1, ticket);
                }
            });
            let drawn = (n * EACH / targets) as u64;
            assert_eq!(
                world.reduce(tickets.iter().sum::<u64>(), Sum),
                targets as u64 * drawn * (drawn - 1) / 2
            );
            assert!(tickets.iter().step_by(targets).is_sorted());
            assert!(shmem_tests::memory_status("RssAnon") < before + (32 << 20));
        }
    });
}
