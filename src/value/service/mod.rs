//! Services: handlers that members register together, and that any member can then call.

mod caller;
mod handle;
mod port;
mod reply;
mod start;

pub use caller::Caller;
pub use handle::{Call, Service};
pub use reply::Reply;
pub(super) use {
    reply::Answer,
    start::{Hold, start},
};
