//! Adds to the environment of a process that may have threads.

use std::ffi::{CString, c_char};
use std::sync::Mutex;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

unsafe extern "C" {
    static mut environ: *mut *mut c_char;
}

/// Every array that was made here, so that a leak check finds none of them lost.
static KEPT: Mutex<Vec<AtomicPtr<*mut c_char>>> = Mutex::new(Vec::new());

/// Sets a variable that is not set. `setenv` may free the array that another thread is reading, so
/// this publishes a longer copy, and leaves the old array as it is.
pub(crate) fn set_default(name: &str, value: &str) {
    let entry = CString::new(format!("{name}={value}")).expect("a default holds no NUL byte");
    let entry = entry.into_raw();
    // SAFETY: the variable lasts for good. Only `setenv` and its like write to it otherwise, and
    // their callers must keep every reader away.
    let current = unsafe { AtomicPtr::from_ptr(&raw mut environ) };
    _ = current.fetch_update(AcqRel, Acquire, |old| {
        if std::env::var_os(name).is_some() {
            return None;
        }
        // SAFETY: an array that is not null ends with a null entry.
        let at = |index| (!old.is_null()).then(|| unsafe { *old.add(index) });
        let entries = (0..).map_while(at).take_while(|entry| !entry.is_null());
        let new: Vec<_> = entries.chain([entry, std::ptr::null_mut()]).collect();
        let new = new.leak().as_mut_ptr();
        KEPT.lock().unwrap().push(AtomicPtr::new(new));
        Some(new)
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn defaults_from_many_threads_are_all_kept_and_replace_nothing() {
        let names = |thread| (0..20).map(move |index| format!("TEST_DEFAULT_{thread}_{index}"));
        std::thread::scope(|scope| {
            for thread in 0..4 {
                scope.spawn(move || names(thread).for_each(|name| set_default(&name, "first")));
            }
        });
        for name in (0..4).flat_map(names) {
            set_default(&name, "second");
            assert_eq!(std::env::var(name).unwrap(), "first");
        }
    }
}
