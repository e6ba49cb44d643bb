//! What goes beyond fixed-size elements. A job over libfabric is slow to start, so the checks that
//! succeed share their jobs.

mod small_things;

use symheap::testing::Job;

#[test]
fn every_check_holds_on_every_layout() {
    Job::new().pes([1, 3]).run(|world| {
        small_things::check(&world);
    });
}
