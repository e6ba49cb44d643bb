//! What is queued for and in flight to each PE, and the rules for what may leave next.

mod state;
mod table;
#[cfg(test)]
mod tests;

pub(super) use state::{Next, Rules};
pub(super) use table::Links;
