//! The wait for one send or receive.

use super::backoff::until;
use super::on::{On, Wait};
use crate::transport::tagged::{Outcome, Request};

/// Returns how the request ended. Until it is matched, the wait depends on the programs that `on`
/// names. From then on it is no fault if they finish, since the bytes may still be under way.
#[inline]
pub(crate) fn outcome(request: &Request, on: On, describe: &dyn Fn() -> String) -> Outcome {
    until(Wait::new(on, describe), || {
        request.outcome().is_some() || request.is_matched()
    });
    until(Wait::new(On::Network, describe), || {
        request.outcome().is_some()
    });
    request.outcome().expect("it was waited for")
}
