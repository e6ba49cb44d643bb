//! Records what a PE does: totals by call site for `SYMHEAP_STATS`, and a timeline for `SYMHEAP_TRACE`.
//!
//! A call opens a [`Span`] on its thread's [ledger]. What the library does inside one of its own calls
//! counts as that call. While recording is off, a span costs one load; puts, gets and atomics within a
//! host have none, since recording sends them down their slow paths.

mod file;
mod ledger;
mod recorder;
mod site;
mod table;

#[cfg(feature = "bridge")]
pub(crate) use recorder::{FIND_CALLER, FindCaller};
pub use recorder::{Span, span};
#[cfg(feature = "bridge")]
pub use site::Caller;
pub use site::json_string;
pub(crate) use {
    file::{clock, create, open},
    recorder::{begin, flush, is_on, start, totals, waited},
    site::{Event, Kind},
    table::{encode, table},
};
