//! A process for the tests of the `mpi` feature. The argument says how the libraries are started.

use mpi::topology::{Color, SimpleCommunicator};
use mpi::traits::{Communicator, CommunicatorCollectives};
use symheap::prelude::*;
use symheap::{ErrorKind, Result};

fn main() -> Result<()> {
    let scenario = std::env::args().nth(1).expect("a scenario");
    let early = scenario
        .starts_with("symheap-first")
        .then(symheap::init)
        .transpose()?;
    let universe = mpi::initialize().unwrap();
    let everyone = universe.world();
    let (rank, size) = (everyone.rank(), everyone.size());
    let reversed = |color| {
        everyone
            .split_by_color_with_key(Color::with_value(color), -rank)
            .unwrap()
    };
    let world = match early {
        Some(world) => world,
        None if scenario.starts_with("mpi-first") => symheap::init()?,
        None if scenario == "two-jobs" => {
            let half = reversed(rank % 2);
            let world = symheap::mpi::init(&half)?;
            assert_eq!(world.my_pe(), half.rank() as usize);
            let refusal = symheap::mpi::team(&world, &everyone).err().unwrap();
            assert_eq!(refusal.kind(), ErrorKind::InvalidArgument);
            let refusal = symheap::mpi::init(&everyone).err().unwrap();
            assert_eq!(refusal.kind(), ErrorKind::InvalidArgument);
            symheap::mpi::init(&half)?;
            check_team(&world, &reversed(rank % 2))?;
            println!("done: {rank} of {size}");
            return Ok(());
        }
        None => symheap::mpi::init(&reversed(0))?,
    };
    assert!(scenario != "panic" || rank != 1, "out of luck");
    check_team(&world, &everyone)?;
    check_team(&world, &reversed(rank % 2))?;
    if scenario.ends_with("finalize") {
        world.finalize();
        everyone.barrier();
    }
    println!("done: {rank} of {size}");
    Ok(())
}

/// Checks that the team numbers processes as the communicator does, by reading through both.
fn check_team(world: &World, communicator: &SimpleCommunicator) -> Result<()> {
    let team = symheap::mpi::team(world, communicator)?;
    let mut by_mpi = vec![0; communicator.size() as usize];
    communicator.all_gather_into(&std::process::id(), &mut by_mpi[..]);
    let id: SymBox<u32> = team.alloc(0)?;
    id.on(team.my_pe()).put(std::process::id());
    team.barrier();
    assert_eq!(
        (0..team.n_pes())
            .map(|pe| id.on(pe).get())
            .collect::<Vec<_>>(),
        by_mpi
    );
    Ok(())
}
