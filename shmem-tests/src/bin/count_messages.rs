//! Counts what one operation costs between two PEs on different hosts, and prints a table.
//!
//! *Posts* are the sends, writes and reads that each PE hands to libfabric. *Packets* are those that
//! the Soft-RoCE devices of this machine send, acknowledgements included, if it has any. Each
//! operation is followed by a pause, so that none shares a message with the next.

use std::fs;
use std::thread::sleep;
use std::time::Duration;
use symheap::__private::fabric_counts;
use symheap::prelude::*;

const REPEATS: usize = 50;
const PAUSE: Duration = Duration::from_millis(10);

/// The sum of `sent_pkts` in `rdma statistic`, which the kernel is asked for anew after 10 ms.
fn packets() -> Option<usize> {
    let read = |device: std::io::Result<fs::DirEntry>| {
        let path = device.ok()?.path().join("ports/1/hw_counters/sent_pkts");
        fs::read_to_string(path).ok()?.trim().parse::<usize>().ok()
    };
    fs::read_dir("/sys/class/infiniband").ok()?.map(read).sum()
}

/// Has both PEs repeat `step`. The first returns its posts, the other's posts, and the packets.
fn count(world: &World, repeats: usize, step: &dyn Fn()) -> [usize; 3] {
    let read = || [fabric_counts().messages, packets().unwrap_or(0)];
    world.barrier();
    let before = read();
    world.barrier();
    for _ in 0..repeats {
        step();
        sleep(PAUSE);
    }
    world.barrier();
    sleep(5 * PAUSE);
    let after = read();
    // The other PE must not send more until this one has read the devices' counters.
    sleep(5 * PAUSE);
    let posts = after[0] - before[0];
    [posts, world.broadcast(posts, 1), after[1] - before[1]]
}

fn main() -> Result<(), symheap::Error> {
    let world = &symheap::init()?;
    assert!(
        world.n_pes() == 2 && !world.shares_host(1 - world.my_pe()),
        "run it with SYMHEAP_NPES=2 and SYMHEAP_PES_PER_HOST=1"
    );
    let (data, flag) = (world.alloc_slice::<u64>(8)?, world.alloc(0u64)?);
    let (theirs, is_first) = (data.on(1), world.my_pe() == 0);
    let put_signal = || theirs.put_signal(&[1; 8], flag.on(1), Signal::Set(1));
    let operations: [(&str, &dyn Fn()); 7] = [
        ("get", &|| _ = theirs.at(0).get()),
        ("put, quiet", &|| {
            theirs.at(0).put(1);
            world.quiet();
        }),
        ("put with signal", &put_signal),
        ("put with signal, quiet", &|| {
            put_signal();
            world.quiet();
        }),
        ("put, fence, put, quiet", &|| {
            theirs.put(&[1; 8]);
            world.fence();
            flag.on(1).put(1);
            world.quiet();
        }),
        ("fetch-add", &|| _ = flag.on(1).fetch_add(1)),
        ("barrier", &|| world.barrier()),
    ];
    // The first round makes the connections, and the second finds what counting itself costs.
    let [_, overhead] = [(); 2].map(|()| count(world, 0, &|| ()));
    if is_first {
        println!("| operation | initiator's posts | target's posts | packets |");
        println!("| --- | --- | --- | --- |");
    }
    for (name, operation) in operations {
        let takes_part = is_first || name == "barrier";
        let counts = count(world, REPEATS, &|| takes_part.then(operation).unwrap_or(()));
        let [own, other, packets] = [0, 1, 2]
            .map(|column| counts[column].saturating_sub(overhead[column]) as f64 / REPEATS as f64);
        if is_first {
            println!("| {name} | {own:.1} | {other:.1} | {packets:.1} |");
        }
    }
    Ok(())
}
