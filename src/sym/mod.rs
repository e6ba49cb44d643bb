//! The typed interface: handles to symmetric objects, and views of any member's copy.
//!
//! A view can be made only from a live handle, and only within the object's bounds. That is what
//! the `SAFETY` comments here mean by "a view is valid": its range lies in a symmetric object that
//! no member has lent out as a slice, since a phase borrows every member's handle exclusively.

mod access;
mod atomic;
mod blocks;
mod collective;
mod context;
mod global_ptr;
mod handle;
pub(crate) mod held;
pub(crate) mod lock;
mod phase;
mod remote;
mod remote_slice;
mod scope;
mod signal;
mod slab;
mod spacing;
mod wait;

pub use access::{Access, ReadOnly, ReadWrite};
pub use blocks::RemoteBlocks;
pub use context::Context;
pub use global_ptr::GlobalPtr;
pub use handle::{SymBox, SymSlice};
pub use lock::{SymLock, SymLockGuard};
#[cfg(feature = "ndarray")]
pub(crate) use phase::for_tuples;
pub use phase::{Exclusive, Loan, Shared, SharedView};
pub use remote::Remote;
pub use remote_slice::RemoteSlice;
pub(crate) use scope::Requests;
pub use scope::{Scope, scope};
pub use signal::Signal;
pub use slab::Slab;
pub use wait::{Cmp, Comparands};
#[cfg(feature = "cuda")]
pub(crate) use {
    access::Marker,
    phase::{Objects, Sealed as SealedLoan},
    remote_slice::{check_index, check_range},
    spacing::Spacing,
};

use crate::heap::Offset;
use crate::transport::{Ctx, Peer};
use std::ptr::NonNull;

/// Where a view points, and the context of its operations.
#[derive(Clone, Copy)]
struct Place {
    peer: &'static Peer,
    offset: Offset,
    ctx: Ctx,
    /// The peer's, as of when the view was made, so that a loop over one view loads nothing else.
    base: Option<NonNull<u8>>,
}

// SAFETY: the pointer leads to a mapping that is never removed, and that any thread may use.
unsafe impl Send for Place {}
// SAFETY: as above.
unsafe impl Sync for Place {}

impl Place {
    #[inline(always)]
    fn new(peer: &'static Peer, offset: Offset) -> Self {
        Self {
            peer,
            offset,
            ctx: Ctx::DEFAULT,
            base: peer.base(),
        }
    }

    #[inline(always)]
    fn plus(self, bytes: usize) -> Self {
        Self {
            offset: self.offset + bytes,
            ..self
        }
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "offset {:#x} of {}", self.offset.0, self.peer.pe())
    }
}

#[inline(always)]
#[track_caller]
pub(crate) fn check_len(view: usize, buffer: usize) {
    #[cold]
    #[inline(never)]
    #[track_caller]
    fn unequal(view: usize, buffer: usize) -> ! {
        panic!("the buffer has {buffer} elements, but the symmetric range needs {view}")
    }
    if view != buffer {
        unequal(view, buffer);
    }
}
