//! Phases: collective stretches of a program in which objects are plain local memory.
//!
//! On entry every member has borrowed its handles exclusively and completed its operations, and a
//! round has shown that all name the same objects in the same modes. So no PE can make a view that
//! writes to them, or one that reads an exclusive one, until all have passed the round at the exit.

use super::{Place, ReadOnly, RemoteSlice, SymBox, SymSlice};
use crate::heap::Offset;
use crate::job::NoUnwind;
use crate::team::{Allocation, Call, CallKind, Origin, Team};
use crate::trace;
use crate::transport::{self, Contexts};
use bytemuck::Pod;
use std::ops::Deref;

/// A slice that is lent to a [phase](Team::phase) as `&mut [T]`.
#[derive(Debug)]
#[must_use = "a loan does nothing until it is given to a phase"]
pub struct Exclusive<'a, T: Pod>(&'a mut SymSlice<T>);

/// A slice that is lent to a [phase](Team::phase) as a [`SharedView`].
#[derive(Debug)]
#[must_use = "a loan does nothing until it is given to a phase"]
pub struct Shared<'a, T: Pod>(&'a mut SymSlice<T>);

/// A slice inside a shared phase, where no PE can write to it. It dereferences to this PE's copy.
#[derive(Clone, Copy, Debug)]
pub struct SharedView<'a, T: Pod>(pub(crate) &'a SymSlice<T>);

impl<'a, T: Pod> SharedView<'a, T> {
    /// The copy of member `pe`, for reading.
    ///
    /// # Panics
    /// If the team has no such member.
    #[inline(always)]
    #[track_caller]
    pub fn on(&self, pe: usize) -> RemoteSlice<'a, T, ReadOnly> {
        RemoteSlice::new(
            Place::new(self.0.object.peer(pe), self.0.object.offset()),
            self.0.len(),
        )
    }
}

impl<T: Pod> Deref for SharedView<'_, T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: a view exists only inside its phase, where every PE only reads the object.
        unsafe { &*self.0.as_ptr() }
    }
}

mod sealed {
    /// The objects that the first round compares: one bit of a call's detail says how each is lent.
    pub const FIRST: usize = 24;

    pub struct Objects<'a> {
        pub(super) team: &'a super::Team,
        pub(super) offsets: [usize; FIRST],
        pub(super) count: usize,
        /// A bit for each of the first that is exclusive.
        pub(super) modes: u32,
        /// The offsets of the others, each with 1 added if it is exclusive.
        pub(super) more: Vec<usize>,
        /// What completes the operations that a quiet does not.
        pub(super) settle: Option<fn(super::Origin)>,
    }

    pub trait Sealed {
        fn list(&self, objects: &mut Objects);
    }
}
use sealed::FIRST;
pub(crate) use sealed::{Objects, Sealed};

/// What a [phase](Team::phase) covers: an [`Exclusive`] or [`Shared`] loan, a tuple of up to six
/// loans, or a `Vec` of any number. These nest. It is sealed.
pub trait Loan: Sealed {
    /// What the body of the phase gets.
    type View<'phase>;

    /// # Safety
    /// The view is used only inside a phase on these objects, which keeps them borrowed.
    #[doc(hidden)]
    unsafe fn view<'phase>(self) -> Self::View<'phase>;
}

impl<'a> Objects<'a> {
    fn new(team: &'a Team) -> Self {
        Self {
            team,
            offsets: [0; FIRST],
            count: 0,
            modes: 0,
            more: Vec::new(),
            settle: None,
        }
    }

    fn add(&mut self, object: &Allocation, exclusive: bool) {
        self.add_at(object.team(), object.offset(), exclusive);
    }

    pub(crate) fn add_at(&mut self, team: &Team, offset: Offset, exclusive: bool) {
        assert!(
            team == self.team,
            "a phase on {} cannot cover an object of {}",
            self.team,
            team
        );
        if self.count < FIRST {
            self.offsets[self.count] = offset.0;
            self.modes |= u32::from(exclusive) << self.count;
        } else {
            self.more.push(offset.0 + usize::from(exclusive));
        }
        self.count += 1;
    }

    #[cfg(feature = "cuda")]
    pub(crate) fn settle_with(&mut self, settle: fn(Origin)) {
        self.settle = Some(settle);
    }

    /// An offset names one of a team's objects for as long as any member holds it.
    fn compare(&self, kind: CallKind, origin: Origin) {
        let call = Call::new(kind, origin)
            .with([self.offsets[0], self.count])
            .detail(self.modes);
        let _span = trace::begin(|| self.team.event(&call));
        self.settle.inspect(|settle| settle(origin));
        transport::quiet(Contexts::ALL);
        self.team.collective(call, |collective| {
            let mut compare = |offsets: &[usize]| {
                let others = &mut [0; FIRST][..offsets.len()];
                others.copy_from_slice(offsets);
                collective.round(others, |ours, theirs| {
                    ours.iter_mut()
                        .zip(theirs)
                        .filter(|(a, b)| **a != **b)
                        .for_each(|(a, _)| *a = usize::MAX);
                });
                if others.contains(&usize::MAX) {
                    collective.disagree_about("the objects after the first");
                }
            };
            compare(&self.offsets[1..self.count.clamp(1, FIRST)]);
            self.more.chunks(FIRST).for_each(compare);
        });
    }

    #[inline]
    fn phase<R>(&self, origin: Origin, body: impl FnOnce() -> R) -> R {
        self.compare(CallKind::EnterPhase, origin);
        NoUnwind("a phase").run(|| {
            let span = self.team.phase_span("phase", origin);
            let result = body();
            drop(span);
            self.compare(CallKind::LeavePhase, origin);
            result
        })
    }
}

impl<T: Pod> Sealed for Exclusive<'_, T> {
    fn list(&self, objects: &mut Objects) {
        objects.add(&self.0.object, true);
    }
}

impl<T: Pod> Loan for Exclusive<'_, T> {
    type View<'phase> = &'phase mut [T];

    unsafe fn view<'phase>(self) -> &'phase mut [T] {
        // SAFETY: inside the phase no other PE or thread reaches this copy.
        unsafe { &mut *self.0.as_ptr() }
    }
}

impl<T: Pod> Sealed for Shared<'_, T> {
    fn list(&self, objects: &mut Objects) {
        objects.add(&self.0.object, false);
    }
}

impl<T: Pod> Loan for Shared<'_, T> {
    type View<'phase> = SharedView<'phase, T>;

    unsafe fn view<'phase>(self) -> SharedView<'phase, T> {
        // SAFETY: the handle stays borrowed for longer than the phase.
        SharedView(unsafe { &*std::ptr::from_ref(self.0) })
    }
}

impl<L: Loan> Sealed for Vec<L> {
    fn list(&self, objects: &mut Objects) {
        self.iter().for_each(|loan| loan.list(objects));
    }
}

impl<L: Loan> Loan for Vec<L> {
    type View<'phase> = Vec<L::View<'phase>>;

    unsafe fn view<'phase>(self) -> Self::View<'phase> {
        // SAFETY: the phase covers every part.
        (self.into_iter().map(|loan| unsafe { loan.view() })).collect()
    }
}

macro_rules! tuples {
    ($(($($loan:ident $index:tt),*))*) => {$(
        impl<$($loan: Loan),*> Sealed for ($($loan,)*) {
            fn list(&self, objects: &mut Objects) {
                $(self.$index.list(objects);)*
            }
        }

        impl<$($loan: Loan),*> Loan for ($($loan,)*) {
            type View<'phase> = ($($loan::View<'phase>,)*);

            unsafe fn view<'phase>(self) -> Self::View<'phase> {
                // SAFETY: the phase covers every part.
                unsafe { ($(self.$index.view(),)*) }
            }
        }
    )*};
}

/// Gives a macro the type parameters and positions of the tuples of two to six.
macro_rules! for_tuples {
    ($macro:ident) => {
        $macro! {
            (A 0, B 1)
            (A 0, B 1, C 2)
            (A 0, B 1, C 2, D 3)
            (A 0, B 1, C 2, D 3, E 4)
            (A 0, B 1, C 2, D 3, E 4, F 5)
        }
    };
}
#[cfg(feature = "ndarray")]
pub(crate) use for_tuples;

for_tuples!(tuples);

impl Team {
    /// Runs `body` with plain access to several of this team's slices. Collective, with the same
    /// slices in the same modes on every member.
    ///
    /// A phase starts and ends with a barrier. Inside it, other objects and collectives may be used
    /// as usual. A panic inside it ends the job.
    ///
    /// ```
    /// # let world = symheap::init()?;
    /// let mut old = world.alloc_slice_from(&[1.0, 2.0])?;
    /// let mut new = world.alloc_slice::<f64>(2)?;
    /// world.phase((old.shared(), new.exclusive()), |(old, new)| {
    ///     let edge = old.on(0).at(1).get();
    ///     new[0] = old[0] + edge;
    /// });
    /// # assert_eq!(new.local().at(0).get(), 3.0);
    /// # Ok::<(), symheap::Error>(())
    /// ```
    ///
    /// # Panics
    /// If a slice belongs to another team.
    #[inline]
    #[track_caller]
    pub fn phase<L: Loan, R>(
        &self,
        loans: L,
        body: impl for<'phase> FnOnce(L::View<'phase>) -> R,
    ) -> R {
        let mut objects = Objects::new(self);
        loans.list(&mut objects);
        // SAFETY: the body cannot keep a view, since it must accept any lifetime.
        objects.phase(Origin::caller(), || body(unsafe { loans.view() }))
    }
}

impl<T: Pod> SymSlice<T> {
    /// Runs `body` on this PE's copy as a plain slice, which no other PE can reach meanwhile.
    /// Collective: it is a [phase](Team::phase) on this slice alone.
    #[inline]
    #[track_caller]
    pub fn exclusive_phase<R>(&mut self, body: impl FnOnce(&mut [T]) -> R) -> R {
        self.team()
            .clone()
            .phase(self.exclusive(), |slice| body(slice))
    }

    /// Runs `body` while every PE can read this slice and none can write to it.
    /// Collective: it is a [phase](Team::phase) on this slice alone.
    #[inline]
    #[track_caller]
    pub fn shared_phase<R>(&mut self, body: impl FnOnce(SharedView<'_, T>) -> R) -> R {
        self.team().clone().phase(self.shared(), body)
    }

    /// Lends the slice to a [phase](Team::phase), for this PE to change.
    pub fn exclusive(&mut self) -> Exclusive<'_, T> {
        Exclusive(self)
    }

    /// Lends the slice to a [phase](Team::phase), for every PE to read.
    pub fn shared(&mut self) -> Shared<'_, T> {
        Shared(self)
    }
}

impl<T: Pod> SymBox<T> {
    /// Runs `body` on this PE's copy as a plain value, which no other PE can reach meanwhile.
    /// Collective, like a [phase](Team::phase).
    #[inline]
    #[track_caller]
    pub fn exclusive_phase<R>(&mut self, body: impl FnOnce(&mut T) -> R) -> R {
        let mut objects = Objects::new(self.team());
        objects.add(&self.object, true);
        // SAFETY: inside the phase no other PE or thread reaches this copy.
        objects.phase(Origin::caller(), || body(unsafe { &mut *self.as_ptr() }))
    }
}
