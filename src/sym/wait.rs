//! Waiting for symmetric values, and testing them.

use super::{Remote, RemoteSlice, check_len};
use crate::op::Real;
use crate::origin::Origin;
use crate::team::refuse_in_handler;
use crate::trace::{self, Event, Kind};
use crate::transport::wait;
use std::fmt;
use std::panic::Location;

/// How a symmetric value, on the left, is compared with a given one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cmp {
    /// Equal.
    Eq,
    /// Not equal.
    Ne,
    /// Less.
    Lt,
    /// Less or equal.
    Le,
    /// Greater.
    Gt,
    /// Greater or equal.
    Ge,
}

impl Cmp {
    #[inline(always)]
    pub(crate) fn holds<T: PartialOrd>(self, left: T, right: T) -> bool {
        match self {
            Self::Eq => left == right,
            Self::Ne => left != right,
            Self::Lt => left < right,
            Self::Le => left <= right,
            Self::Gt => left > right,
            Self::Ge => left >= right,
        }
    }
}

impl fmt::Display for Cmp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["==", "!=", "<", "<=", ">", ">="][*self as usize])
    }
}

mod sealed {
    pub trait Sealed<T>: Copy {
        /// How many values there are, unless it is one for all.
        #[doc(hidden)]
        fn how_many(self) -> Option<usize>;
        #[doc(hidden)]
        fn value(self, index: usize) -> Option<T>;
    }
}

/// What the elements of a range are compared with: one `T` for all, a `&[T]` with one for each, or
/// a `&[Option<T>]` in which `None` leaves an element out. It is sealed.
pub trait Comparands<T>: sealed::Sealed<T> {}

impl<T: Real> Comparands<T> for T {}

impl<T: Real> sealed::Sealed<T> for T {
    fn how_many(self) -> Option<usize> {
        None
    }

    fn value(self, _: usize) -> Option<T> {
        Some(self)
    }
}

macro_rules! slices {
    ($($element:ty),*) => {$(
        impl<T: Real> Comparands<T> for &[$element] {}

        impl<T: Real> sealed::Sealed<T> for &[$element] {
            fn how_many(self) -> Option<usize> {
                Some(self.len())
            }

            fn value(self, index: usize) -> Option<T> {
                self[index].into()
            }
        }
    )*};
}

slices!(T, Option<T>);

/// Waits until `found` returns something, and names the caller in a report.
#[inline(always)]
#[track_caller]
fn wait_for<R>(describe: impl Fn() -> String, found: impl FnMut() -> Option<R>) -> R {
    refuse_in_handler("wait_until");
    let here = Location::caller();
    let _span = trace::begin(|| Event::new(Kind::Wait, "wait_until", Origin::Source(here)));
    wait::for_value(&|| format!("{} (at {here})", describe()), found)
}

/// Waiting and testing, usually on this PE's own copy. Whoever sees a value that was written by an
/// atomic operation, a signal, or a put after a fence, also sees what was put to that PE before it.
impl<T: Real> Remote<'_, T> {
    #[inline(always)]
    #[track_caller]
    fn observe(self) -> T {
        // SAFETY: a view is valid.
        unsafe { self.place.peer.observe(self.place.ctx, self.place.offset) }
    }

    /// Waits until the value compares with `value` as `cmp` says, and returns it.
    #[inline]
    #[track_caller]
    pub fn wait_until(self, cmp: Cmp, value: T) -> T {
        let describe = || {
            format!(
                "{self:?} to be {cmp} {value:?} in wait_until; it is {:?}",
                self.observe()
            )
        };
        wait_for(describe, || {
            Some(self.observe()).filter(|&now| cmp.holds(now, value))
        })
    }

    /// Makes progress, and says whether the value compares with `value` as `cmp` says.
    #[inline]
    #[track_caller]
    pub fn test(self, cmp: Cmp, value: T) -> bool {
        wait::test(|| cmp.holds(self.observe(), value))
    }
}

/// Waiting for and testing several elements. They panic if a slice of [`Comparands`] has another
/// length than the range.
impl<T: Real> RemoteSlice<'_, T> {
    /// The indices that take part, each with whether its comparison holds now.
    #[inline]
    #[track_caller]
    fn compare(
        self,
        cmp: Cmp,
        values: impl Comparands<T>,
    ) -> impl Iterator<Item = (usize, bool)> + Clone {
        check_len(self.len(), values.how_many().unwrap_or(self.len()));
        (0..self.len()).filter_map(move |index| {
            let value = values.value(index)?;
            Some((index, cmp.holds(self.at(index).observe(), value)))
        })
    }

    fn awaited(self, how_many: &str, cmp: Cmp, values: impl Comparands<T>) -> String {
        let first = self
            .compare(cmp, values)
            .find(|&(_, holds)| !holds)
            .map_or(0, |(index, _)| index);
        let (wanted, now) = (values.value(first), self.at(first).observe());
        let wanted = wanted.map_or_else(String::new, |value| format!(", not {cmp} {value:?}"));
        format!("{self:?} in wait_until_{how_many}; element {first} is {now:?}{wanted}")
    }

    /// Waits until the comparison has held for every element.
    #[track_caller]
    pub fn wait_until_all(self, cmp: Cmp, values: impl Comparands<T>) {
        let (_, mut next) = (self.compare(cmp, values), 0);
        wait_for(
            || self.awaited("all", cmp, values),
            || {
                while next < self.len()
                    && values
                        .value(next)
                        .is_none_or(|value| cmp.holds(self.at(next).observe(), value))
                {
                    next += 1;
                }
                (next == self.len()).then_some(())
            },
        );
    }

    /// Waits until the comparison holds for an element, and returns the lowest such index. It
    /// returns `None` at once if no element takes part.
    #[track_caller]
    pub fn wait_until_any(self, cmp: Cmp, values: impl Comparands<T>) -> Option<usize> {
        let all = self.compare(cmp, values);
        all.clone().next()?;
        Some(wait_for(
            || self.awaited("any", cmp, values),
            || holding(all.clone()).next(),
        ))
    }

    /// Waits until the comparison holds for an element, and returns all such indices. It returns
    /// none at once if no element takes part.
    #[track_caller]
    pub fn wait_until_some(self, cmp: Cmp, values: impl Comparands<T>) -> Vec<usize> {
        let all = self.compare(cmp, values);
        if all.clone().next().is_none() {
            return Vec::new();
        }
        let found =
            || Some(holding(all.clone()).collect::<Vec<_>>()).filter(|indices| !indices.is_empty());
        wait_for(|| self.awaited("some", cmp, values), found)
    }

    /// Makes progress, and says whether the comparison holds for every element.
    #[track_caller]
    pub fn test_all(self, cmp: Cmp, values: impl Comparands<T>) -> bool {
        let mut all = self.compare(cmp, values);
        wait::test(|| all.all(|(_, holds)| holds))
    }

    /// Makes progress, and returns the lowest index for which the comparison holds.
    #[track_caller]
    pub fn test_any(self, cmp: Cmp, values: impl Comparands<T>) -> Option<usize> {
        let (all, mut found) = (self.compare(cmp, values), None);
        wait::test(|| {
            found = holding(all).next();
            found.is_some()
        });
        found
    }

    /// Makes progress, and returns the indices for which the comparison holds.
    #[track_caller]
    pub fn test_some(self, cmp: Cmp, values: impl Comparands<T>) -> Vec<usize> {
        let (all, mut found) = (self.compare(cmp, values), Vec::new());
        wait::test(|| {
            found.extend(holding(all));
            !found.is_empty()
        });
        found
    }
}

fn holding(compared: impl Iterator<Item = (usize, bool)>) -> impl Iterator<Item = usize> {
    compared.filter_map(|(index, holds)| holds.then_some(index))
}
