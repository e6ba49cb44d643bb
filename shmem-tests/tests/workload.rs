//! Every kind of traffic in one short job, which `scripts/providers.sh` repeats in each mode.

use shmem_tests::workload::exchange_everything;
use symheap::testing::Job;

#[test]
fn every_kind_of_traffic_gives_exact_results() {
    Job::new().run(|world| exchange_everything(world, 1));
}
