//! Irregular programs: one index space over a team, batches of scattered operations, and mailboxes.

mod batch;
mod distribution;
mod global;
mod mailbox;

pub use distribution::Distribution;
pub use global::Global;
pub use mailbox::{Mailbox, Outbox};
#[cfg(feature = "serde")]
pub(crate) use mailbox::{Progress, TerminationDetector, Throttle, Totals};
