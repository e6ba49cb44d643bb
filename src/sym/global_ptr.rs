//! Global pointers, and atomic operations on a place that holds one.

use super::Remote;
use bytemuck::{Pod, Zeroable};
use std::fmt;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;

/// Names a `T` in a [`Slab`](super::Slab), on any member. It is 8 bytes of plain data, so it can be
/// sent, stored in symmetric memory, and be a field of `T` itself. Zero bytes are the null pointer.
///
/// Only its slab can follow it, and checks it each time, so no bits can do harm.
#[repr(transparent)]
pub struct GlobalPtr<T> {
    pub(super) bits: u64,
    target: PhantomData<fn() -> T>,
}

// SAFETY: it is a `u64`, and every use checks the bits.
unsafe impl<T> Zeroable for GlobalPtr<T> {}
// SAFETY: as above.
unsafe impl<T: 'static> Pod for GlobalPtr<T> {}

impl<T> GlobalPtr<T> {
    /// The pointer to nothing.
    pub const NULL: Self = Self::from_bits(0);

    /// Whether it is [`NULL`](Self::NULL).
    #[inline]
    pub const fn is_null(self) -> bool {
        self.bits == 0
    }

    #[inline]
    pub(super) const fn from_bits(bits: u64) -> Self {
        let target = PhantomData;
        Self { bits, target }
    }
}

impl<T> Clone for GlobalPtr<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for GlobalPtr<T> {}

impl<T> Default for GlobalPtr<T> {
    fn default() -> Self {
        Self::NULL
    }
}

impl<T> PartialEq for GlobalPtr<T> {
    fn eq(&self, other: &Self) -> bool {
        self.bits == other.bits
    }
}

impl<T> Eq for GlobalPtr<T> {}

impl<T> Hash for GlobalPtr<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.bits.hash(state);
    }
}

impl<T> fmt::Debug for GlobalPtr<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.bits {
            0 => f.write_str("GlobalPtr(null)"),
            bits => write!(f, "GlobalPtr({bits:#018x})"),
        }
    }
}

#[cfg(feature = "serde")]
impl<T> serde::Serialize for GlobalPtr<T> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u64(self.bits)
    }
}

#[cfg(feature = "serde")]
impl<'de, T> serde::Deserialize<'de> for GlobalPtr<T> {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        u64::deserialize(deserializer).map(Self::from_bits)
    }
}

/// Atomic operations on a pointer, with the ordering of those on a number.
impl<'a, T: 'static> Remote<'a, GlobalPtr<T>> {
    #[inline(always)]
    fn bits(self) -> Remote<'a, u64> {
        Remote::new(self.place)
    }

    /// Reads the pointer.
    #[inline]
    #[track_caller]
    #[must_use]
    pub fn load(self) -> GlobalPtr<T> {
        GlobalPtr::from_bits(self.bits().load())
    }

    /// Replaces the pointer, without waiting.
    #[inline]
    #[track_caller]
    pub fn store(self, new: GlobalPtr<T>) {
        self.bits().store(new.bits);
    }

    /// Replaces the pointer, and returns the one from before.
    #[inline]
    #[track_caller]
    pub fn swap(self, new: GlobalPtr<T>) -> GlobalPtr<T> {
        GlobalPtr::from_bits(self.bits().swap(new.bits))
    }

    /// Writes `new` if the pointer is `current`. Returns the one from before, as `Ok` if it did.
    ///
    /// A pointer to room that was freed and allocated again differs from the old one.
    #[inline]
    #[track_caller]
    pub fn compare_exchange(
        self,
        current: GlobalPtr<T>,
        new: GlobalPtr<T>,
    ) -> Result<GlobalPtr<T>, GlobalPtr<T>> {
        let old = self.bits().compare_exchange(current.bits, new.bits);
        old.map(GlobalPtr::from_bits).map_err(GlobalPtr::from_bits)
    }
}
