//! A last word before a signal ends the process.

use super::signal::{Handler, is_ignored, keeping_errno, raise};
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::{mem, ptr};

const FAULTS: [c_int; 5] = [
    libc::SIGSEGV,
    libc::SIGBUS,
    libc::SIGILL,
    libc::SIGFPE,
    libc::SIGABRT,
];
const REQUESTS: [c_int; 3] = [libc::SIGTERM, libc::SIGINT, libc::SIGHUP];

struct DeathWatch {
    first: fn(c_int, bool) -> bool,
    /// The action that each signal had.
    actions: Vec<(c_int, libc::sigaction)>,
}

impl DeathWatch {
    fn earlier(&self, signal: c_int) -> Option<&libc::sigaction> {
        self.actions
            .iter()
            .find(|each| each.0 == signal)
            .map(|each| &each.1)
    }
}

static DEATH_WATCH: OnceLock<DeathWatch> = OnceLock::new();

/// Calls `first(signal, is_fault)` once for each signal that is likely to end the process. If that
/// returns true, the signal then takes the course that it would have taken.
pub(crate) fn before_death(first: fn(c_int, bool) -> bool) {
    // SAFETY: zero is a value of each field, and the handler has the signature that the flags name.
    unsafe {
        let earlier = |signal| {
            let mut action = mem::zeroed();
            libc::sigaction(signal, ptr::null(), &mut action);
            (signal, action)
        };
        let requests = REQUESTS.into_iter().filter(|&signal| !is_ignored(signal));
        let actions = requests.chain(FAULTS).map(earlier).collect();
        let mut ours: libc::sigaction = mem::zeroed();
        ours.sa_sigaction = on_deadly as Handler as usize;
        ours.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK;
        for (signal, _) in &DEATH_WATCH
            .get_or_init(|| DeathWatch { first, actions })
            .actions
        {
            libc::sigaction(*signal, &ours, ptr::null_mut());
        }
    }
}

extern "C" fn on_deadly(signal: c_int, info: &libc::siginfo_t, _: *mut c_void) {
    let watch = DEATH_WATCH.get().expect("it is set before the handler");
    keeping_errno(|| {
        if (watch.first)(signal, FAULTS.contains(&signal)) {
            let action = *watch.earlier(signal).expect("the signal is watched");
            // SAFETY: the signal had this action.
            unsafe { libc::sigaction(signal, &action, ptr::null_mut()) };
            // A real fault comes again when its instruction does.
            if info.si_code <= 0 || REQUESTS.contains(&signal) {
                raise(signal);
            }
        }
    });
}
