//! Minimum and maximum with location.

use super::sealed::Combine;
use super::{Max, Min, Real, ReduceOp};
use bytemuck::{Pod, Zeroable};
use std::cmp::Ordering;

/// A value and where it was found, such as a rank or an index. [`Min`] and [`Max`] pick by value,
/// and among equal values the lowest location. A NaN loses.
///
/// ```
/// use symheap::op::{Located, Max};
/// # let world = symheap::init()?;
/// # let residual = 0.25;
/// let worst = world.reduce(Located::new(residual, world.my_pe()), Max);
/// println!("PE {} has the largest residual, {}", worst.location(), worst.value());
/// # Ok::<(), symheap::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C, packed)]
pub struct Located<T> {
    value: T,
    location: usize,
}

impl<T: Real> Located<T> {
    /// Pairs a value with its location.
    #[inline]
    pub fn new(value: T, location: usize) -> Self {
        Self { value, location }
    }

    /// The value.
    #[inline]
    pub fn value(self) -> T {
        self.value
    }

    /// Its location.
    #[inline]
    pub fn location(self) -> usize {
        self.location
    }

    /// Returns `self`, unless `other`'s value compares with it as `wanted`, or wins the tie.
    #[inline(always)]
    fn pick(self, other: Self, wanted: Ordering) -> Self {
        let is_nan = |value: T| value.partial_cmp(&value).is_none();
        let (ours, theirs) = (self.value, other.value);
        let other_wins = match theirs.partial_cmp(&ours) {
            Some(order) if order.is_ne() => order == wanted,
            None if is_nan(ours) != is_nan(theirs) => is_nan(ours),
            _ => other.location() < self.location(),
        };
        if other_wins { other } else { self }
    }
}

macro_rules! picking {
    ($($op:ident: $wanted:ident;)*) => {$(
        impl<T: Real> ReduceOp<Located<T>> for $op {}

        impl<T: Real> Combine<Located<T>> for $op {
            const CODE: u32 = <$op as Combine<T>>::CODE | 0x80;

            #[inline(always)]
            fn combine(&self, earlier: Located<T>, later: Located<T>) -> Located<T> {
                earlier.pick(later, Ordering::$wanted)
            }
        }
    )*};
}

picking! {
    Min: Less;
    Max: Greater;
}
