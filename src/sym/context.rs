//! Contexts: streams of operations that complete independently.

use crate::team::Team;
use crate::transport::{self, Ctx};

/// A stream of operations with a [`quiet`](Self::quiet) of its own, so that one thread or one stage
/// of a pipeline does not wait for another's transfers to other PEs. Put a view on it with `via`.
///
/// It is cheap to make, works with any team's handles and from any thread, and owns nothing:
/// operations on a dropped context still arrive, and a barrier completes them.
///
/// ```
/// # let world = symheap::init()?;
/// let flag = world.alloc(0u64)?;
/// let context = world.context();
/// flag.on(0).via(&context).put(1);
/// context.quiet();
/// # Ok::<(), symheap::Error>(())
/// ```
#[derive(Debug)]
pub struct Context(pub(super) Ctx);

impl Team {
    /// A new context. Not collective.
    pub fn context(&self) -> Context {
        Context(Ctx::fresh())
    }
}

impl Context {
    /// Completes the operations made on this context so far. It is also a full memory fence.
    #[inline]
    #[track_caller]
    pub fn quiet(&self) {
        transport::quiet(self.0.alone());
    }

    /// Makes each PE see this context's earlier puts and atomics before its later ones.
    #[inline]
    pub fn fence(&self) {
        transport::fence();
    }
}
