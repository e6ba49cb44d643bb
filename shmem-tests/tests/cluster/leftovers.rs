//! What a job leaves on a host that was empty before it.

use crate::harness::has_namespaces;
use symheap::testing::Job;

#[test]
fn however_a_job_ends_it_leaves_no_process_file_or_segment() {
    if !has_namespaces() {
        return;
    }
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cluster/leftovers.sh");
    for (fate, status) in [
        ("live", 0),
        ("panic", 101),
        ("kill", 137),
        ("kill-launcher", 137),
    ] {
        for outcome in Job::new().run_program(script, [env!("CARGO_BIN_EXE_life"), fate]) {
            let (_, left) = outcome
                .output
                .rsplit_once(&format!("status {status}, and left:\n"))
                .unwrap_or_else(|| panic!("{outcome}"));
            assert_eq!(left, "", "{fate}: {outcome}");
        }
    }
}
