//! Handles, and the collective calls that allocate them.

use super::{Place, Remote, RemoteSlice};
use crate::Element;
use crate::Result;
use crate::heap::raw;
use crate::team::{Allocation, Call, CallKind, Contents, Demand, Origin, Team};
use bytemuck::Pod;
use std::fmt;
use std::marker::PhantomData;

/// One `T` on every member of a team.
///
/// Other PEs may write to it at any time, so it is reached through views ([`on`](Self::on)), or as
/// plain memory inside a phase. Dropping it is local and never blocks; the memory is reused once
/// every member has dropped its handle.
pub struct SymBox<T> {
    pub(super) object: Allocation,
    element: PhantomData<fn() -> T>,
}

/// An array of `T`, of the same length on every member of a team.
///
/// Other PEs may write to it at any time, so it is reached through views ([`on`](Self::on)), or as
/// a plain slice inside a phase. Dropping it is local and never blocks; the memory is reused once
/// every member has dropped its handle.
pub struct SymSlice<T> {
    pub(crate) object: Allocation,
    len: usize,
    element: PhantomData<fn() -> T>,
}

/// Allocation. Every call is collective and returns once all members' copies are initialised.
/// Objects are aligned to at least 64 bytes.
///
/// Each has the errors of [`alloc`](Self::alloc).
impl Team {
    /// Allocates one value on each member, which may each give their own.
    ///
    /// # Errors
    /// If the members ask for different sizes or alignments, or no range is free on all of them.
    /// Each gets the same error, and the team can go on. The same goes for every `alloc_` method.
    #[track_caller]
    pub fn alloc<T: Element>(&self, value: T) -> Result<SymBox<T>> {
        let object = self.alloc_slice_from(std::slice::from_ref(&value))?.object;
        Ok(SymBox {
            object,
            element: PhantomData,
        })
    }

    /// Allocates one value of all zero bytes, without building it on the stack first.
    #[track_caller]
    pub fn alloc_zeroed<T: Element>(&self) -> Result<SymBox<T>> {
        Ok(SymBox {
            object: self.alloc_slice::<T>(1)?.object,
            element: PhantomData,
        })
    }

    /// Allocates `len` elements of all zero bytes.
    #[track_caller]
    pub fn alloc_slice<T: Element>(&self, len: usize) -> Result<SymSlice<T>> {
        self.slice_of(Demand::of::<T>(len, Contents::Zeros))
    }

    /// Allocates `len` zeroed elements at an address that is a multiple of `align`, which must be
    /// a power of two up to 1 GiB.
    #[track_caller]
    pub fn alloc_slice_aligned<T: Element>(&self, len: usize, align: usize) -> Result<SymSlice<T>> {
        let align = if align.is_power_of_two() {
            align.max(align_of::<T>())
        } else {
            align
        };
        self.slice_of(Demand {
            align,
            ..Demand::of::<T>(len, Contents::Zeros)
        })
    }

    /// Allocates a copy of `values`. Members may give different values, but equally many.
    #[track_caller]
    pub fn alloc_slice_from<T: Element>(&self, values: &[T]) -> Result<SymSlice<T>> {
        let contents = Contents::Copied(bytemuck::cast_slice(values));
        self.slice_of(Demand::of::<T>(values.len(), contents))
    }

    /// Allocates `len` elements, of which element `i` is `element(i)`. A panic there ends the job,
    /// and so does a collective of this team.
    #[track_caller]
    pub fn alloc_slice_with<T: Element>(
        &self,
        len: usize,
        mut element: impl FnMut(usize) -> T,
    ) -> Result<SymSlice<T>> {
        let slice = self.slice_of::<T>(Demand::of::<T>(len, Contents::Anything))?;
        let first = slice.object.address().cast::<T>();
        self.collective(Call::new(CallKind::Fill, Origin::caller()), |collective| {
            collective.enter_early();
            // SAFETY: the element is in bounds, and no phase can cover an object before this round.
            (0..len)
                .for_each(|index| unsafe { raw::store(first.add(index).cast(), element(index)) });
            collective.sync();
        });
        Ok(slice)
    }

    /// Allocates as many elements as any member needs. This one zeroes, and so pays memory for,
    /// only the `len` that it needs itself.
    #[track_caller]
    pub(crate) fn alloc_uneven<T: Pod>(&self, len: usize) -> Result<SymSlice<T>> {
        let own = Contents::ZerosUpTo(len.saturating_mul(size_of::<T>()));
        self.slice_of(Demand::of::<T>(self.reduce(len, crate::op::Max), own))
    }

    #[track_caller]
    fn slice_of<T>(&self, demand: Demand) -> Result<SymSlice<T>> {
        Ok(SymSlice {
            object: self.allocate(demand, Origin::caller())?,
            len: demand.count,
            element: PhantomData,
        })
    }
}

impl Allocation {
    #[inline(always)]
    #[track_caller]
    fn on(&self, pe: usize) -> Place {
        Place::new(self.peer(pe), self.offset())
    }

    #[track_caller]
    fn rank_of(&self, world_pe: usize) -> usize {
        match self.team().team_pe(world_pe) {
            Some(pe) => pe,
            None => panic!(
                "PE {world_pe} is not a member of {}, which has this object",
                self.team()
            ),
        }
    }
}

macro_rules! handle {
    ($handle:ident, $view:ident, $plain:ty) => {
        impl<T: Pod> $handle<T> {
            /// The copy of the member that has this rank in the world.
            ///
            /// # Panics
            /// If that PE is not a member.
            #[inline]
            #[track_caller]
            pub fn on_world(&self, world_pe: usize) -> $view<'_, T> {
                self.on(self.object.rank_of(world_pe))
            }

            /// This PE's copy.
            #[inline]
            pub fn local(&self) -> $view<'_, T> {
                self.on(self.team().my_pe())
            }

            /// The team that allocated it, whose ranks [`on`](Self::on) takes.
            #[inline]
            pub fn team(&self) -> &Team {
                self.object.team()
            }

            /// This PE's copy as plain memory, for programs that synchronise by signals.
            ///
            /// # Safety
            /// While the reference lives, no PE may read or write this copy, and all earlier
            /// operations on it must be known to be complete. To leave other parts of it to other
            /// PEs, go through [`as_ptr`](Self::as_ptr) instead.
            #[inline]
            pub unsafe fn local_mut(&mut self) -> &mut $plain {
                // SAFETY: the object is live and aligned, and the caller keeps other PEs out.
                unsafe { &mut *self.as_ptr() }
            }
        }

        impl<T: Pod> fmt::Debug for $handle<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(
                    f,
                    "{}({:?} in {})",
                    stringify!($handle),
                    self.local(),
                    self.team()
                )
            }
        }
    };
}

handle!(SymBox, Remote, T);
handle!(SymSlice, RemoteSlice, [T]);

impl<T: Pod> SymBox<T> {
    /// The copy of member `pe`.
    ///
    /// # Panics
    /// If the team has no such member.
    #[inline(always)]
    #[track_caller]
    pub fn on(&self, pe: usize) -> Remote<'_, T> {
        Remote::new(self.object.on(pe))
    }

    /// The address of this PE's copy. A reference made from it has the conditions of
    /// [`local_mut`](Self::local_mut).
    #[inline]
    pub fn as_ptr(&self) -> *mut T {
        self.object.address().cast()
    }
}

impl<T: Pod> SymSlice<T> {
    /// The copy of member `pe`.
    ///
    /// # Panics
    /// If the team has no such member.
    #[inline(always)]
    #[track_caller]
    pub fn on(&self, pe: usize) -> RemoteSlice<'_, T> {
        RemoteSlice::new(self.object.on(pe), self.len)
    }

    /// The address of this PE's copy, until it is resized. A reference made from it has the
    /// conditions of [`local_mut`](Self::local_mut).
    #[inline]
    pub fn as_ptr(&self) -> *mut [T] {
        std::ptr::slice_from_raw_parts_mut(self.object.address().cast(), self.len)
    }

    /// The number of elements on each member.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Changes the length on every member, keeping the elements that remain and zeroing new ones.
    /// It completes earlier operations first. Collective.
    ///
    /// # Errors
    /// As for allocation; the slice is then unchanged. If the space behind the slice is taken,
    /// growing needs room for the old and the new one at once.
    #[track_caller]
    pub fn resize(&mut self, len: usize) -> Result<()> {
        self.object.resize(
            self.len * size_of::<T>(),
            len,
            size_of::<T>(),
            Origin::caller(),
        )?;
        self.len = len;
        Ok(())
    }
}
