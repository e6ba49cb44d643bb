//! A view of one value on one PE.

use super::access::Marker;
use super::{Access, Context, Place, ReadWrite};
use crate::heap::raw;
use bytemuck::Pod;
use std::fmt;
use std::marker::PhantomData;

/// One `T` of a symmetric object on one PE, which may be this one.
///
/// A put is complete only after a [`quiet`](crate::Team::quiet) or a barrier, but a get always sees
/// the same thread's earlier puts. A race between PEs yields stale values, or torn ones unless `T`
/// is a number of at most 8 bytes, and nothing worse.
#[must_use = "a view does nothing by itself"]
pub struct Remote<'a, T, A: Access = ReadWrite> {
    pub(super) place: Place,
    marker: Marker<'a, T, A>,
}

impl<T, A: Access> Clone for Remote<'_, T, A> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, A: Access> Copy for Remote<'_, T, A> {}

impl<T, A: Access> fmt::Debug for Remote<'_, T, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {} at {}", std::any::type_name::<T>(), self.place)
    }
}

impl<'a, T: Pod, A: Access> Remote<'a, T, A> {
    #[inline(always)]
    pub(super) fn new(place: Place) -> Self {
        Self {
            place,
            marker: PhantomData,
        }
    }

    /// Reads the value.
    #[inline(always)]
    #[track_caller]
    #[must_use]
    pub fn get(self) -> T {
        // SAFETY: a view is valid.
        unsafe {
            match self.place.base {
                Some(base) => raw::load(base.add(self.place.offset.0).as_ptr()),
                None => self.place.peer.load_slow(self.place.ctx, self.place.offset),
            }
        }
    }

    /// A view of the part that `select` picks, such as a struct's field. It is called on a zeroed
    /// stand-in, which the optimiser removes.
    ///
    /// ```
    /// # let world = symheap::init()?;
    /// #[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
    /// #[repr(C)]
    /// struct Queue { head: u64, items: [f32; 8] }
    ///
    /// let queue = world.alloc_zeroed::<Queue>()?;
    /// let slot = queue.on(0).field(|q| &q.head).fetch_add(1);
    /// queue.on(0).field(|q| &q.items).as_slice().at(slot as usize).put(1.5);
    /// # Ok::<(), symheap::Error>(())
    /// ```
    ///
    /// # Panics
    /// If `select` returns something outside its argument.
    #[inline(always)]
    #[track_caller]
    pub fn field<F: Pod>(self, select: impl FnOnce(&T) -> &F) -> Remote<'a, F, A> {
        let locate = |whole: &T| {
            std::ptr::from_ref(select(whole))
                .addr()
                .wrapping_sub(std::ptr::from_ref(whole).addr())
        };
        let start = if size_of::<T>() <= 4096 {
            on_stack(locate)
        } else {
            locate(&bytemuck::zeroed_box())
        };
        let inside = size_of::<T>()
            .checked_sub(size_of::<F>())
            .is_some_and(|last| start <= last);
        let aligned = || {
            align_of::<F>() <= align_of::<T>()
                || (self.place.offset + start)
                    .0
                    .is_multiple_of(align_of::<F>())
        };
        assert!(
            inside && aligned(),
            "the closure must return an aligned part of the value that it is given"
        );
        Remote::new(self.place.plus(start))
    }

    /// The same view, with its operations on `context`.
    #[inline(always)]
    pub fn via(self, context: &Context) -> Self {
        Self::new(Place {
            ctx: context.0,
            ..self.place
        })
    }
}

/// A function of its own, so that an unoptimised caller has no room for a large `T` in its frame.
#[inline]
fn on_stack<T: Pod, R>(body: impl FnOnce(&T) -> R) -> R {
    body(&T::zeroed())
}

impl<T: Pod> Remote<'_, T> {
    /// Writes the value, without waiting for it to arrive.
    #[inline(always)]
    #[track_caller]
    pub fn put(self, value: T) {
        // SAFETY: a view is valid.
        unsafe {
            match self.place.base {
                Some(base) => raw::store(base.add(self.place.offset.0).as_ptr(), value),
                None => self
                    .place
                    .peer
                    .store_slow(self.place.ctx, self.place.offset, value),
            }
        }
    }
}
