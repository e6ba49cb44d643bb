//! What goes beyond fixed-size elements. A job over libfabric is slow to start, so the checks that
//! succeed share their jobs.

mod codec;
mod examples;
mod maps;
mod nonblocking;
mod services;
mod slabs;
mod small_things;

use symheap::Team;
use symheap::testing::{Job, Layout};

/// A job for a mistake. Its PEs share a host in one run, and use libfabric in the other.
fn on_two_pes() -> Job {
    Job::new().pes([2])
}

#[test]
fn every_check_holds_on_every_layout() {
    Job::new().pes([1, 3]).run(|world| {
        small_things::check(world);
        slabs::check(world);
        check_values(world);
    });
}

#[test]
fn the_checks_of_values_hold_on_teams_side_by_side_with_no_progress_thread_asked_for() {
    let job = Job::new().pes([5]).layouts([Layout::Mixed]);
    job.env("SYMHEAP_PROGRESS", "manual").run(|world| {
        let me = world.my_pe();
        check_values(&world.split(me % 2, world.n_pes() - me).unwrap());
    });
}

fn check_values(team: &Team) {
    nonblocking::check(team);
    codec::check(team);
    services::check(team);
    maps::check(team);
}
