//! Whether a thread of the library keeps polling after a request, in case the next is on its way.
//!
//! That spares a stream of requests its wake-ups. But the thread may share a core with the program, which
//! loses the time, and the scheduler repays it by waking the thread late. So each time in vain is
//! followed by twice as many requests without.

pub(in crate::transport) struct Linger {
    longest_pause: u32,
    /// The requests that go without after the next time in vain.
    pause: u32,
    left: u32,
}

impl Linger {
    pub fn new(longest_pause: u32) -> Self {
        Self {
            longest_pause,
            pause: 0,
            left: 0,
        }
    }

    pub fn is_due(&self) -> bool {
        self.left == 0
    }

    /// Counts a request. `has_paid` says that another came while the thread lingered.
    pub fn note(&mut self, has_paid: bool) {
        if !self.is_due() {
            self.left -= 1;
        } else if has_paid {
            self.pause = 0;
        } else {
            self.left = self.pause;
            self.pause = (2 * self.pause).clamp(1, self.longest_pause);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_lingers_ever_more_seldom_until_that_pays() {
        let mut linger = Linger::new(16);
        let mut lingers = |has_paid| {
            let lingers = linger.is_due();
            linger.note(lingers && has_paid);
            lingers
        };
        let in_vain: Vec<_> = (0..55).filter(|_| lingers(false)).collect();
        assert_eq!(in_vain, [0, 1, 3, 6, 11, 20, 37, 54]);
        assert_eq!((0..26).filter(|_| lingers(true)).count(), 10);
    }
}
