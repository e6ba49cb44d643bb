//! Waiting for one-sided operations.

use super::backoff::until;
use super::on::{On, Wait};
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
    pub fn wait_at(&self, what: impl Display, caller: &Location) {
        until(
            Wait::new(On::Network, &|| format!("{what} at {caller}")),
            || self.is_done(),
        );
    }
}
