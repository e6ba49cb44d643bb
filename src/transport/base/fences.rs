//! The memory fences behind `fence`, `quiet` and waits. Puts and gets themselves are relaxed.

use crate::sync::fence;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};

/// Keeps earlier writes ahead of later ones. It pairs with [`after_observing`].
#[inline(always)]
pub(crate) fn between_writes() {
    fence(Release);
}

/// Follows the load that ends a wait, so that what was written before that value is seen too.
#[inline(always)]
pub(crate) fn after_observing() {
    fence(Acquire);
}

/// Ends a quiet. Of two PEs that each put, quiet and get, at least one sees the other's put.
#[inline(always)]
pub(crate) fn after_quiet() {
    fence(SeqCst);
}
