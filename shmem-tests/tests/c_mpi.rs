//! One C program uses MPI and OpenSHMEM, and starts and ends them in any order.

mod c_support;

use std::process::Command;

use c_support::*;

/// `mpi` is the suffix of Debian's commands, and `options` keep the job on loopback.
fn works_in_every_order(mpi: &str, options: &[&str]) {
    let program = build_with(
        tool("oshcc").env("SYMHEAP_CC", format!("mpicc.{mpi}")),
        "with_mpi",
        &[],
    );
    let orders = [
        ["mpi", "shmem"],
        ["shmem", "mpi"],
        ["mpi", "mpi"],
        ["shmem", "shmem"],
    ];
    for (order, pes_per_host) in orders
        .iter()
        .flat_map(|order| ["3", "2", "1"].map(|k| (order, k)))
        .chain([(&["again", "mpi"], "2")])
    {
        let mut command = Command::new("timeout");
        command
            .args(["120", &format!("mpiexec.{mpi}")])
            .args(options)
            .args(["-n", "3"]);
        command
            .arg(&program)
            .args(order)
            .env("SYMHEAP_PES_PER_HOST", pes_per_host);
        command
            .env("UCX_TLS", "self,sm")
            .env("UCX_NET_DEVICES", "lo")
            .env("FI_TCP_IFACE", "lo");
        assert!(
            run(&mut command).lines().any(|line| line == "passed"),
            "{command:?}"
        );
    }
}

#[test]
fn mpich_and_openshmem_start_and_end_in_any_order() {
    works_in_every_order(
        "mpich",
        &["-launcher", "fork", "-hosts", "127.0.0.1", "-iface", "lo"],
    );
}

#[test]
fn open_mpi_and_openshmem_start_and_end_in_any_order() {
    let options = "--allow-run-as-root --oversubscribe --mca pml ob1 --mca btl self,vader \
                   --mca osc pt2pt --mca oob_tcp_if_include lo";
    works_in_every_order("openmpi", &options.split_whitespace().collect::<Vec<_>>());
}
