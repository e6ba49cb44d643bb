//! Broadcast: a [pipeline] among the hosts' heads, then one within each host.

use super::algorithm::pipeline;
use super::{Buffers, fits_round};
use crate::Element;
use crate::team::round::{Collective, Flow};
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

    #[track_caller]
    pub(crate) fn broadcast_bytes(&self, buffers: Buffers, root: usize, origin: Origin) {
        let call = self.broadcast_call(buffers.input().len(), root, origin);
        self.run(call, async |collective| {
            collective.broadcast(buffers, root).await
        });
    }

    #[inline]
    #[track_caller]
    pub(crate) fn broadcast_call(&self, len: usize, root: usize, origin: Origin) -> Call {
        self.check_root(root);
        Call::new(CallKind::Broadcast, origin).with([len, root])
    }
}

impl Collective<'_> {
    /// Only the root may have a source. If it has one, its destination gets a copy too, or is empty.
    pub(crate) async fn broadcast(&mut self, mut buffers: Buffers<'_>, root: usize) {
        let len = buffers.input().len();
        if fits_round(len) {
            let is_root = self.team.my_pe() == root;
            let own = if is_root { buffers.input() } else { &[] };
            let bytes = self.share(len, 0, own.into()).await;
            if !buffers.destination.is_empty() {
                buffers.destination.copy_from_slice(bytes);
            }
        } else if !self.broadcast_on_host(&mut buffers, root).await {
            let levels = self.members().levels(root);
            self.beside_round(Flow::FromRoot, async {
                if let Some(heads) = levels.heads() {
                    pipeline::broadcast(heads, &mut buffers, levels.root).await;
                }
                pipeline::broadcast(levels.host, &mut buffers, levels.head).await;
            })
            .await;
            if !buffers.destination.is_empty() {
                buffers.settle();
            }
        }
    }
}
