//! Shared libraries that are found at run time.

use std::ffi::{CStr, c_void};
use std::ptr::NonNull;

/// NVIDIA's driver.
pub(crate) const CUDA: &CStr = c"libcuda.so.1";

/// A place to look for symbols. It stays loaded for the life of the process.
#[derive(Clone, Copy)]
pub(crate) struct Library(*mut c_void);

impl Library {
    /// The program, and the libraries whose symbols are global.
    pub(crate) const GLOBAL: Self = Self(libc::RTLD_DEFAULT);

    /// Loads a library and makes its symbols global, or returns the loader's complaint.
    pub(crate) fn open(name: &CStr) -> Result<Self, String> {
        // SAFETY: the name ends in a NUL. After a failure `dlerror` has a string, which is copied.
        unsafe {
            match libc::dlopen(name.as_ptr(), libc::RTLD_NOW | libc::RTLD_GLOBAL) {
                handle if !handle.is_null() => Ok(Self(handle)),
                _ => Err(CStr::from_ptr(libc::dlerror()).to_string_lossy().into()),
            }
        }
    }

    /// Whether the process has loaded a library already.
    pub(crate) fn is_loaded(name: &CStr) -> bool {
        // SAFETY: the name ends in a NUL, and no code of the library runs.
        !unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) }.is_null()
    }

    pub(crate) fn symbol(self, name: &CStr) -> Option<NonNull<c_void>> {
        // SAFETY: the handle is never closed, and `name` ends in a NUL.
        NonNull::new(unsafe { libc::dlsym(self.0, name.as_ptr()) })
    }
}
