//! Barriers. **Cost:** one round.

use crate::team::{Call, Kind, Origin, Team};
use crate::transport::{self, Contexts};

impl Team {
    /// Completes this PE's puts and atomics, on every context, and waits until all members have
    /// done the same. Collective.
    #[inline]
    #[track_caller]
    pub fn barrier(&self) {
        self.quiet_and_meet(Call::new(Kind::Barrier, Origin::caller()));
    }

    #[inline]
    #[track_caller]
    pub(crate) fn quiet_and_meet(&self, call: Call) {
        transport::quiet(Contexts::ALL);
        self.meet(call);
        crate::team::alloc::give_back_dropped(self);
    }

    /// Waits until all members have called it, without completing any operation. Collective.
    #[inline]
    #[track_caller]
    pub fn sync(&self) {
        self.meet(Call::new(Kind::Sync, Origin::caller()));
    }
}
