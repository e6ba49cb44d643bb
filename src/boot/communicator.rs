//! An MPI communicator in the place of a launcher.

use std::mem::ManuallyDrop;
use std::thread::{self, ThreadId};

use mpi::datatype::PartitionMut;
use mpi::environment::{self, Threading};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives};

use super::launcher::{Launcher, Watch, let_output_drain};
use crate::error::{Result, error};
use crate::launch::environment::{announced_size, requested_pes};

pub(crate) struct OverMpi {
    /// A duplicate, so that our exchanges cannot match the program's. `MPI_Finalize` frees it.
    communicator: ManuallyDrop<SimpleCommunicator>,
    rank: usize,
    size: usize,
    /// The one thread from which we call MPI, unless MPI allows all.
    thread: Option<ThreadId>,
}

// SAFETY: Open MPI's handles are pointers, but to nothing that belongs to a thread, and
// each method checks that the calling thread may use MPI.
unsafe impl Send for OverMpi {}

impl OverMpi {
    pub(crate) fn new(communicator: &impl Communicator) -> Result<Self> {
        check_usable(communicator)?;
        let any_thread = environment::threading_support() == Threading::Multiple;
        Ok(Self {
            communicator: ManuallyDrop::new(communicator.duplicate()),
            rank: communicator.rank() as usize,
            size: communicator.size() as usize,
            thread: (!any_thread).then(|| thread::current().id()),
        })
    }

    fn may_call(&self) -> bool {
        self.thread
            .is_none_or(|thread| thread == thread::current().id())
    }
}

/// Checks that MPI is running under its own launcher, and that `communicator` is one group.
pub(crate) fn check_usable(communicator: &impl Communicator) -> Result<()> {
    if !environment::is_initialized() || environment::is_finalized() {
        return Err(error!(
            Launch,
            "MPI is not running; keep the Universe from mpi::initialize"
        ));
    }
    if communicator.test_inter() {
        return Err(error!(
            InvalidArgument,
            "an inter-communicator is two groups; merge it first"
        ));
    }
    let mpi_size = SimpleCommunicator::world().size() as usize;
    if let Some((name, size, _)) = announced_size().filter(|_| mpi_size == 1) {
        let version = environment::library_version().unwrap_or_default();
        let words: Vec<_> = version
            .split(['\n', ','])
            .next()
            .unwrap_or_default()
            .split_whitespace()
            .collect();
        return Err(error!(
            Launch,
            "the launcher started {size} processes ({name}={size}), but MPI made each rank 0 of 1; \
             use the launcher of the MPI library that this program links ({})",
            words.join(" ")
        ));
    }
    match requested_pes()? {
        Some(asked) if asked != mpi_size => Err(error!(
            Config,
            "SYMHEAP_NPES is {asked}, but MPI has {mpi_size} ranks; unset it and use MPI's launcher"
        )),
        _ => Ok(()),
    }
}

impl Launcher for OverMpi {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn allgather(&mut self, mine: &[u8], watch: &mut dyn Watch) -> Result<Vec<Vec<u8>>> {
        if environment::is_finalized() {
            return Err(error!(Launch, "MPI has been finalized before symheap"));
        }
        if !self.may_call() {
            return Err(error!(
                Launch,
                "this thread may not call MPI; finalize symheap on the thread that started it"
            ));
        }
        let mut arrival = self.communicator.immediate_barrier();
        while let Err(pending) = arrival.test() {
            // A request that is dropped unfinished panics.
            let pending = ManuallyDrop::new(pending);
            watch.check(&mut Vec::new)?;
            arrival = ManuallyDrop::into_inner(pending);
            thread::yield_now();
        }
        let mut lens = vec![0; self.size];
        self.communicator
            .all_gather_into(&(mine.len() as i32), &mut lens[..]);
        let mut total = 0;
        let starts: Vec<_> = lens
            .iter()
            .map(|len| {
                total += len;
                total - len
            })
            .collect();
        let mut all = vec![0u8; total as usize];
        let mut parts = PartitionMut::new(&mut all[..], &lens[..], &starts[..]);
        self.communicator.all_gather_varcount_into(mine, &mut parts);
        let record = |(&start, &len): (&i32, &i32)| all[start as usize..][..len as usize].to_vec();
        Ok(starts.iter().zip(&lens).map(record).collect())
    }

    /// MPI reports to the real launcher.
    fn finish(&mut self) {}

    fn abort(&mut self, status: i32) {
        if self.may_call() && !environment::is_finalized() {
            let_output_drain();
            SimpleCommunicator::world().abort(status);
        }
    }
}
