//! Exchanges with a fixed set of partners: the mechanism, which ghost cells use too, and halo plans.

mod exchange;
mod pairs;
mod plan;

#[cfg(feature = "ndarray")]
pub(crate) use exchange::{Direction, Exchange, Link, element_fact, meanwhile};
pub use plan::Halo;
