//! Whether the server spins after a request, in case the next is on its way.
//!
//! That spares a stream of calls its wake-ups. But the server may share a core with the program, which
//! loses the time, and may be what the caller waits for. So each spin in vain is followed by twice as
//! many requests without one.

/// The most requests between two spins.
const LONGEST_PAUSE: u32 = 256;

#[derive(Default)]
pub(super) struct Linger {
    pause: u32,
    left: u32,
}

impl Linger {
    /// Calls `spin` if that is likely to pay. It says whether a request came, and so does this.
    pub fn try_with(&mut self, spin: impl FnOnce() -> bool) -> bool {
        if self.left > 0 {
            self.left -= 1;
            return false;
        }
        let has_paid = spin();
        self.pause = match has_paid {
            true => 0,
            false => (2 * self.pause).clamp(1, LONGEST_PAUSE),
        };
        self.left = self.pause;
        has_paid
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spins_in_vain_become_rare_and_one_that_pays_brings_them_back() {
        let (mut linger, mut spins) = (Linger::default(), 0);
        for _ in 0..2560 {
            linger.try_with(|| {
                spins += 1;
                false
            });
        }
        assert!((10..20).contains(&spins), "{spins}");
        assert!((0..=LONGEST_PAUSE).any(|_| linger.try_with(|| true)));
        assert!((0..10).all(|_| linger.try_with(|| true)));
    }
}
