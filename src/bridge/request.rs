//! Non-blocking collectives. Each takes the name of the C routine that it serves.
//!
//! The buffers of each stay valid and untouched until its request has ended.

use super::Team;
use super::collective::buffers;
use crate::op::{Kernel, ReduceOp, kernel};
use crate::team::Origin::Routine;
use crate::team::{Call, CallKind, Ticket};
use bytemuck::Pod;
use std::borrow::Cow;

/// A source, unless it is in place.
type Source = Option<Cow<'static, [u8]>>;

/// A collective that has been started.
pub struct Request(Ticket);

impl Request {
    /// Makes progress, and says whether it has ended.
    pub fn test(&self) -> bool {
        self.0.test()
    }

    /// Returns when it has ended.
    pub fn wait(&self) {
        self.0.wait();
    }
}

impl Team {
    /// Completes this PE's puts, and starts a barrier.
    pub fn start_barrier(&self, routine: &'static str) -> Request {
        Request(
            self.0
                .start_barrier(Call::new(CallKind::StartBarrier, Routine(routine))),
        )
    }

    /// Only the root may have a source. It has as many bytes as `dest`.
    pub fn start_broadcast(
        &self,
        routine: &'static str,
        source: Source,
        dest: &'static mut [u8],
        root: usize,
    ) -> Request {
        let call = self.0.broadcast_call(dest.len(), root, Routine(routine));
        // SAFETY: the schedule holds only bytes, which are static.
        Request(unsafe {
            self.0.start(call, async move |collective| {
                collective
                    .broadcast(buffers(source.as_deref(), dest), root)
                    .await;
            })
        })
    }

    /// Starts an [`alltoall`](Self::alltoall).
    pub fn start_alltoall(
        &self,
        routine: &'static str,
        source: Source,
        dest: &'static mut [u8],
    ) -> Request {
        let call = Call::all_to_all(dest.len() / self.0.n_pes(), 1, Routine(routine));
        // SAFETY: as above.
        Request(unsafe {
            self.0.start(call, async move |collective| {
                collective
                    .all_to_all(buffers(source.as_deref(), dest), 1)
                    .await;
            })
        })
    }

    /// Starts a [`reduce`](Self::reduce).
    pub fn start_reduce<T: Pod>(
        &self,
        routine: &'static str,
        source: Source,
        dest: &'static mut [u8],
        op: impl ReduceOp<T> + Send + 'static,
    ) -> Request {
        self.start_reduce_by(routine, source, dest, Box::new(kernel(op)))
    }

    /// One schedule serves every type and operator.
    fn start_reduce_by(
        &self,
        routine: &'static str,
        source: Source,
        dest: &'static mut [u8],
        kernel: Box<dyn Kernel>,
    ) -> Request {
        let call = Call::reduce(dest.len(), &*kernel, Routine(routine));
        // SAFETY: as above, and the operator is `Send`.
        Request(unsafe {
            self.0.start(call, async move |collective| {
                collective
                    .reduce(buffers(source.as_deref(), dest), &*kernel)
                    .await;
            })
        })
    }
}
