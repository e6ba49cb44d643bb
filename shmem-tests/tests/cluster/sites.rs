//! With no setting, a job finds the one interface that reaches its other hosts.

use crate::harness::Cluster;
use shmem_tests::assert_line;
use shmem_tests::workload::exchange_everything;

fn assert_that_a_job_runs(kind: &'static str) {
    Cluster::at_site(kind).run(|world| exchange_everything(world, 1));
}

#[test]
fn container_bridges_and_links_that_are_down_are_passed_over() {
    assert_that_a_job_runs("ipv4");
}

#[test]
fn containers_on_their_hosts_network_do_not_make_its_address_look_repeated() {
    assert_that_a_job_runs("containers");
}

#[test]
fn hosts_that_share_only_ipv6_use_their_global_addresses() {
    assert_that_a_job_runs("ipv6");
}

#[test]
fn link_local_addresses_serve_although_hosts_number_their_interfaces_differently() {
    assert_that_a_job_runs("link_local");
}

#[test]
fn all_hosts_use_ipv6_if_one_lacks_ipv4() {
    assert_that_a_job_runs("partly_dual");
}

#[test]
fn hosts_on_different_subnets_use_the_interface_that_has_a_route() {
    assert_that_a_job_runs("routed_ipv4");
}

#[test]
fn hosts_on_different_subnets_use_ipv6_if_only_that_has_a_route() {
    assert_that_a_job_runs("routed_ipv6");
}

#[test]
fn a_named_interface_is_used_at_its_address_that_reaches_the_others() {
    let cluster = Cluster::at_site("partly_dual").env("SYMHEAP_DOMAIN", "eth0");
    cluster.run(|world| exchange_everything(world, 1));
}

#[test]
fn hosts_that_all_have_the_same_address_are_refused_at_once() {
    let Some(outcome) = Cluster::at_site("bridge_only").outcome(|_| {}) else {
        return;
    };
    assert!(!outcome.status.success(), "{outcome}");
    assert_line(
        &outcome,
        &[
            "no libfabric provider matches",
            "no other host has",
            "docker0",
        ],
    );
}
