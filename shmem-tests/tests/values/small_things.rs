//! `agree`, `any` and `all`, reductions of arrays, and phases over many objects.

use symheap::ErrorKind;
use symheap::op::Located;
use symheap::prelude::*;

pub fn check(team: &Team) {
    all_get_the_error_of_the_first_member_that_failed(team);
    any_and_all_see_every_member(team);
    arrays_are_reduced_element_by_element(team);
    a_phase_covers_any_number_of_objects(team);
}

fn all_get_the_error_of_the_first_member_that_failed(team: &Team) {
    let (me, n) = (team.my_pe(), team.n_pes());
    assert_eq!(team.agree(Ok::<_, String>(me)), Ok(me));
    for (first, repeats) in (0..n).zip([1, 0, 5000].into_iter().cycle()) {
        let message = |pe| format!("é{pe}").repeat(repeats);
        let result = if me < first { Ok(()) } else { Err(message(me)) };
        let error = team.agree(result).unwrap_err();
        let others = match n - first {
            1 => String::new(),
            count => format!(" ({count} of {n} members failed)"),
        };
        let expected = format!("PE {}: {}{others}", team.world_pe(first), message(first));
        assert_eq!(error.to_string(), expected);
        assert_eq!(error.kind(), ErrorKind::Failed);
    }
}

fn any_and_all_see_every_member(team: &Team) {
    assert!(team.all(true) && !team.any(false));
    for pe in 0..team.n_pes() {
        assert!(team.any(team.my_pe() == pe));
        assert!(!team.all(team.my_pe() != pe));
    }
}

fn arrays_are_reduced_element_by_element(team: &Team) {
    let (me, n) = (team.my_pe(), team.n_pes());
    let (x, last) = (me as f64, (n - 1) as f64);
    assert_eq!(team.reduce([1.0, 0.5], Sum), [n as f64, n as f64 / 2.0]);
    assert_eq!(team.reduce([[x, -x]; 2], Max), [[last, 0.0]; 2]);
    assert_eq!(team.scan([1u8, 2], Sum), [me as u8 + 1, 2 * me as u8 + 2]);
    let places = team.reduce([Located::new(x, me), Located::new(-x, me)], Min);
    assert_eq!(places.map(Located::location), [0, n - 1]);
    let mut long = vec![[1u32 << me, 0, 7]; 5000];
    team.reduce_in_place(&mut long, Or);
    assert!(long.iter().all(|each| *each == [(1 << n) - 1, 0, 7]));
}

fn a_phase_covers_any_number_of_objects(team: &Team) {
    let mut input = team.alloc_slice_from(&[team.my_pe()]).unwrap();
    for count in [0, 1, 23, 24, 60] {
        let mut fields: Vec<SymSlice<usize>> =
            (0..count).map(|_| team.alloc_slice(1).unwrap()).collect();
        let loans: Vec<_> = fields.iter_mut().map(SymSlice::exclusive).collect();
        team.phase((input.shared(), loans), |(input, fields)| {
            for (index, field) in fields.into_iter().enumerate() {
                field[0] = index + input[0];
            }
        });
        let found = fields.iter().map(|field| field.on(0).at(0).get());
        assert!(found.eq(0..count));
    }
    let none = Vec::<symheap::Shared<u8>>::new();
    assert_eq!(team.phase(none, |views| views.len()), 0);
}

#[test]
fn members_that_differ_in_a_late_object_of_a_phase_end_the_job() {
    let outcomes = crate::on_two_pes().run_failing(|world| {
        let mut fields: Vec<SymSlice<u8>> =
            (0..51).map(|_| world.alloc_slice(1).unwrap()).collect();
        let _left_out = fields.remove(49 + world.my_pe());
        let loans: Vec<_> = fields.iter_mut().map(SymSlice::exclusive).collect();
        world.phase(loans, |_| ());
    });
    shmem_tests::assert_all_mention(&outcomes, &["disagree about the objects"]);
}
