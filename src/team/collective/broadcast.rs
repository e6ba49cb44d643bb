//! Broadcast: a [pipeline] among the hosts' heads, then one within each host.

use super::algorithm::pipeline;
use super::{Buffers, with_zeros};
use crate::Element;
use crate::team::{Call, CallKind, Origin, Team};

impl Team {
    /// Returns the root's `value` on every member. Collective.
    ///
    /// # Panics
    /// If `root` is not a member's rank.
    #[inline]
    #[track_caller]
    pub fn broadcast<T: Element>(&self, mut value: T, root: usize) -> T {
        self.broadcast_in_place(std::slice::from_mut(&mut value), root);
        value
    }

    /// Copies the root's `values` over every other member's. Collective.
    ///
    /// # Panics
    /// If `root` is not a member's rank.
    #[inline]
    #[track_caller]
    pub fn broadcast_in_place<T: Element>(&self, values: &mut [T], root: usize) {
        self.broadcast_bytes(Buffers::in_place(values), root, Origin::caller());
    }

    /// Only the root's source counts. If it has one, its destination gets a copy too, or is empty.
    #[track_caller]
    pub(crate) fn broadcast_bytes(&self, mut buffers: Buffers, root: usize, origin: Origin) {
        self.check_root(root);
        let is_root = self.my_pe() == root;
        buffers.source = buffers.source.filter(|_| is_root);
        let len = buffers.input().len();
        let call = Call::new(CallKind::Broadcast, origin).with([len, root]);
        self.collective(call, |collective| {
            if self.round_carries(len) {
                with_zeros(len, |bytes| {
                    if is_root {
                        bytes.copy_from_slice(buffers.input());
                    }
                    collective.share(bytes);
                    if !buffers.destination.is_empty() {
                        buffers.destination.copy_from_slice(bytes);
                    }
                });
            } else if !collective.broadcast_on_host(&mut buffers, root) {
                collective.in_levels(root, |levels| {
                    if let Some(heads) = levels.heads {
                        pipeline::broadcast(heads, &mut buffers, levels.root);
                    }
                    pipeline::broadcast(levels.host, &mut buffers, levels.head);
                });
                if !buffers.destination.is_empty() {
                    buffers.settle();
                }
            }
        });
    }
}
