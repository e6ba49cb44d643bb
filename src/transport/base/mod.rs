//! What every layer of the transport shares. Nothing here communicates.

pub(crate) mod batch;
pub(crate) mod completion;
pub(crate) mod context;
pub(crate) mod doorbell;
pub(crate) mod fences;
pub(crate) mod loan;
pub(crate) mod peer;
pub(crate) mod segment;
pub(crate) mod stage;
pub(crate) mod stats;
pub(crate) mod topology;
