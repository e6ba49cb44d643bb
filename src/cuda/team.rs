//! A team with GPUs: its allocations, streams and collectives.

use super::collective::Plan;
use super::gpu::Order;
use super::group::Group;
use super::handle::{SymDeviceBox, SymDeviceSlice};
use super::operand::{self, Operand, Source, Target};
use super::queue::{Queue, Site};
use super::stream::Stream;
use super::view::DeviceRemoteSlice;
use crate::op::{ReduceOp, kernel};
use crate::team::{Team, check_len};
use crate::{Element, Result};
use bytemuck::Pod;
use cudarc::driver::{CudaContext, CudaStream};
use std::fmt;
use std::sync::Arc;

/// A team whose members have opened their GPUs. [`Team::device`] makes one; clones are the same one.
#[derive(Clone)]
pub struct DeviceTeam(Arc<Group>);

impl Team {
    /// Opens each member's GPU, and maps the device memory of those on one host to each other. Collective.
    ///
    /// A PE takes the GPU that `SYMHEAP_GPUS` gives it, or else the one that its thread uses already, or
    /// else one by its rank on its machine. PEs may share a GPU.
    ///
    /// # Errors
    /// If any member has no driver or no GPU. Every member gets the same error.
    #[track_caller]
    pub fn device(&self) -> Result<DeviceTeam> {
        Ok(DeviceTeam(Arc::new(Group::new(
            self,
            Site::caller("device"),
        )?)))
    }
}

impl DeviceTeam {
    /// The team itself.
    pub fn team(&self) -> &Team {
        &self.0.team
    }

    /// The primary context of this PE's GPU, from which its streams and kernels must come.
    pub fn context(&self) -> &Arc<CudaContext> {
        &self.0.gpu.context
    }

    /// Allocates `len` zeroed elements on every member's GPU. Collective.
    ///
    /// # Errors
    /// If the members ask for different sizes, or any has too little memory. Every member gets the same
    /// error.
    #[track_caller]
    pub fn alloc_slice<T: Element>(&self, len: usize) -> Result<SymDeviceSlice<T>> {
        const {
            assert!(
                align_of::<T>() <= 512,
                "device memory is aligned to 512 bytes"
            )
        };
        let object = self.0.allocate(
            len.saturating_mul(size_of::<T>()),
            Site::caller("alloc_slice"),
        )?;
        Ok(SymDeviceSlice::new(object, len))
    }

    /// Allocates a slice in which each member's copy starts as its `values`. Collective.
    ///
    /// # Errors
    /// As for [`alloc_slice`](Self::alloc_slice).
    #[track_caller]
    pub fn alloc_slice_from<T: Element>(&self, values: &[T]) -> Result<SymDeviceSlice<T>> {
        let slice = self.alloc_slice(values.len())?;
        slice.local().put(values);
        self.team().sync();
        Ok(slice)
    }

    /// Allocates one value. Collective.
    ///
    /// # Errors
    /// As for [`alloc_slice`](Self::alloc_slice).
    #[track_caller]
    pub fn alloc<T: Element>(&self, value: T) -> Result<SymDeviceBox<T>> {
        self.alloc_slice_from(&[value]).map(SymDeviceBox)
    }

    /// Copies between any two kinds of memory.
    ///
    /// # Panics
    /// If the lengths differ.
    #[track_caller]
    pub fn copy<'env, T: Pod>(
        &self,
        mut source: impl Source<'env, T>,
        mut target: impl Target<'env, T>,
    ) {
        // SAFETY: the copy ends before it returns.
        unsafe {
            operand::copy::<T>(
                self.0.gpu,
                None,
                Site::caller("copy"),
                source.operand(),
                target.operand(),
            )
        };
    }

    /// Puts the team's operations on a stream. They cannot borrow private device memory; for that there
    /// is [`scope`](Self::scope).
    ///
    /// # Panics
    /// If the stream belongs to another GPU, or is the per-thread default one.
    #[track_caller]
    pub fn stream(&self, stream: &Arc<CudaStream>) -> Stream<'static> {
        Stream::new(&self.0, stream)
    }

    /// Runs `body`, whose operations on `stream` may borrow private device memory, and then waits for the
    /// stream, even if it panics.
    ///
    /// # Panics
    /// As [`stream`](Self::stream) does.
    #[track_caller]
    pub fn scope<'env, R>(
        &self,
        stream: &Arc<CudaStream>,
        body: impl FnOnce(&Stream<'env>) -> R,
    ) -> R {
        struct Ending<'env>(Stream<'env>, Site);

        impl Drop for Ending<'_> {
            fn drop(&mut self) {
                self.0.run(self.1, Queue::wait);
            }
        }
        body(
            &Ending(
                Stream::new(&self.0, stream),
                Site::caller("the end of the scope"),
            )
            .0,
        )
    }
}

/// # Safety
/// Private device memory in `source` stays borrowed until the stream has passed this.
#[track_caller]
unsafe fn run<T: Pod>(
    group: &Group,
    stream: Option<&Arc<CudaStream>>,
    (name, plan): (&'static str, Plan),
    source: Option<Operand>,
    destination: DeviceRemoteSlice<'_, T>,
) {
    let (team, object, site) = (&group.team, destination.object, Site::caller(name));
    assert!(
        object.team() == team && destination.pe == team.my_pe(),
        "a collective of {team} needs this PE's own copy of one of its objects, but has member {}'s of {}",
        destination.pe,
        object.team()
    );
    if let Some(source) = &source {
        assert!(
            source.spacing.is_none(),
            "the source of a collective cannot be strided"
        );
        source.check(group.gpu);
        let copies = if let Plan::Allgather = plan {
            team.n_pes()
        } else {
            1
        };
        check_len(
            "destination",
            destination.len(),
            source.len.saturating_mul(copies),
        );
    }
    match plan {
        Plan::Broadcast { root } => team.check_root(root),
        Plan::AllToAll => _ = team.part_of("destination", destination.len()),
        Plan::Allgather | Plan::Reduce(_) => {}
    }
    stream.inspect(|stream| object.used_on(stream));
    let (at, len) = (
        object.start + destination.at,
        destination.len() * size_of::<T>(),
    );
    // SAFETY: the objects wait for the stream, and the rest is the caller's.
    unsafe {
        group.gpu.run(Order::of(stream), site, |queue| {
            let first = source.map(|source| source.prepare(queue, stream));
            group.collective(queue, stream.is_none(), plan, first, at, len);
        });
    }
}

macro_rules! collectives {
    ($(#[$doc:meta])* impl<$($outer:lifetime)?> $type:ty, <$($inner:lifetime)?> $env:lifetime, |$this:ident| $group:expr, $stream:expr) => {
        $(#[$doc])*
        ///
        /// A destination is this PE's copy of a slice of the team, or the same range of it on every member.
        ///
        /// # Panics
        /// If it is not, or the lengths do not match, or there is no member `root`.
        impl<$($outer)?> $type {
            /// Gives every member the root's `values`. Collective.
            #[track_caller]
            pub fn broadcast_in_place<'a, T: Pod>(&$this, values: impl Into<DeviceRemoteSlice<'a, T>>, root: usize) {
                // SAFETY: there is no source.
                unsafe { run($group, $stream, ("broadcast", Plan::Broadcast { root }), None, values.into()) };
            }

            /// Joins the members' sources in `destination`, by rank. Collective.
            #[track_caller]
            pub fn allgather_into<'a, $($inner,)? T: Pod>(
                &$this,
                mut source: impl Source<$env, T>,
                destination: impl Into<DeviceRemoteSlice<'a, T>>,
            ) {
                // SAFETY: the source is borrowed for long enough.
                unsafe { run($group, $stream, ("allgather", Plan::Allgather), Some(source.operand()), destination.into()) };
            }

            /// Gives each member the part of `source` that has its rank. Collective.
            #[track_caller]
            pub fn all_to_all<'a, $($inner,)? T: Pod>(
                &$this,
                mut source: impl Source<$env, T>,
                destination: impl Into<DeviceRemoteSlice<'a, T>>,
            ) {
                // SAFETY: the source is borrowed for long enough.
                unsafe { run($group, $stream, ("all_to_all", Plan::AllToAll), Some(source.operand()), destination.into()) };
            }

            /// Combines the members' `values` element by element. Collective.
            ///
            /// The GPU computes `Sum`, `Min` and `Max` of integers of up to 64 bits, `f32`, `f64`, `f16` and
            /// `bf16`, in the order of the ranks. Any other reduction passes through the host.
            #[track_caller]
            pub fn reduce_in_place<'a, T: Pod>(&$this, values: impl Into<DeviceRemoteSlice<'a, T>>, op: impl ReduceOp<T>) {
                // SAFETY: there is no source.
                unsafe { run($group, $stream, ("reduce", Plan::Reduce(&kernel(op))), None, values.into()) };
            }

            /// Like [`reduce_in_place`](Self::reduce_in_place), with the input in `source`. Collective.
            #[track_caller]
            pub fn reduce_into<'a, $($inner,)? T: Pod>(
                &$this,
                mut source: impl Source<$env, T>,
                destination: impl Into<DeviceRemoteSlice<'a, T>>,
                op: impl ReduceOp<T>,
            ) {
                let kernel = kernel(op);
                // SAFETY: the source is borrowed for long enough.
                unsafe { run($group, $stream, ("reduce", Plan::Reduce(&kernel)), Some(source.operand()), destination.into()) };
            }
        }
    };
}

collectives! {
    /// Blocking collectives, which compare the members' calls as the host's do.
    impl<> DeviceTeam, <'env> 'env, |self| &self.0, None
}

collectives! {
    /// Collectives on a stream. On one host they return at once, and nothing compares the members' calls.
    impl<'env> Stream<'env>, <> 'env, |self| &self.group, Some(&self.cuda)
}

impl fmt::Debug for DeviceTeam {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "DeviceTeam({}, here on GPU {})",
            self.team(),
            self.context().ordinal()
        )
    }
}
