//! Programs that must not compile. Each `//~` names the error of its line; no other line has one.

use symheap::num_complex::Complex;
use symheap::op::*;
use symheap::prelude::*;

pub fn a_handle_is_no_reference(word: SymBox<u64>, row: SymSlice<u64>) {
    let _ = *word; //~ E0614
    let _ = row[0]; //~ E0608
}

pub fn elements_are_plain_data(world: &Team) {
    let _ = world.alloc(true); //~ `bool` is not plain data
    let _ = world.broadcast(String::new(), 0); //~ `String` is not plain data
    world.send(0, &[Mine]); //~ `Mine` is not plain data
    let _ = world.alloc(&1u8); //~ E0277
    let _ = world.alloc((1u8, 2u64)); //~ E0277
}

pub fn a_view_does_not_outlive_its_handle(row: SymSlice<u64>) {
    let view = row.on(0);
    drop(row); //~ E0505
    view.at(0).put(1);
}

pub fn a_view_does_not_survive_a_resize(mut row: SymSlice<u64>) {
    let view = row.on(0);
    let _ = row.resize(0); //~ E0502
    view.at(0).put(1);
}

pub fn a_view_does_not_reach_into_a_phase(mut row: SymSlice<u64>) {
    let view = row.on(1);
    row.exclusive_phase(|_| view.at(0).put(1)); //~ E0502
}

pub fn a_shared_handle_has_no_phase(row: &SymSlice<u64>) {
    row.exclusive_phase(|_| ()); //~ E0596
}

pub fn a_slice_does_not_leave_its_phase(row: &mut SymSlice<u64>, world: &Team) {
    let _ = row.exclusive_phase(|slice| slice); //~ lifetime may not live long enough
    let _ = row.shared_phase(|view| view.on(0)); //~ lifetime may not live long enough
    let mut kept = None;
    world.phase(row.exclusive(), |slice| kept = Some(slice)); //~ E0521
    drop(kept);
}

pub fn a_slice_is_lent_once(row: &mut SymSlice<u64>, world: &Team) {
    world.phase((row.shared(), row.exclusive()), |_| ()); //~ E0499
}

pub fn a_shared_phase_only_reads(row: &mut SymSlice<u64>) {
    row.shared_phase(|view| view.on(1).at(0).put(1)); //~ E0599
    row.shared_phase(|view| view.on(1).at(0).fetch_add(1)); //~ E0599
}

pub fn a_buffer_outlives_its_scope(row: &SymSlice<u64>) {
    symheap::scope(|scope| {
        let mut buffer = [0; 4];
        row.on(0).get_nb(scope, &mut buffer); //~ E0597
    });
}

pub fn a_buffer_in_flight_is_not_touched(row: &SymSlice<u64>, into: &mut [u64], from: &mut [u64]) {
    symheap::scope(|scope| {
        row.on(0).get_nb(scope, into);
        println!("{}", into[0]); //~ E0502
        row.on(0).put_nb(scope, from);
        from[0] = 1; //~ E0506
    });
}

pub fn a_scope_cannot_be_kept_or_forgotten() {
    let _ = symheap::scope(|scope| scope); //~ lifetime may not live long enough
    symheap::scope(|scope| std::mem::forget(*scope)); //~ E0507
}

pub fn plain_access_outside_a_phase_is_unsafe(row: &mut SymSlice<u64>) {
    row.local_mut()[0] = 1; //~ E0133
}

pub fn operators_fit_their_types(float: &SymBox<f64>, complex: &SymBox<Complex<f32>>, wide: &SymBox<u128>) {
    let one = Complex::new(1.0, 0.0);
    float.on(0).apply(Xor, 1.0); //~ is not an atomic operation on `f64`
    float.on(0).apply(SwapMasked(1.0), 1.0); //~ E0277
    float.team().reduce(1.0f64, And); //~ cannot reduce values of type `f64`
    float.team().reduce([1.0f64; 2], And); //~ cannot reduce values of type `[f64; 2]`
    float.team().reduce(1u128, Sum); //~ cannot reduce values of type `u128`
    complex.on(0).apply(Min, one); //~ E0277
    complex.on(0).apply(SwapIfLt(one), one); //~ E0277
    wide.on(0).fetch_add(1); //~ E0599
}

pub fn a_pointer_has_no_arithmetic(head: &SymBox<symheap::GlobalPtr<u64>>) {
    head.on(0).fetch_add(head.on(0).load()); //~ E0599
}

pub fn a_pod_bound_is_enough<T: symheap::bytemuck::Pod>(world: &Team, value: T) -> T {
    world.alloc(world.broadcast(value, 0)).unwrap().local().get()
}

#[derive(Clone, Copy)]
pub struct Mine;

impl symheap::Access for Mine {} //~ E0277

type Plate = symheap::array::SymArray<f64, 2>;

pub fn ghosts_do_not_outlast_a_change(mut u: Plate) {
    let padded = u.with_ghosts();
    u.view_mut().fill(1.0); //~ E0499
    let _ = padded[[0, 0]];
}

pub fn an_array_has_no_view_in_its_global_phase(mut u: Plate) {
    u.global_phase(|_| u.view().sum()); //~ E0502
}

pub fn a_global_view_stays_in_its_phase(mut u: Plate) {
    let _ = u.global_phase(|all| all.at([0, 0])); //~ lifetime may not live long enough
}

pub fn a_collective_keeps_its_buffer_for_the_scope(world: &Team, mut values: Vec<f64>) {
    symheap::scope(|scope| {
        drop(world.reduce_in_place_nb(scope, &mut values, Sum));
        values.clear(); //~ E0499
    });
}

pub fn a_handler_borrows_nothing(world: &Team, lent: &'_ [u8]) {
    let _ = world.serve((), move |_, _, at: usize| lent[at]); //~ E0521
}

pub fn a_slice_is_no_key_for_an_array(map: symheap::value::Map<[u8; 4], u8>, key: &[u8]) {
    map.get(key); //~ E0277
}
