//! The libfabric 1.17 types that symheap uses, and a loader that opens the library at run time.
//!
//! libfabric exports a handful of functions; everything else is reached through the tables that
//! hang off its objects. `regenerate.sh` rewrites the types from the headers.

#[allow(
    missing_docs,
    nonstandard_style,
    clippy::all,
    clippy::undocumented_unsafe_blocks
)]
mod bindings;

pub use bindings::*;

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::{MaybeUninit, transmute_copy};
use std::ptr;
use std::sync::OnceLock;

/// The version to ask for. A newer one would let the library write past these structs.
pub const API_VERSION: u32 = 1 << 16 | 17;

type GetInfo = unsafe extern "C" fn(
    version: u32,
    node: *const c_char,
    service: *const c_char,
    flags: u64,
    hints: *const fi_info,
    found: *mut *mut fi_info,
) -> c_int;

/// The functions that libfabric exports.
#[non_exhaustive]
pub struct Library {
    /// `fi_getinfo(3)`.
    pub getinfo: GetInfo,
    /// `fi_dupinfo(3)`.
    pub dupinfo: unsafe extern "C" fn(*const fi_info) -> *mut fi_info,
    /// `fi_freeinfo(3)`.
    pub freeinfo: unsafe extern "C" fn(*mut fi_info),
    /// `fi_fabric(3)`.
    pub fabric:
        unsafe extern "C" fn(*mut fi_fabric_attr, *mut *mut fid_fabric, *mut c_void) -> c_int,
    /// `fi_version(3)`.
    pub version: extern "C" fn() -> u32,
    /// `fi_strerror(3)`.
    pub strerror: unsafe extern "C" fn(c_int) -> *const c_char,
}

/// Opens `libfabric.so.1`, once. The error is the dynamic loader's message.
pub fn load() -> Result<&'static Library, &'static str> {
    static LIBRARY: OnceLock<Result<Library, String>> = OnceLock::new();
    LIBRARY.get_or_init(open).as_ref().map_err(String::as_str)
}

fn open() -> Result<Library, String> {
    // SAFETY: the name is a C string, and the library's constructors need nothing from us.
    let handle = keeping_signal_handlers(|| unsafe {
        libc::dlopen(c"libfabric.so.1".as_ptr(), libc::RTLD_NOW)
    });
    if handle.is_null() {
        return Err(loader_message());
    }
    // SAFETY: each field has the type that this version of the symbol has in the 1.17 headers.
    unsafe {
        Ok(Library {
            getinfo: symbol(handle, c"fi_getinfo", c"FABRIC_1.3")?,
            dupinfo: symbol(handle, c"fi_dupinfo", c"FABRIC_1.3")?,
            freeinfo: symbol(handle, c"fi_freeinfo", c"FABRIC_1.3")?,
            fabric: symbol(handle, c"fi_fabric", c"FABRIC_1.1")?,
            version: symbol(handle, c"fi_version", c"FABRIC_1.0")?,
            strerror: symbol(handle, c"fi_strerror", c"FABRIC_1.0")?,
        })
    }
}

/// Debian's build pulls in a library whose constructor takes over these signals and turns them
/// into exit status 1. Its switch is an environment variable, which a threaded process cannot set.
fn keeping_signal_handlers<R>(load: impl FnOnce() -> R) -> R {
    use libc::{SIGABRT, SIGBUS, SIGILL, SIGINT, SIGSEGV, SIGTERM};
    let saved = [SIGINT, SIGTERM, SIGABRT, SIGSEGV, SIGBUS, SIGILL].map(|signal| {
        let mut action = MaybeUninit::<libc::sigaction>::zeroed();
        // SAFETY: this only reads the disposition of a valid signal into `action`.
        unsafe { libc::sigaction(signal, ptr::null(), action.as_mut_ptr()) };
        (signal, action)
    });
    let result = load();
    for (signal, action) in saved {
        // SAFETY: `action` is the disposition that the signal had a moment ago.
        unsafe { libc::sigaction(signal, action.as_ptr(), ptr::null_mut()) };
    }
    result
}

/// # Safety
/// `handle` is an open library, and `F` is the function pointer type of the symbol.
unsafe fn symbol<F>(handle: *mut c_void, name: &CStr, version: &CStr) -> Result<F, String> {
    // SAFETY: the handle is open and both names are C strings.
    let address = unsafe { libc::dlvsym(handle, name.as_ptr(), version.as_ptr()) };
    if address.is_null() {
        return Err(loader_message());
    }
    // SAFETY: the caller vouches for the type.
    Ok(unsafe { transmute_copy(&address) })
}

fn loader_message() -> String {
    // SAFETY: `dlerror` returns null or a C string that lasts until this thread's next call.
    unsafe {
        let message = libc::dlerror();
        if message.is_null() {
            return "unknown error".into();
        }
        CStr::from_ptr(message).to_string_lossy().into_owned()
    }
}
