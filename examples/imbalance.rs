//! A loop in which one PE has three times the work of the others. The job's table names that PE.
//!
//! ```text
//! SYMHEAP_STATS=1 SYMHEAP_TRACE=imbalance.json SYMHEAP_NPES=4 cargo run --release --example imbalance
//! ```

#![forbid(unsafe_code)]

use std::time::Duration;
use symheap::prelude::*;

fn main() -> symheap::Result<()> {
    let world = symheap::init()?;
    let (me, n) = (world.my_pe(), world.n_pes());
    let edges = world.alloc_slice::<f64>(1024)?;
    let mut total = 0;
    for _ in 0..20 {
        let working = symheap::span("work");
        // Sleeping stands for work, so that the result does not depend on the number of cores.
        std::thread::sleep(Duration::from_millis(if me == n / 2 { 15 } else { 5 }));
        drop(working);
        edges.on((me + 1) % n).put(&[1.0; 1024]);
        total += world.reduce(1, Sum);
    }
    if me == 0 {
        println!(
            "{total} steps of work are done; PE {} was the slow one",
            n / 2
        );
    }
    Ok(())
}
