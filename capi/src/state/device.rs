//! Whether the GPU is open, and the table of device objects.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{PoisonError, RwLock, RwLockWriteGuard};

use symheap::bridge::device::{Address, Object};

use crate::error::{Routine, fail};

/// The highest address of a local buffer that needs a closer look: null, or any once the GPU is open.
static SUSPECT: AtomicUsize = AtomicUsize::new(0);

/// By address. No collective runs under this lock.
static OBJECTS: RwLock<BTreeMap<usize, Object>> = RwLock::new(BTreeMap::new());

pub fn open() {
    SUSPECT.store(usize::MAX, Relaxed);
}

#[inline(always)]
pub fn is_open() -> bool {
    SUSPECT.load(Relaxed) != 0
}

/// Whether a local buffer is null or may be on the GPU, in one comparison.
#[inline(always)]
pub fn is_suspect<T>(buffer: *const T) -> bool {
    buffer.addr() <= SUSPECT.load(Relaxed)
}

/// Whether `at` is device memory, symmetric or private.
#[inline]
pub fn is_on_gpu<T>(routine: Routine, at: *const T) -> bool {
    is_open() && Address::local(routine, at.cast()).is_on_gpu()
}

/// Ends the job if `at` is device memory.
#[cold]
pub fn refuse<T>(routine: Routine, at: *const T) {
    if is_on_gpu(routine, at) {
        fail!(
            routine,
            "{at:p} is device memory, which this routine cannot take here"
        );
    }
}

/// Ends the job if a local buffer is null or on the GPU, which is all that can be known about it.
#[inline(always)]
pub fn check_local<T>(routine: Routine, name: &'static str, buffer: *const T) {
    if is_suspect(buffer) {
        check_not_null(routine, name, buffer.cast());
        refuse(routine, buffer);
    }
}

#[cold]
pub fn check_not_null(routine: Routine, name: &str, buffer: *const u8) {
    if buffer.is_null() {
        fail!(routine, "`{name}` is a null pointer")
    }
}

pub fn objects() -> RwLockWriteGuard<'static, BTreeMap<usize, Object>> {
    OBJECTS.write().unwrap_or_else(PoisonError::into_inner)
}

/// Shows `look` the object that holds `len` bytes at `at`, and where in it they start. It ends the job
/// if they only start in one.
pub fn find<R>(
    routine: Routine,
    at: *const u8,
    len: usize,
    look: impl FnOnce(&Object, usize) -> R,
) -> Option<R> {
    let objects = OBJECTS.read().unwrap_or_else(PoisonError::into_inner);
    let (start, object) = objects.range(..=at.addr()).next_back()?;
    let (within, size) = (at.addr() - start, object.size());
    if within < size && len > size - within {
        fail!(
            routine,
            "{len} bytes at {at:p} run past the end of a device object of {size} bytes at {start:#x}"
        );
    }
    (within < size).then(|| look(object, within))
}
