//! Catching segmentation faults, and passing on those that are the program's own.

use std::{mem, ptr};

use super::signal::Handler;

/// What the process did about `SIGSEGV` at some time.
pub(crate) struct SavedAction(libc::sigaction);

impl SavedAction {
    pub(crate) fn current() -> Self {
        // SAFETY: zeros are a valid `sigaction`, and the call only reads the action.
        unsafe {
            let mut action = mem::zeroed();
            libc::sigaction(libc::SIGSEGV, ptr::null(), &mut action);
            Self(action)
        }
    }

    /// Puts the action back, so that it gets this signal once the running handler has returned.
    pub(crate) fn take_over(&self, info: &libc::siginfo_t) {
        // SAFETY: the action came from the kernel, and `raise` has no preconditions.
        unsafe {
            libc::sigaction(libc::SIGSEGV, &self.0, ptr::null_mut());
            // A real fault happens again by itself.
            if address(info).is_none() {
                libc::raise(libc::SIGSEGV);
            }
        }
    }
}

/// Has `handler` called for `SIGSEGV`, on the thread's alternate stack if it has one.
pub(crate) fn handle(handler: Handler) {
    // SAFETY: zeros are a valid `sigaction`, and a `Handler` has the type that `SA_SIGINFO` asks for.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = handler as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART;
        libc::sigaction(libc::SIGSEGV, &action, ptr::null_mut());
    }
}

/// The address that faulted. There is none if a process sent the signal.
pub(crate) fn address(info: &libc::siginfo_t) -> Option<usize> {
    // SAFETY: the kernel fills in the address of a fault, which is what a positive code marks.
    (info.si_code > 0).then(|| unsafe { info.si_addr() }.addr())
}
