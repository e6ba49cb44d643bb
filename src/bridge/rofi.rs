//! What only ROFI's interface needs.

use super::start::Core;
use crate::heap::atomic::{Op, Scalar};
use crate::runtime::{self, Options, Preferences};
use crate::{Result, World};

/// Joins the job with only the heap symmetric, on one of these providers and domains if it can.
/// Collective.
pub fn start_preferring(providers: Vec<String>, domains: Vec<String>) -> Result<(Core, World)> {
    let world = runtime::init_with(Options {
        preferences: Preferences { providers, domains },
        ..Options::default()
    })?;
    Ok((Core::new(&world), world))
}

/// Whether this job can apply an operation that makes sense for a `T`.
pub fn supports<T: Scalar>(op: Op) -> bool {
    runtime::supports::<T>(op)
}
