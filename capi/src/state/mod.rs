//! What the library remembers between calls.

pub mod library;
pub mod objects;
pub mod slots;
pub mod team;
pub mod team_handle;
