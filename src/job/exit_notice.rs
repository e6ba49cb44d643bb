//! How PEs get to run their exit handlers before a launcher kills them without warning.
//!
//! The PE that ends the job writes a word of every other PE. Each of those then gets [`SIGNAL`], whose
//! handler the interface provides: from that PE if it is a neighbour, and otherwise from whichever of its
//! own threads sees the word. After their handlers all [meet](await_others) at the launcher, and not
//! over the network, since the signal may have stopped a thread that holds the progress engine.

#![cfg_attr(not(feature = "bridge"), expect(dead_code))]

use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use super::member::{Member, with_launcher};
use crate::boot::{Watch, let_output_drain};
use crate::error::{Result, error};
use crate::sys::process;

/// It is ignored by default, and few programs have a use for it.
pub const SIGNAL: c_int = libc::SIGURG;

static WORD: OnceLock<&AtomicU64> = OnceLock::new();

/// Has this process signalled once `word` is not 0, unless its launcher gives a warning by itself.
pub fn watch(word: &'static AtomicU64) {
    if !with_launcher(|launcher| launcher.warns_before_killing()) {
        WORD.get_or_init(|| word);
        heed();
    }
}

/// Whether this job's PEs [watch] a word.
pub fn is_in_use() -> bool {
    WORD.get().is_some()
}

/// Tells a process of this host to look at its word.
pub fn send(process: u32) {
    process::kill(process, SIGNAL);
}

/// Signals this process, once, if its word has been written.
pub(crate) fn heed() {
    static HEEDED: AtomicBool = AtomicBool::new(false);
    if WORD.get().is_some_and(|word| word.load(Relaxed) != 0) && !HEEDED.swap(true, Relaxed) {
        send(std::process::id());
    }
}

/// Waits at most `limit` for all PEs to call it, with their output in the launcher's hands. Only an
/// abort may follow.
pub fn await_others(limit: Duration) {
    struct Until(Instant);
    impl Watch for Until {
        fn check(&mut self, _: &mut dyn FnMut() -> Vec<usize>) -> Result<()> {
            let is_early = Instant::now() < self.0;
            is_early
                .then_some(())
                .ok_or_else(|| error!(Launch, "some PE has not come"))
        }
    }
    let mut until = Until(Instant::now() + limit);
    let_output_drain();
    if let Ok(mut launcher) = Member::get().launcher.try_lock() {
        let _ = launcher.allgather(&[0], &mut until);
    }
}
