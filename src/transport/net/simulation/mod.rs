//! Random programs on the simulated fabric, checked against the ordering table of `docs/safety.md`.
//!
//! A seed fixes everything: the job's size, what the endpoint can do, every limit, the programs and
//! the order of events. `SYMHEAP_SEEDS=FIRST..END` runs other seeds than the usual ones.

mod job;
mod messages;
mod model;
mod run;
mod thread;

use std::ops::Range;

/// Runs each seed, and names the first that fails.
fn check(usual: Range<u64>, run: fn(u64)) {
    for seed in crate::config::seeds::seeds(usual) {
        let passed = std::panic::catch_unwind(|| run(seed)).is_ok();
        assert!(
            passed,
            "seed {seed} fails; SYMHEAP_SEEDS={seed}..{} runs it alone",
            seed + 1
        );
    }
}

#[test]
fn random_programs_keep_the_ordering_table_in_bounded_memory_and_end() {
    check(0..2200, run::healthy);
}

#[test]
fn a_lost_pe_is_named_whatever_is_in_flight() {
    check(0..400, run::with_loss);
}

#[test]
fn gets_and_a_few_puts_need_no_cpu_at_their_target_where_rma_is_in_hardware() {
    check(0..400, run::with_stopped_targets);
}
