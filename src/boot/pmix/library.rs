//! The few types and calls of the PMIx standard's ABI that we use, opened at run time.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::transmute_copy;

use crate::error::{Result, error};
use crate::sys;

pub(super) const TYPE_BOOL: u16 = 1;
pub(super) const TYPE_UINT32: u16 = 14;
pub(super) const TYPE_BYTES: u16 = 27;
pub(super) const SCOPE_GLOBAL: u8 = 3;
/// The status of a non-blocking call that is complete already, and will not call back.
pub(super) const OPERATION_SUCCEEDED: c_int = -157;
/// The rank that stands for the whole job.
pub(super) const WILDCARD: u32 = u32::MAX - 1;

/// `pmix_proc_t`.
#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct Proc {
    pub namespace: [u8; 256],
    pub rank: u32,
}

/// `pmix_value_t`.
#[repr(C)]
pub(super) struct Value {
    pub kind: u16,
    pub data: Data,
}

#[repr(C)]
pub(super) union Data {
    pub flag: bool,
    pub uint32: u32,
    pub bytes: ByteObject,
    /// As large as the largest member that is left out.
    pub room: [usize; 3],
}

/// `pmix_byte_object_t`.
#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct ByteObject {
    pub start: *const u8,
    pub len: usize,
}

/// `pmix_info_t`.
#[repr(C)]
pub(super) struct Info {
    pub key: [u8; 512],
    pub flags: u32,
    pub value: Value,
}

/// `pmix_op_cbfunc_t`.
pub(super) type Callback = unsafe extern "C" fn(c_int, *mut c_void);

pub(super) struct Library {
    pub init: unsafe extern "C" fn(*mut Proc, *mut Info, usize) -> c_int,
    pub put: unsafe extern "C" fn(u8, *const c_char, *mut Value) -> c_int,
    pub commit: unsafe extern "C" fn() -> c_int,
    pub start_fence: unsafe extern "C" fn(
        *const Proc,
        usize,
        *const Info,
        usize,
        Callback,
        *mut c_void,
    ) -> c_int,
    pub get: unsafe extern "C" fn(
        *const Proc,
        *const c_char,
        *const Info,
        usize,
        *mut *mut Value,
    ) -> c_int,
    pub abort: unsafe extern "C" fn(c_int, *const c_char, *mut Proc, usize) -> c_int,
    pub finalize: unsafe extern "C" fn(*const Info, usize) -> c_int,
    error_string: unsafe extern "C" fn(c_int) -> *const c_char,
}

impl Library {
    /// Opens the library for the life of the process. An MPI library shares it, by a use count.
    pub(super) fn open() -> Result<Self> {
        // Some builds' plug-ins need the symbols to be global.
        let handle = sys::library::Library::open(c"libpmix.so.2").map_err(|cause| {
            error!(
                Launch,
                "the launcher offers PMIx, but its library cannot be opened ({cause}); install \
                 it (Debian: libpmix2), or add the launcher's copy to LD_LIBRARY_PATH"
            )
        })?;
        // SAFETY: each field has the type that the PMIx standard gives its function.
        unsafe {
            Ok(Self {
                init: function(handle, c"PMIx_Init")?,
                put: function(handle, c"PMIx_Put")?,
                commit: function(handle, c"PMIx_Commit")?,
                start_fence: function(handle, c"PMIx_Fence_nb")?,
                get: function(handle, c"PMIx_Get")?,
                abort: function(handle, c"PMIx_Abort")?,
                finalize: function(handle, c"PMIx_Finalize")?,
                error_string: function(handle, c"PMIx_Error_string")?,
            })
        }
    }

    /// Turns the status that `call` returned into an error.
    pub(super) fn check(&self, call: &str, status: c_int) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: the function returns a static string for any status.
        let cause = unsafe { CStr::from_ptr((self.error_string)(status)) }.to_string_lossy();
        Err(error!(Launch, "{call} failed with {cause} ({status})"))
    }
}

/// # Safety
/// `F` is the type of a pointer to the function `name`.
unsafe fn function<F>(library: sys::library::Library, name: &CStr) -> Result<F> {
    let missing = || {
        error!(
            Launch,
            "libpmix.so.2 lacks {name:?}; install PMIx 3 or later"
        )
    };
    let address = library.symbol(name).ok_or_else(missing)?;
    // SAFETY: the caller vouches for `F`.
    Ok(unsafe { transmute_copy(&address) })
}
