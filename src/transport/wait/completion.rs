//! Waiting for one-sided operations.

use super::backoff::until;
use super::on::{On, Wait};
use crate::origin::Origin;
use crate::trace::{self, Event, Kind};
use crate::transport::base::completion::Completion;
use std::fmt::Display;
use std::panic::Location;

impl Completion {
    /// `what` names the operations, for the report of a stuck wait.
    #[inline]
    #[track_caller]
    pub fn wait(&self, what: impl Display) {
        self.wait_at(what, Location::caller());
    }

    #[inline]
    pub fn wait_at(&self, what: impl Display, caller: &'static Location<'static>) {
        if self.is_done() {
            return;
        }
        let _span = trace::begin(|| {
            Event::new(
                Kind::Transfer,
                "a wait for completion",
                Origin::Source(caller),
            )
        });
        until(
            Wait::new(On::Network, &|| format!("{what} at {caller}")),
            || self.is_done(),
        );
    }
}
