//! The `mpi` feature, under the launcher of the MPI library that this was built against.

use shmem_tests::launchers::{HYDRA, OPEN_MPI, under};
use symheap::testing::Layout::{Fabric, Mixed, OneHost};

const PROGRAM: &str = env!("CARGO_BIN_EXE_beside_mpi");

/// The linked library's launcher, and the other one.
fn launchers() -> [&'static [&'static str]; 2] {
    let is_open_mpi = mpi::environment::library_version()
        .unwrap()
        .starts_with("Open MPI");
    if is_open_mpi {
        [OPEN_MPI, HYDRA]
    } else {
        [HYDRA, OPEN_MPI]
    }
}

fn succeeds(scenario: &str, pes: usize) {
    for outcome in under(
        launchers()[0],
        pes,
        [OneHost, Fabric, Mixed],
        &[PROGRAM, scenario],
    ) {
        assert!(outcome.status.success(), "{scenario}: {outcome}");
        assert_eq!(
            outcome.output.matches(&format!(" of {pes}")).count(),
            pes,
            "{outcome}"
        );
    }
}

#[test]
fn a_job_starts_from_a_communicator_and_ends_before_or_with_mpi() {
    succeeds("communicator", 3);
    succeeds("communicator-finalize", 3);
}

#[test]
fn two_communicators_start_two_jobs() {
    succeeds("two-jobs", 5);
}

#[test]
fn the_libraries_start_and_end_separately_in_either_order() {
    for scenario in [
        "symheap-first",
        "symheap-first-finalize",
        "mpi-first",
        "mpi-first-finalize",
    ] {
        succeeds(scenario, 3);
    }
}

#[test]
fn a_panic_ends_the_job_instead_of_waiting_in_mpi_finalize() {
    for outcome in under(
        launchers()[0],
        3,
        [OneHost, Fabric, Mixed],
        &[PROGRAM, "panic"],
    ) {
        assert_eq!(outcome.status.code(), Some(101), "{outcome}");
        assert!(outcome.output.contains("out of luck"), "{outcome}");
    }
}

#[test]
fn the_other_librarys_launcher_is_refused() {
    for scenario in ["communicator", "symheap-first"] {
        let outcome = under(launchers()[1], 3, [OneHost], &[PROGRAM, scenario]).remove(0);
        assert!(!outcome.status.success(), "{outcome}");
        assert!(
            outcome.output.contains("MPI made each rank 0 of 1"),
            "{outcome}"
        );
    }
}

#[test]
fn the_example_verifies_its_result() {
    // `scripts/test-mpi.sh` builds it.
    let example = std::path::Path::new(PROGRAM).with_file_name("examples/with_mpi");
    for outcome in under(
        launchers()[0],
        5,
        [OneHost, Fabric, Mixed],
        &[example.to_str().unwrap()],
    ) {
        assert!(outcome.status.success(), "{outcome}");
        assert!(outcome.output.contains("verified on 5 ranks"), "{outcome}");
    }
}
