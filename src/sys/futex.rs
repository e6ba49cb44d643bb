//! Sleeping on a word of memory, which other processes may share.

use std::sync::atomic::AtomicU32;
use std::time::Duration;

use rustix::thread::futex::{self, Flags};

/// Sleeps for at most `limit` if `word` holds `expected`. It may return early for no reason.
pub(crate) fn wait(word: &AtomicU32, expected: u32, limit: Duration) {
    // Each error means that the caller should look again: a change, a signal or the limit.
    let _ = futex::wait(
        word,
        Flags::empty(),
        expected,
        limit.try_into().ok().as_ref(),
    );
}

/// Wakes every thread, of any process, that sleeps on `word`.
pub(crate) fn wake_all(word: &AtomicU32) {
    let _ = futex::wake(word, Flags::empty(), i32::MAX as u32);
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::atomic::Ordering::SeqCst;

    #[test]
    fn a_sleeper_returns_at_its_limit_and_when_it_is_woken() {
        let word = AtomicU32::new(0);
        wait(&word, 0, Duration::from_millis(1));
        std::thread::scope(|scope| {
            let sleeper = scope.spawn(|| {
                while word.load(SeqCst) == 0 {
                    wait(&word, 0, Duration::MAX);
                }
                word.load(SeqCst)
            });
            word.store(7, SeqCst);
            wake_all(&word);
            assert_eq!(sleeper.join().unwrap(), 7);
        });
    }
}
