//! `SYMHEAP_ATOMICS=nic`: the provider applies every atomic operation.

use bytemuck::Zeroable;
use shmem_tests::assert_panics;
use shmem_tests::workload::exchange_everything;
use symheap::num_complex::Complex;
use symheap::op::*;
use symheap::prelude::*;
use symheap::testing::{Job, Layout};

fn on(provider: &str) -> Job {
    let job = Job::new().env("SYMHEAP_ATOMICS", "nic");
    job.env("SYMHEAP_PROVIDER", provider)
}

/// Applies `op(compare)` for every combination of `values`, to single elements and to a range.
fn check<T: Atomic + Zeroable, O: AtomicOp<T>>(
    array: &SymSlice<T>,
    values: [T; 3],
    op: impl Fn(T) -> O,
    reference: impl Fn(T, T, T) -> T,
) {
    let world = symheap::init().unwrap();
    let name = std::any::type_name::<(T, O)>();
    assert!(world.supports_atomic(op(values[0])), "{name}");
    let view = array.on((world.my_pe() + 1) % world.n_pes());
    let before: Vec<T> = (0..view.len()).map(|i| values[i % 3]).collect();
    let operands: Vec<T> = (0..view.len()).map(|i| values[i / 3 % 3]).collect();
    // Only the conditional operators have a size, which is that of their comparand.
    for &compare in &values[..if size_of::<O>() == 0 { 1 } else { 3 }] {
        let (op, mut old) = (op(compare), vec![T::zeroed(); view.len()]);
        view.put(&before);
        view.slice(2..)
            .fetch_apply(op, &operands[2..], &mut old[2..]);
        view.at(0).apply(op, operands[0]);
        old[1] = view.at(1).fetch_apply(op, operands[1]);
        let after = before.iter().zip(&operands);
        let after: Vec<T> = after.map(|(&a, &b)| reference(a, b, compare)).collect();
        assert_eq!(old[1..], before[1..], "{name}");
        assert_eq!(view.to_vec(), after, "{name} with {compare:?}");
    }
}

macro_rules! pairs {
    ($world:ident, $kind:ident: $($type:ty = $values:expr, $one:expr;)*) => {$({
        // Longer than one call to the provider takes.
        let array = &$world.alloc_slice::<$type>(1100 / size_of::<$type>()).unwrap();
        let (values, zero, one): ([$type; 3], $type, $type) = ($values, Zeroable::zeroed(), $one);
        let truth = |holds| if holds { one } else { zero };
        check(array, values, |_| Read, |a, _, _| a);
        check(array, values, |_| Write, |_, b, _| b);
        check(array, values, |_| Sum, |a, b, _| a + b);
        check(array, values, |_| Product, |a, b, _| a * b);
        check(array, values, |_| LogicalAnd, |a, b, _| truth(a != zero && b != zero));
        check(array, values, |_| LogicalOr, |a, b, _| truth(a != zero || b != zero));
        check(array, values, |_| LogicalXor, |a, b, _| truth((a != zero) != (b != zero)));
        check(array, values, SwapIfEq, |a, b, c| if a == c { b } else { a });
        check(array, values, SwapIfNe, |a, b, c| if a != c { b } else { a });
        pairs!(@$kind array, values);
    })*};
    (@complex $array:ident, $values:ident) => {};
    (@real $array:ident, $values:ident) => {
        check($array, $values, |_| Min, |a, b, _| if b < a { b } else { a });
        check($array, $values, |_| Max, |a, b, _| if b > a { b } else { a });
        check($array, $values, SwapIfLt, |a, b, c| if a < c { b } else { a });
        check($array, $values, SwapIfLe, |a, b, c| if a <= c { b } else { a });
        check($array, $values, SwapIfGt, |a, b, c| if a > c { b } else { a });
        check($array, $values, SwapIfGe, |a, b, c| if a >= c { b } else { a });
    };
    (@integer $array:ident, $values:ident) => {
        pairs!(@real $array, $values);
        check($array, $values, |_| And, |a, b, _| a & b);
        check($array, $values, |_| Or, |a, b, _| a | b);
        check($array, $values, |_| Xor, |a, b, _| a ^ b);
        check($array, $values, SwapMasked, |a, b, c| b & c | a & !c);
    };
}

fn check_every_pair(world: &World) {
    pairs!(world, integer:
        i8 = [-3, 0, 6], 1; i16 = [-3, 0, 6], 1; i32 = [-3, 0, 6], 1; i64 = [-3, 0, 6], 1;
        u8 = [3, 0, 6], 1; u16 = [3, 0, 6], 1; u32 = [3, 0, 6], 1; u64 = [3, 0, 6], 1;);
    pairs!(world, real: f32 = [-1.5, 0.0, 4.0], 1.0; f64 = [-1.5, 0.0, 4.0], 1.0;);
    let points = [(1.0, -2.0), (0.0, 0.0), (1.0, 3.0)];
    pairs!(world, complex:
        Complex<f32> = points.map(|(re, im)| Complex::new(re, im)), 1.0.into(););
    if world.supports_atomic::<Complex<f64>>(Sum) {
        pairs!(world, complex:
            Complex<f64> = points.map(|(re, im)| Complex::new(re.into(), im.into())), 1.0.into(););
    }
}

fn check_order_and_contention(world: &World) {
    let (me, n) = (world.my_pe(), world.n_pes());
    let total = world.alloc(0u64).unwrap();
    let words = world.alloc_slice::<u64>(4096).unwrap();
    let (sent, next) = (symheap::__private::fabric_counts(), words.on((me + 1) % n));
    for round in 0..20 {
        total.on(0).add(1);
        total.on(0).fetch_update(|old| Some(old + 1)).unwrap();
        // A put of either kind, atomics that do not commute, and a get: in order with no fence.
        let values = vec![round; [1, 4096][round as usize % 2]];
        symheap::scope(|scope| {
            next.slice(..values.len()).put_nb(scope, &values);
            next.at(0).add(1);
            next.at(0).apply(Product, 3);
            next.at(0).add(2);
        });
        assert_eq!(next.at(0).get(), 3 * round + 5);
        next.at(0).add(1);
        world.fence();
        next.at(0).put(round);
        assert_eq!(next.at(0).load(), round);
        next.at(1).store(round);
        next.at(1).add(1);
        world.quiet();
        world.sync();
        assert_eq!(words.local().at(1).get(), round + 1);
        world.sync();
    }
    world.barrier();
    assert_eq!(total.on(0).load(), 40 * n as u64);
    // Even within a host, the provider has carried them.
    assert!(symheap::__private::fabric_counts().messages >= sent.messages + 200);
}

fn check_provider(provider: &str) {
    on(provider).run(|world| {
        assert!(world.uses_nic_atomics());
        check_order_and_contention(world);
        exchange_everything(world, 1);
    });
    let job = on(provider).pes([2]).layouts([Layout::Fabric]);
    job.run(check_every_pair);
}

#[test]
fn atomics_are_exact_and_in_order_on_rxm() {
    check_provider("tcp;ofi_rxm");
}

#[test]
fn atomics_are_exact_and_in_order_on_sockets() {
    check_provider("sockets");
}

#[test]
fn a_pair_that_the_provider_lacks_panics_with_advice_and_the_job_goes_on() {
    on("tcp;ofi_rxm").pes([1]).run(|world| {
        let (zero, one) = (Complex::new(0.0f64, 0.0), Complex::new(1.0, 0.0));
        let value = world.alloc(zero).unwrap();
        assert_panics!(
            value.on(0).compare_exchange(zero, one),
            "tcp;ofi_rxm on lo has no atomic compare_exchange",
            "Complex<f64>",
            "unset SYMHEAP_ATOMICS"
        );
        assert_eq!(value.on(0).get(), zero);
        assert_eq!(world.alloc(4u8).unwrap().on(0).fetch_add(1), 4);
    });
}

#[test]
fn without_the_setting_every_pair_is_supported() {
    let job = Job::new().env("SYMHEAP_ATOMICS", "cpu");
    job.layouts([Layout::Mixed]).run(|world| {
        assert!(!world.uses_nic_atomics());
        assert!(world.supports_atomic(SwapMasked(1u8)) && world.supports_atomic::<f32>(Product));
    });
}
