//! A hash map whose entries are spread over a team: a service for one member's operations, and a
//! mailbox for everybody's updates.

mod handle;
mod key;
mod local;
mod table;

pub use handle::Map;
pub use key::Key;
pub use local::LocalEntries;
