//! MPI and symheap in one program: ranks draw work from a shared counter, and MPI adds the results.
//!
//! ```sh
//! cargo build --release --features mpi --example with_mpi
//! mpirun -n 4 target/release/examples/with_mpi
//! ```

use mpi::collective::SystemOperation;
use mpi::topology::Color;
use mpi::traits::{Communicator, CommunicatorCollectives};
use symheap::prelude::*;

const TASKS: u64 = 1000;

fn main() -> symheap::Result<()> {
    let universe = mpi::initialize().expect("MPI is started once");
    let everyone = universe.world();
    let world = symheap::mpi::init(&everyone)?;

    // Each half of the ranks works through all tasks, with a counter of its own.
    let color = Color::with_value(everyone.rank() % 2);
    let half = everyone
        .split_by_color(color)
        .expect("every rank has a color");
    let team = symheap::mpi::team(&world, &half)?;
    let next: SymBox<u64> = team.alloc(0)?;
    let tasks = std::iter::repeat_with(|| next.on(0).fetch_add(1)).take_while(|&task| task < TASKS);
    let mine: u64 = tasks.map(|task| task * task).sum();

    let mut total = 0u64;
    half.all_reduce_into(&mine, &mut total, SystemOperation::sum());
    assert_eq!(total, (0..TASKS).map(|task| task * task).sum());
    world.barrier();
    if world.my_pe() == 0 {
        println!("verified on {} ranks", world.n_pes());
    }
    Ok(())
}
