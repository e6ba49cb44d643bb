//! Moves the bytes of a long message once a receive has matched its request to send. The receiver
//! decides how:
//!
//! | sender | bytes move by | copies |
//! | --- | --- | --- |
//! | same host, with cross-memory access | the receiver's read; a sender that is polling writes half | 1 |
//! | same host, destination in the receiver's mapping | the sender's write | 1 |
//! | same host, neither | windows in the receiver's pool, filled and emptied in turn | 2, overlapped |
//! | another host | a tagged send, into a receive that is already posted | the provider's |

mod claim;
mod copy;
mod receive;
mod resume;
mod send;
mod state;

pub(crate) use copy::{Copied, CopyJob};
pub(crate) use state::Rendezvous;
