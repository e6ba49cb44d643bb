//! The one wait loop. It drives progress and backs off, and a watchdog ends it if it cannot end.

mod backoff;
mod completion;
pub(crate) mod finalize;
mod on;
pub(crate) mod request;
mod starvation;
pub(crate) mod steps;
#[cfg(test)]
mod tests;
mod watchdog;

pub(crate) use backoff::{for_value, test, until};
pub(crate) use on::{On, Wait};
#[cfg(feature = "cuda")]
pub(crate) use watchdog::ALSO_CHECK;
