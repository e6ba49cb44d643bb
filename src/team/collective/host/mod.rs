//! Collectives by plain copies, for a team on one host: those that [move](moves) data, and those
//! that [fold](folds) it. Both reach the members' memory in one of the two [ways](access).
//!
//! If one returns `false`, it has changed no buffer, and the rest is left to messages. It has run the
//! call's opening round if the team is several members on one host.

mod access;
mod folds;
mod moves;

pub(super) use folds::Fold;
