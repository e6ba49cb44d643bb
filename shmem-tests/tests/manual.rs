//! The Rust blocks of the manual, which `build.rs` has collected.

use symheap::testing::{Job, Layout};

#[allow(unused, clippy::all, reason = "examples name what they do not use")]
mod blocks {
    include!(concat!(env!("OUT_DIR"), "/manual.rs"));
}

#[test]
fn every_block_runs() {
    assert!(blocks::RUNS.len() > 20);
    Job::new().layouts([Layout::Mixed]).run(|world| {
        std::env::set_current_dir(env!("CARGO_TARGET_TMPDIR")).unwrap();
        for (page, run) in blocks::RUNS {
            println!("a block of {page}");
            run();
            world.barrier();
        }
    });
}
