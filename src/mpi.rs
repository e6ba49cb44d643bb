//! Use beside MPI: start from an rsmpi communicator, and turn communicators into teams.
//!
//! ```no_run
//! use mpi::topology::Color;
//! use mpi::traits::*;
//!
//! let universe = mpi::initialize().unwrap();
//! let everyone = universe.world();
//! let world = symheap::mpi::init(&everyone)?;
//!
//! let half = everyone.split_by_color(Color::with_value(everyone.rank() % 2)).unwrap();
//! let team = symheap::mpi::team(&world, &half)?;
//! assert_eq!(team.my_pe(), half.rank() as usize);
//! # Ok::<(), symheap::Error>(())
//! ```

use std::collections::HashMap;
use std::sync::OnceLock;

/// The version of rsmpi that this module takes.
pub use ::mpi as rsmpi;
use mpi::attribute::CommAttribute;
use mpi::topology::{AnyCommunicator, Communicator, Group, Rank, SimpleCommunicator};

use crate::boot::communicator::{OverMpi, check_usable};
use crate::error::{Result, error};
use crate::runtime::{self, Options};
use crate::{Team, World, job};

/// The PE of each rank of `MPI_COMM_WORLD` that is one, if [`init`] started the job.
static PE_OF_RANK: OnceLock<HashMap<Rank, usize>> = OnceLock::new();

/// Starts symheap on the processes of `communicator`, whose rank `i` becomes PE `i`.
///
/// All of them call this, in place of [`crate::init`]. Finalizing MPI finalizes symheap first,
/// unless that has been done. Do either on this thread.
///
/// # Errors
/// As [`crate::init`]; if MPI is not running, or was started by another MPI's launcher; and if
/// symheap is running already with other ranks.
pub fn init(communicator: &impl Communicator) -> Result<World> {
    let launcher = OverMpi::new(communicator)?;
    let ranks = world_ranks(communicator)?;
    let world = runtime::init_with(Options {
        launcher: Some(Box::new(launcher)),
        ..Options::default()
    })?;
    let given = (communicator.rank() as usize, communicator.size() as usize);
    let pes = ranks.into_iter().zip(0..).collect();
    let running = (world.my_pe(), world.n_pes());
    if given != running || PE_OF_RANK.get().is_some_and(|known| *known != pes) {
        return Err(error!(
            InvalidArgument,
            "symheap is running already, as PE {} of {}, and cannot start again on another \
             communicator; use symheap::mpi::team",
            running.0,
            running.1
        ));
    }
    // Setting the attribute a second time would delete the first, and so finalise.
    if PE_OF_RANK.set(pes).is_ok() {
        SimpleCommunicator::self_comm().set_attr(FinalizeFirst(world.clone()));
    }
    Ok(world)
}

/// Makes a team of the processes of `communicator`, numbered as it numbers them.
///
/// All of them call this, and no others need to. `world` may come from [`crate::init`] too.
///
/// # Errors
/// If one of them is not a PE of this job, and as [`Team::subteam`].
#[track_caller]
pub fn team(world: &World, communicator: &impl Communicator) -> Result<Team> {
    check_usable(communicator)?;
    let everyone = SimpleCommunicator::world();
    let (rank, size) = (everyone.rank() as usize, everyone.size() as usize);
    let (me, n) = (world.my_pe(), world.n_pes());
    let pe_of = |other: Rank| match PE_OF_RANK.get() {
        Some(pes) => pes.get(&other).copied().ok_or_else(|| {
            error!(
                InvalidArgument,
                "rank {other} of MPI_COMM_WORLD is in the communicator, but is not a PE of this \
                 job; pass a part of the communicator that started symheap"
            )
        }),
        None if (rank, size) == (me, n) => Ok(other as usize),
        None => Err(error!(
            Launch,
            "PE {me} of {n} is MPI's rank {rank} of {size}; start with symheap::mpi::init"
        )),
    };
    let pes: Vec<_> = world_ranks(communicator)?
        .into_iter()
        .map(pe_of)
        .collect::<Result<_>>()?;
    world.subteam(&pes)
}

/// The rank in `MPI_COMM_WORLD` of each process of `communicator`.
fn world_ranks(communicator: &impl Communicator) -> Result<Vec<Rank>> {
    let (members, everyone) = (communicator.group(), SimpleCommunicator::world().group());
    let ranks = (0..members.size()).map(|member| members.translate_rank(member, &everyone));
    ranks.collect::<Option<_>>().ok_or_else(|| {
        error!(
            InvalidArgument,
            "the communicator reaches beyond MPI_COMM_WORLD; pass a part of that"
        )
    })
}

/// An attribute of `MPI_COMM_SELF`, which `MPI_Finalize` deletes while MPI still works.
#[derive(Clone)]
struct FinalizeFirst(World);

impl CommAttribute for FinalizeFirst {}

impl Drop for FinalizeFirst {
    fn drop(&mut self) {
        // Otherwise the panic would wait here for PEs that wait for this one.
        if std::thread::panicking() {
            job::abort(101);
        }
        self.0.clone().finalize();
    }
}
