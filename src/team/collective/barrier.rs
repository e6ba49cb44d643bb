//! Barriers. **Cost:** one round.

use crate::team::{Call, CallKind, Origin, Team};
use crate::trace;
use crate::transport::{self, Contexts};

impl Team {
    /// Completes this PE's puts and atomics, on every context, and waits until all members have
    /// done the same. Collective.
    #[inline]
    #[track_caller]
    pub fn barrier(&self) {
        self.barrier_as(Call::new(CallKind::Barrier, Origin::caller()));
    }

    #[inline]
    #[track_caller]
    pub(crate) fn barrier_as(&self, call: Call) {
        let _span = trace::begin(|| self.event(&call));
        transport::quiet(Contexts::ALL);
        self.empty_round(call);
        crate::team::alloc::give_back_dropped(self);
    }

    /// Waits until all members have called it, without completing any operation. What this PE has
    /// buffered leaves first. Collective.
    #[inline]
    #[track_caller]
    pub fn sync(&self) {
        self.sync_as(Call::new(CallKind::Sync, Origin::caller()));
    }

    #[inline]
    #[track_caller]
    pub(crate) fn sync_as(&self, call: Call) {
        transport::flush();
        self.empty_round(call);
    }
}
