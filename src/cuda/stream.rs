//! A CUDA stream of the program's, as the place of a team's operations.

use super::gpu::Order;
use super::group::{Bases, Group};
use super::operand::{self, Source, Target};
use super::queue::{Queue, Site};
use crate::transport::{self, Contexts};
use bytemuck::Pod;
use cudarc::driver::CudaStream;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

/// A `cudarc` stream on which operations are ordered with each other and with its kernels.
/// [`DeviceTeam::stream`](super::DeviceTeam::stream) and [`scope`](super::DeviceTeam::scope) make one.
///
/// A call returns at once if the GPU can do it alone: between device memory that this PE maps. One that
/// involves host memory or another host waits for the stream, and is complete when it returns.
pub struct Stream<'env> {
    pub(super) group: Arc<Group>,
    pub(super) cuda: Arc<CudaStream>,
    /// Invariant, so that a buffer cannot be lent for less than the whole scope.
    env: PhantomData<fn(&'env ()) -> &'env ()>,
}

impl<'env> Stream<'env> {
    #[track_caller]
    pub(super) fn new(group: &Arc<Group>, cuda: &Arc<CudaStream>) -> Self {
        group.gpu.check_context(cuda, "stream");
        assert!(
            cuda.cu_stream().addr() != 2,
            "the per-thread default stream is another one on each thread; make a stream of your own"
        );
        group.control().used_on(cuda);
        Self {
            group: group.clone(),
            cuda: cuda.clone(),
            env: PhantomData,
        }
    }

    /// Copies between any two kinds of memory.
    ///
    /// # Panics
    /// If the lengths differ.
    #[track_caller]
    pub fn copy<T: Pod>(&self, mut source: impl Source<'env, T>, mut target: impl Target<'env, T>) {
        let (site, stream) = (Site::caller("a copy on a stream"), Some(&self.cuda));
        // SAFETY: `'env` lasts until the stream has been waited for.
        unsafe {
            operand::copy::<T>(
                self.group.gpu,
                stream,
                site,
                source.operand(),
                target.operand(),
            )
        };
    }

    /// Holds later work back until this PE's earlier puts have arrived. A stream completes its own in
    /// order, so this waits only for puts to host memory on other hosts.
    pub fn quiet(&self) {
        transport::quiet(Contexts::ALL);
    }

    /// Holds later work back until every member's stream has come this far, and its puts have arrived.
    /// Collective. Only a team that spans hosts waits on the host, or compares the members' calls.
    #[track_caller]
    pub fn barrier(&self) {
        // SAFETY: the group's memory waits for this stream.
        self.run(Site::caller("a barrier on a stream"), |queue| unsafe {
            self.group.barrier(queue)
        });
    }

    /// Waits until the stream has done all that it has, and serves other PEs meanwhile.
    #[track_caller]
    pub fn synchronize(&self) {
        self.run(Site::caller("synchronize"), Queue::wait);
    }

    /// The team's table of bases, for kernels on this stream.
    pub fn bases(&self) -> Bases {
        self.group.bases()
    }

    /// The stream itself.
    pub fn cuda_stream(&self) -> &Arc<CudaStream> {
        &self.cuda
    }

    pub(super) fn run(&self, site: Site, body: impl FnOnce(Queue)) {
        // SAFETY: this holds the stream.
        unsafe { self.group.gpu.run(Order::of(Some(&self.cuda)), site, body) };
    }
}

impl fmt::Debug for Stream<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Stream({:p} in {})",
            self.cuda.cu_stream(),
            self.group.team
        )
    }
}
