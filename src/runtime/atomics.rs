//! What a program may ask about the way in which the job applies atomic operations.

use super::World;
use crate::heap::atomic::{Op, Scalar, has_wide_atomics};
use crate::op::{Atomic, AtomicOp};
use crate::transport;

impl World {
    /// Whether the job was started with `SYMHEAP_ATOMICS=nic`, which leaves every atomic operation
    /// to the libfabric provider.
    pub fn uses_nic_atomics(&self) -> bool {
        transport::get().topology.settings.native_atomics
    }

    /// Whether this job can apply `op` to a `T`; using a pair that it cannot panics. Only a provider
    /// lacks pairs, and a processor without 16-byte atomics those of `Complex<f64>`.
    ///
    /// ```
    /// # use symheap::prelude::*;
    /// # let world = symheap::init()?;
    /// let total = world.alloc(0.0f32)?;
    /// if world.supports_atomic::<f32>(Sum) {
    ///     total.on(0).add(1.5);
    /// } else {
    ///     let _ = total.on(0).fetch_update(|old| Some(old + 1.5));
    /// }
    /// # Ok::<(), symheap::Error>(())
    /// ```
    pub fn supports_atomic<T: Atomic>(&self, op: impl AtomicOp<T>) -> bool {
        supports::<T>(op.parts().0)
    }
}

/// Whether this job can apply an operation that makes sense for a `T`.
pub(crate) fn supports<T: Scalar>(op: Op) -> bool {
    transport::supports_atomic(op, T::TYPE) && (size_of::<T>() <= 8 || has_wide_atomics())
}
