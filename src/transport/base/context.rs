//! Contexts: streams of operations that can be completed on their own.
//!
//! A context is one bit. The network stamps what it has in flight with the bits of the contexts
//! that contributed, so a context owns nothing, and one that is forgotten loses nothing.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// A stream of operations that can be completed on its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Ctx(pub(in crate::transport) u8);

/// A set of contexts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Contexts(pub(in crate::transport) u64);

impl Ctx {
    pub const DEFAULT: Self = Self(0);

    /// Another context. Two that are 63 apart share a bit, and wait for each other's operations.
    pub fn fresh() -> Self {
        static MADE: AtomicUsize = AtomicUsize::new(0);
        Self((1 + MADE.fetch_add(1, Relaxed) % 63) as u8)
    }

    /// The context as a number, for storage.
    #[cfg(feature = "bridge")]
    pub fn number(self) -> u8 {
        self.0
    }

    #[cfg(feature = "bridge")]
    #[inline(always)]
    pub fn from_number(number: u8) -> Self {
        Self(number % 64)
    }

    #[inline(always)]
    pub fn alone(self) -> Contexts {
        Contexts(1 << self.0)
    }
}

impl Contexts {
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self(!0);

    /// Whether the two sets have a context in common.
    #[inline]
    pub fn overlap(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}
