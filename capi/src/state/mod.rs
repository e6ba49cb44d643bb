//! What the library remembers between calls.

pub mod device;
pub mod global_exit;
pub mod library;
pub mod objects;
pub mod slots;
pub mod team;
pub mod team_handle;
