//! Lends device slices to [phases](crate::Team::phase), as views for `cudarc`'s kernels.
//!
//! Such a phase waits for all of this PE's streams before each of its two rounds.

use super::gpu::Gpu;
use super::handle::SymDeviceSlice;
use super::queue::Site;
use super::view::DeviceRemoteSlice;
use crate::heap::DEVICE_SPACE;
use crate::sym::{Objects, SealedLoan};
use crate::{Loan, ReadOnly};
use bytemuck::Pod;
use cudarc::driver::{CudaSlice, CudaView, CudaViewMut};
use std::ops::Deref;

/// A device slice that is lent to a phase as a `CudaViewMut`.
#[derive(Debug)]
#[must_use = "a loan does nothing until it is given to a phase"]
pub struct Exclusive<'a, T: Pod>(&'a mut SymDeviceSlice<T>);

/// A device slice that is lent to a phase as a [`SharedView`].
#[derive(Debug)]
#[must_use = "a loan does nothing until it is given to a phase"]
pub struct Shared<'a, T: Pod>(&'a mut SymDeviceSlice<T>);

/// A device slice inside a shared phase, where no PE can write to it. It dereferences to this PE's copy.
#[derive(Debug)]
pub struct SharedView<'a, T: Pod> {
    slice: &'a SymDeviceSlice<T>,
    view: CudaView<'a, T>,
}

impl<'a, T: Pod> SharedView<'a, T> {
    /// The copy of member `pe`, for reading.
    ///
    /// # Panics
    /// If the team has no such member.
    #[track_caller]
    pub fn on(&self, pe: usize) -> DeviceRemoteSlice<'a, T, ReadOnly> {
        DeviceRemoteSlice::new(&self.slice.object, pe, self.slice.len())
    }
}

impl<'a, T: Pod> Deref for SharedView<'a, T> {
    type Target = CudaView<'a, T>;

    fn deref(&self) -> &Self::Target {
        &self.view
    }
}

impl<T: Pod> SymDeviceSlice<T> {
    /// Runs `body` on this PE's copy, which no other PE can reach meanwhile. Collective: it is a
    /// [phase](crate::Team::phase) on this slice alone, and its end waits for the GPU.
    #[track_caller]
    pub fn exclusive_phase<R>(&mut self, body: impl FnOnce(CudaViewMut<'_, T>) -> R) -> R {
        self.team().clone().phase(self.exclusive(), body)
    }

    /// Runs `body` while every PE can read this slice and none can write to it. Collective, likewise.
    #[track_caller]
    pub fn shared_phase<R>(&mut self, body: impl FnOnce(SharedView<'_, T>) -> R) -> R {
        self.team().clone().phase(self.shared(), body)
    }

    /// Lends the slice to a [phase](crate::Team::phase), for this PE to change.
    pub fn exclusive(&mut self) -> Exclusive<'_, T> {
        Exclusive(self)
    }

    /// Lends the slice to a [phase](crate::Team::phase), for every PE to read.
    pub fn shared(&mut self) -> Shared<'_, T> {
        Shared(self)
    }

    fn list(&self, objects: &mut Objects, is_exclusive: bool) {
        objects.add_at(self.team(), DEVICE_SPACE + self.object.start, is_exclusive);
        objects.settle_with(|origin| {
            let gpu = Gpu::if_open().expect("it has an object");
            gpu.synchronize(Site {
                name: "a phase",
                origin,
            });
        });
    }

    fn lent(&mut self) -> &mut CudaSlice<T> {
        let (object, len) = (&self.object, self.len());
        // SAFETY: the object has that many elements. The buffer is leaked, and never frees them.
        let lend = || unsafe {
            object
                .gpu
                .context
                .default_stream()
                .upgrade_device_ptr(object.address(), len)
        };
        self.lent.get_or_insert_with(lend)
    }
}

impl<T: Pod> SealedLoan for Exclusive<'_, T> {
    fn list(&self, objects: &mut Objects) {
        self.0.list(objects, true);
    }
}

impl<T: Pod> Loan for Exclusive<'_, T> {
    type View<'phase> = CudaViewMut<'phase, T>;

    unsafe fn view<'phase>(self) -> CudaViewMut<'phase, T> {
        // SAFETY: the handle stays borrowed for longer than the phase.
        unsafe { &mut *std::ptr::from_mut(self.0) }
            .lent()
            .as_view_mut()
    }
}

impl<T: Pod> SealedLoan for Shared<'_, T> {
    fn list(&self, objects: &mut Objects) {
        self.0.list(objects, false);
    }
}

impl<T: Pod> Loan for Shared<'_, T> {
    type View<'phase> = SharedView<'phase, T>;

    unsafe fn view<'phase>(self) -> SharedView<'phase, T> {
        self.0.lent();
        // SAFETY: the handle stays borrowed for longer than the phase.
        let slice = unsafe { &*std::ptr::from_ref(self.0) };
        let view = slice
            .lent
            .as_ref()
            .expect("it has just been made")
            .as_view();
        SharedView { slice, view }
    }
}
