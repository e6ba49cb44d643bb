//! libfabric.

pub(crate) mod object;
pub(crate) mod provider;
pub(crate) mod rail;

pub(crate) use provider::{Provider, describe};
