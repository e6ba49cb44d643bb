//! What a wait is for.

use crate::job::Pe;
use crate::transport::base::doorbell::Doorbell;
use crate::transport::base::peer::Peer;

/// Who can end a wait.
#[derive(Clone, Copy)]
pub(crate) enum On<'a> {
    /// The library on other PEs, whatever their programs do.
    Network,
    /// The program on a PE of this host, by a store after which some PE rings the doorbell.
    Neighbour(Pe, Doorbell),
    /// The program on one PE, by a message.
    Sender(Pe),
    /// The program on any of these PEs, or on this one.
    Members(&'a [&'static Peer]),
    /// The program on the PE that holds the lock with this token.
    Holder(u64),
    /// The program on any PE.
    Anyone,
}

pub(crate) struct Wait<'a> {
    pub(super) on: On<'a>,
    /// Completes "has waited 5 s for ...".
    pub(super) describe: &'a dyn Fn() -> String,
}

impl<'a> Wait<'a> {
    #[inline(always)]
    pub fn new(on: On<'a>, describe: &'a dyn Fn() -> String) -> Self {
        Self { on, describe }
    }
}
