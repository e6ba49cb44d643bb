//! Signals' actions and masks.

use std::ffi::{c_int, c_void};
use std::time::Duration;
use std::{mem, ptr};

/// It may interrupt anything, so it must neither lock nor allocate.
pub type Handler = extern "C" fn(c_int, &libc::siginfo_t, *mut c_void);

/// What a signal does.
#[derive(Clone, Copy)]
pub enum Action {
    /// What the kernel does by itself.
    Default,
    /// Nothing.
    Ignore,
    /// System calls that the handler interrupts are restarted where they can be.
    Call(Handler),
}

/// Sets the action, if one is given, and returns the earlier one's address or constant.
fn swap_action(signal: c_int, action: Option<Action>) -> libc::sighandler_t {
    // SAFETY: zeros are a valid `sigaction`, and a `Handler` has the type that `SA_SIGINFO` asks for.
    unsafe {
        let [mut new, mut old]: [libc::sigaction; 2] = mem::zeroed();
        new.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_NOCLDSTOP;
        new.sa_sigaction = match action {
            None | Some(Action::Default) => libc::SIG_DFL,
            Some(Action::Ignore) => libc::SIG_IGN,
            Some(Action::Call(handler)) => handler as usize,
        };
        libc::sigaction(signal, action.map_or(ptr::null(), |_| &new), &mut old);
        old.sa_sigaction
    }
}

/// Sets what a signal does from now on.
pub fn set_action(signal: c_int, action: Action) {
    swap_action(signal, Some(action));
}

pub(crate) fn is_ignored(signal: c_int) -> bool {
    swap_action(signal, None) == libc::SIG_IGN
}

/// Installs `handler`, unless the program handles or ignores the signal.
pub fn handle_if_default(signal: c_int, handler: Handler) {
    if swap_action(signal, None) == libc::SIG_DFL {
        set_action(signal, Action::Call(handler));
    }
}

pub(crate) fn raise(signal: c_int) {
    // SAFETY: it takes only a number.
    unsafe { libc::raise(signal) };
}

/// Runs a handler's `body`, and hides from the interrupted code what that does to `errno`.
pub(crate) fn keeping_errno(body: impl FnOnce()) {
    let errno = std::io::Error::last_os_error().raw_os_error().unwrap_or(0);
    body();
    // SAFETY: the location is this thread's own.
    unsafe { *libc::__errno_location() = errno };
}

enum Mask<'a> {
    BlockAll,
    UnblockAll,
    /// Blocks or unblocks one signal.
    Set(c_int, bool),
    Restore(&'a libc::sigset_t),
}

/// Changes this thread's mask, and returns the earlier one.
fn swap_mask(change: Mask) -> libc::sigset_t {
    // SAFETY: zeros are the empty set, and both sets outlive the calls.
    unsafe {
        let [mut set, mut before]: [libc::sigset_t; 2] = mem::zeroed();
        let mut how = libc::SIG_SETMASK;
        match change {
            Mask::BlockAll => _ = libc::sigfillset(&mut set),
            Mask::UnblockAll => {}
            Mask::Set(signal, is_blocked) => {
                libc::sigaddset(&mut set, signal);
                how = if is_blocked {
                    libc::SIG_BLOCK
                } else {
                    libc::SIG_UNBLOCK
                };
            }
            Mask::Restore(saved) => set = *saved,
        }
        libc::pthread_sigmask(how, &set, &mut before);
        before
    }
}

/// Runs `body` with every signal blocked. A thread that it spawns keeps them blocked.
pub(crate) fn with_all_blocked<R>(body: impl FnOnce() -> R) -> R {
    struct Restore(libc::sigset_t);
    impl Drop for Restore {
        fn drop(&mut self) {
            swap_mask(Mask::Restore(&self.0));
        }
    }
    let _restore = Restore(swap_mask(Mask::BlockAll));
    body()
}

/// Keeps a signal from this thread, or lets it through again.
pub fn set_blocked(signal: c_int, is_blocked: bool) {
    swap_mask(Mask::Set(signal, is_blocked));
}

/// Lets this thread take every signal.
pub(crate) fn unblock_all() {
    swap_mask(Mask::UnblockAll);
}

/// Has `handler` called after every `period`, in place of any alarm that the program has set.
///
/// It works inside any signal handler, that of `SIGALRM` included.
pub(crate) fn set_alarm(period: Duration, handler: Handler) {
    // Ignoring the signal discards one that is pending from an earlier alarm.
    set_action(libc::SIGALRM, Action::Ignore);
    let period = libc::timeval {
        tv_sec: period.as_secs() as _,
        tv_usec: period.subsec_micros().into(),
    };
    let timer = libc::itimerval {
        it_interval: period,
        it_value: period,
    };
    // SAFETY: `timer` outlives the call, and the earlier one is not asked for.
    unsafe { libc::setitimer(libc::ITIMER_REAL, &timer, ptr::null_mut()) };
    set_action(libc::SIGALRM, Action::Call(handler));
    set_blocked(libc::SIGALRM, false);
}

/// A signal's usual name, such as `SIGKILL`.
pub(crate) fn name(signal: c_int) -> String {
    macro_rules! names {
        ($($name:ident)*) => {
            match signal {
                $(libc::$name => stringify!($name).into(),)*
                _ => format!("signal {signal}"),
            }
        };
    }
    names!(SIGHUP SIGINT SIGQUIT SIGILL SIGTRAP SIGABRT SIGBUS SIGFPE SIGKILL SIGUSR1 SIGSEGV
           SIGUSR2 SIGPIPE SIGALRM SIGTERM SIGXCPU SIGXFSZ SIGSYS)
}
