//! When the progress thread looks in on the program, and when it blocks on the network instead.
//!
//! Blocking answers a request at once, but every message then wakes the thread, even one that the
//! program is about to handle. So it blocks when the program has been away from the library for a
//! whole look. It also blocks as soon as the program leaves a wait, if other PEs have lately needed
//! answers while this one computed, and if it computes for long enough to repay the wake-ups.

use super::transport::Activity;
use std::time::Duration;

/// The longest that a request waits for the thread, if it does not wake it.
pub(super) const LONGEST_NAP: Duration = Duration::from_millis(3);
/// How soon it looks whether a program that has begun to poll has stopped again. The time doubles
/// with each look, so that a program that polls often is seldom interrupted.
const FIRST_LOOK: Duration = Duration::from_micros(250);
/// The same while answers are needed.
const EAGER_LOOK: Duration = Duration::from_micros(60);
/// A program that has not polled for this long gets a first look again.
const ABSENT_AFTER: Duration = Duration::from_millis(20);
/// A request waits less for a program that comes back this soon than the wake-ups would cost it.
const BRIEF_ABSENCE: Duration = Duration::from_micros(400);
/// How long answers count as needed after the last one.
const NEEDED_FOR: Duration = Duration::from_millis(100);

/// The times are those of the transport's clock.
#[derive(Default)]
pub(super) struct Lookout {
    look: Duration,
    program_seen: Option<Duration>,
    needed_until: Duration,
}

impl Lookout {
    /// Notes that the program has been in the library, and returns the time until the next look.
    pub fn saw_program(&mut self, now: Duration, has_blocked: bool) -> Duration {
        let absence = (self.program_seen.replace(now)).map_or(Duration::MAX, |then| now - then);
        if has_blocked && absence < BRIEF_ABSENCE {
            self.needed_until = Duration::ZERO;
        }
        self.look = if has_blocked && now < self.needed_until {
            EAGER_LOOK
        } else if absence > ABSENT_AFTER {
            FIRST_LOOK
        } else {
            (2 * self.look).min(LONGEST_NAP)
        };
        self.look
    }

    /// Notes that the thread has sent something for which another PE was probably waiting.
    pub fn answered(&mut self, now: Duration) {
        self.needed_until = now + NEEDED_FOR;
    }

    pub fn may_block(&self, activity: Activity, now: Duration) -> bool {
        activity == Activity::Nothing || (activity == Activity::Left && now < self.needed_until)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MILLI: Duration = Duration::from_millis(1);

    #[test]
    fn the_thread_blocks_between_waits_only_while_answers_are_needed_and_absences_are_long() {
        let mut lookout = Lookout::default();
        let looks = [1, 2, 3, 4, 5].map(|turn| lookout.saw_program(turn * MILLI, false));
        assert_eq!([looks[0], looks[4]], [FIRST_LOOK, LONGEST_NAP]);
        assert!(!lookout.may_block(Activity::Left, 5 * MILLI));

        lookout.answered(5 * MILLI);
        assert!(lookout.may_block(Activity::Left, 5 * MILLI));
        assert!(!lookout.may_block(Activity::Polled, 5 * MILLI));
        assert!(!lookout.may_block(Activity::Left, 5 * MILLI + NEEDED_FOR));
        assert_eq!(lookout.saw_program(6 * MILLI, true), EAGER_LOOK);

        let soon = 6 * MILLI + BRIEF_ABSENCE / 2;
        assert_eq!(lookout.saw_program(soon, true), 2 * EAGER_LOOK);
        assert!(!lookout.may_block(Activity::Left, soon));
        assert!(lookout.may_block(Activity::Nothing, soon));
    }
}
