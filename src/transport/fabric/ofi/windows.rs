//! Windows: the parts of the device segment that a rail has registered.
//!
//! That segment grows while the job runs, so it cannot have one registration as the host's has.

use super::registration::Registration;
use crate::heap::{Offset, Source};
use std::collections::BTreeMap;

/// By the offset at which each starts. Those lie above all of the host segment's, and as far from
/// each other as the windows' addresses.
#[derive(Default)]
pub(super) struct Windows(pub BTreeMap<usize, Registration>);

impl Windows {
    /// The window that holds an offset, and the position in it.
    #[inline]
    pub fn at(&self, at: Offset) -> Option<(&Registration, Offset)> {
        let (start, window) = self.0.range(..=at.0).next_back()?;
        Some((window, Offset(at.0 - start)))
    }

    /// The window that holds these local bytes.
    #[inline]
    pub fn over(&self, local: Source) -> Option<&Registration> {
        let (start, first) = self.0.first_key_value()?;
        let distance = local
            .as_ptr()
            .addr()
            .checked_sub(first.memory.as_ptr().addr())?;
        let (window, _) = self.at(Offset(start + distance))?;
        window.covers(local).then_some(window)
    }
}
