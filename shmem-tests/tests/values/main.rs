//! What goes beyond fixed-size elements. A job over libfabric is slow to start, so the checks that
//! succeed share their jobs.

mod slabs;
mod small_things;

use symheap::testing::{Job, Layout};

/// A job that starts quickly, for a mistake that no transport has a part in.
fn on_one_host() -> Job {
    Job::new().pes([2]).layouts([Layout::OneHost])
}

#[test]
fn every_check_holds_on_every_layout() {
    Job::new().pes([1, 3]).run(|world| {
        small_things::check(world);
        slabs::check(world);
    });
}
