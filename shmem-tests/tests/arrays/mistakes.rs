//! Bad input to arrays.

use shmem_tests::{assert_line, assert_mentions, assert_panics};
use symheap::array::{Edge, Grid};
use symheap::ndarray::Array2;
use symheap::testing::Job;

#[test]
fn a_bad_grid_gives_every_member_the_same_error() {
    Job::new().run(|world| {
        let square = || Grid::new([4, 4]);
        let on_last = |grid| if world.my_pe() == 2 { grid } else { square() };
        for (grid, texts) in [
            (on_last(Grid::new([4, 5])), ["shape [4, 5]", "shape [4, 4]"]),
            (on_last(square().ghosts([0, 2])), ["of [0, 2]", "of [0, 0]"]),
            (on_last(square().pes([1, 3])), ["PEs [1, 3]", "PEs [0, 0]"]),
            (on_last(square().periodic([true; 2])), ["Periodic", "Open"]),
            (square().pes([2, 2]), ["[2, 2]", "size, 3"]),
            (square().parts(1, &[1, 1, 1]), ["[1, 1, 1]", "length is 4"]),
            (square().parts(1, &[2, 2]).pes([1, 3]), ["[2, 2]", "3 PEs"]),
            (
                square().ends(1, Edge::Periodic, Edge::Open),
                ["axis 1", "both ends"],
            ),
            (square().edges([Edge::constant(1); 2]), ["i32", "f64"]),
            (
                square().ghosts(usize::MAX / 2),
                ["ghosts", "too many cells"],
            ),
            (
                Grid::new([1 << 25, 1 << 25]),
                ["heap", "SHMEM_SYMMETRIC_SIZE"],
            ),
        ] {
            let error = world.alloc_array::<f64, 2>(&grid).unwrap_err().to_string();
            assert_mentions(&error, &texts);
            assert_eq!(world.allgather(error.len()), [error.len(); 3]);
        }
    });
}

#[test]
fn a_patch_out_of_range_panics_at_the_callers_line() {
    Job::new().run(|world| {
        let mut array = world.alloc_array::<u8, 2>(&Grid::new([4, 5])).unwrap();
        let other = world.alloc_array::<u8, 2>(&Grid::new([4, 5])).unwrap();
        assert_panics!(array.owner([4, 0]), "[4, 0]", "[4, 5]");
        assert_panics!(array.copy_from_permuted(&other, [1, 1]), "[1, 1]");
        array.global_phase(|all| {
            assert_panics!(all.get([0..2, 3..6]), "[0..2, 3..6]", "[4, 5]");
            assert_panics!(
                all.put([0..2, 0..3], Array2::zeros([3, 2]).view()),
                "[3, 2]",
                "[2, 3]"
            );
        });
    });
}

#[test]
fn calls_that_do_not_match_end_the_job_with_both_named() {
    let cases = [
        ["shape [4, 4]", "shape [4, 5]"],
        [
            "PE 0 called with_ghosts",
            "PE 1 called the start of a global phase",
        ],
    ];
    for (case, texts) in cases.into_iter().enumerate() {
        for outcome in Job::new().pes([2]).run_failing(|world| {
            let array = |shape| {
                world
                    .alloc_array::<u8, 2>(&Grid::new(shape).ghosts(1))
                    .unwrap()
            };
            let (mut a, b) = (array([4, 4]), array([4, 5]));
            match (case, world.my_pe()) {
                (0, _) => a.copy_from(&b),
                (_, 0) => drop(a.with_ghosts()),
                _ => a.global_phase(|_| ()),
            }
        }) {
            assert_line(&outcome, &[&texts[..], &["mistakes.rs:"]].concat());
        }
    }
}
