//! Handles to symmetric objects in device memory.

use super::object::Object;
use super::view::{DeviceRemote, DeviceRemoteSlice};
use crate::Team;
use bytemuck::Pod;
use cudarc::driver::CudaSlice;
use std::fmt;

/// A slice that exists on the GPU of every member of a team, as a [`SymSlice`](crate::SymSlice) does on
/// its host. The CPU never touches it.
///
/// Dropping it is local and never blocks. The memory is reused once every member has dropped its handle,
/// and the streams on which it has used that have finished.
pub struct SymDeviceSlice<T> {
    pub(super) object: Object,
    len: usize,
    /// What a phase makes its views from. It does not own the memory.
    pub(super) lent: Option<CudaSlice<T>>,
}

/// One value that exists on the GPU of every member of a team.
pub struct SymDeviceBox<T>(pub(super) SymDeviceSlice<T>);

impl<T: Pod> SymDeviceSlice<T> {
    pub(super) fn new(object: Object, len: usize) -> Self {
        Self {
            object,
            len,
            lent: None,
        }
    }

    /// The number of elements in each copy.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The copy of member `pe`.
    ///
    /// # Panics
    /// If the team has no such member.
    #[track_caller]
    pub fn on(&self, pe: usize) -> DeviceRemoteSlice<'_, T> {
        DeviceRemoteSlice::new(&self.object, pe, self.len)
    }

    /// This PE's copy.
    pub fn local(&self) -> DeviceRemoteSlice<'_, T> {
        self.on(self.team().my_pe())
    }

    /// The team that allocated it, whose ranks it uses.
    pub fn team(&self) -> &Team {
        self.object.team()
    }
}

impl<T: Pod> SymDeviceBox<T> {
    /// The copy of member `pe`.
    ///
    /// # Panics
    /// If the team has no such member.
    #[track_caller]
    pub fn on(&self, pe: usize) -> DeviceRemote<'_, T> {
        self.0.on(pe).at(0)
    }

    /// This PE's copy.
    pub fn local(&self) -> DeviceRemote<'_, T> {
        self.0.local().at(0)
    }

    /// The team that allocated it, whose ranks it uses.
    pub fn team(&self) -> &Team {
        self.0.team()
    }
}

impl<'a, T: Pod> From<&'a SymDeviceSlice<T>> for DeviceRemoteSlice<'a, T> {
    /// This PE's copy.
    fn from(slice: &'a SymDeviceSlice<T>) -> Self {
        slice.local()
    }
}

impl<T> Drop for SymDeviceSlice<T> {
    fn drop(&mut self) {
        self.lent.take().map(CudaSlice::leak);
    }
}

impl<T: Pod> fmt::Debug for SymDeviceSlice<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let element = std::any::type_name::<T>();
        write!(
            f,
            "SymDeviceSlice({} of {element} in {})",
            self.len,
            self.team()
        )
    }
}

impl<T: Pod> fmt::Debug for SymDeviceBox<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "SymDeviceBox({} in {})",
            std::any::type_name::<T>(),
            self.team()
        )
    }
}
