//! How a routine refuses a call, and gives a result.

/// The name of the C routine that is running, for messages. It is thin, to fit one register.
pub type Routine = &'static &'static str;

/// Ends the job with a message that names the routine and this PE.
macro_rules! fail {
    ($routine:expr, $($format:tt)*) => {
        symheap::bridge::fatal(format_args!("{}: {}", $routine, format_args!($($format)*)))
    };
}
pub(crate) use fail;

/// Stores a result through a pointer from C.
pub unsafe fn give<T>(routine: Routine, name: &str, to: *mut T, value: T) {
    if to.is_null() {
        fail!(routine, "`{name}` is a null pointer");
    }
    // SAFETY: the crate's conditions.
    unsafe { to.write(value) }
}
