//! Reductions by messages: to each host's head, among the heads, and back out within each host. If
//! that would break the order that the operator needs, the team works as one level.

use super::algorithm::{bruck, doubling, pairwise, pipeline, tree};
use super::buffers::Scratch;
use super::levels::{Levels, Members};
use super::{Buffers, SEGMENT, pieces, whole};
use crate::op::Kernel;
use crate::team::group::Group;

/// Up to this length, half as many steps are worth more than fewer bytes.
const DOUBLING: usize = 16 << 10;
/// The same for two members, which send as many bytes either way, and only combine twice as many.
const DOUBLING_OF_TWO: usize = 64 << 10;
/// The shortest block that is worth a step of the pairwise exchange.
const PAIRWISE: usize = 4 << 10;
/// The shortest block that is worth its own messages where hosts share cores.
const CROWDED: usize = 32 << 10;

/// One member's side of a reduction, which works on one segment after another.
pub(super) struct Reducer<'a> {
    levels: Levels<'a>,
    is_one_level: bool,
    segment: usize,
    folder: Folder<'a>,
}

/// Reduces one segment in one group.
struct Folder<'a> {
    kernel: &'a dyn Kernel,
    scratch: Scratch,
}

impl<'a> Reducer<'a> {
    pub fn new(members: Members<'a>, kernel: &'a dyn Kernel, len: usize, root: usize) -> Self {
        let levels = match members.team.is_in_host_order() || kernel.commutes() {
            true => members.levels(root),
            false => members.one_level(root),
        };
        let segment = whole(SEGMENT, kernel.size()).min(len);
        let scratch = Scratch::new(segment);
        Self {
            is_one_level: levels.host.len() == members.team.n_pes(),
            levels,
            segment,
            folder: Folder { kernel, scratch },
        }
    }

    pub async fn for_all(mut self, mut buffers: Buffers<'_>) {
        let (levels, folder) = (&self.levels, &mut self.folder);
        for segment in pieces(buffers.destination.len(), self.segment) {
            let mut buffers = buffers.part(segment);
            if self.is_one_level {
                folder.for_all(levels.host, &mut buffers).await;
                continue;
            }
            folder
                .for_root(levels.host, &mut buffers, levels.head)
                .await;
            if let Some(heads) = levels.heads() {
                folder.for_all(heads, &mut buffers).await;
            }
            buffers.source = None;
            pipeline::broadcast(levels.host, &mut buffers, levels.head).await;
        }
    }

    pub async fn for_root(mut self, values: &mut [u8], is_root: bool) {
        let (levels, folder) = (&self.levels, &mut self.folder);
        let mut partial = Scratch::new(if is_root { 0 } else { self.segment });
        for segment in values.chunks_mut(self.segment) {
            let mut buffers = if is_root {
                Buffers::in_place(segment)
            } else {
                Buffers::apart(segment, &mut partial[..segment.len()])
            };
            folder
                .for_root(levels.host, &mut buffers, levels.head)
                .await;
            if let Some(heads) = levels.heads() {
                folder.for_root(heads, &mut buffers, levels.root).await;
            }
        }
    }
}

impl Folder<'_> {
    /// Leaves each member with one block of the result, and says where the blocks lie.
    async fn scatter(
        &mut self,
        group: Group<'_>,
        buffers: &mut Buffers<'_>,
    ) -> impl Fn(usize) -> usize + use<> {
        let (n, size, len) = (group.len(), self.kernel.size(), buffers.destination.len());
        let edge = move |member| len / size * member / n * size;
        let (all, scratch) = (buffers.part(0..len), &mut self.scratch);
        if self.kernel.commutes() {
            bruck::reduce_scatter(group, all, scratch, &edge, self.kernel).await;
        } else {
            pairwise::reduce_scatter(group, all, scratch, &edge, self.kernel).await;
        }
        buffers.source = None;
        edge
    }

    /// Whether a reduce-scatter of `len` bytes is worth its steps.
    fn suits_scatter(&self, group: Group, len: usize) -> bool {
        let pairwise = !self.kernel.commutes() && group.len() > 2;
        len > DOUBLING
            && (!pairwise || len >= PAIRWISE * group.len())
            && (!group.is_crowded() || len >= CROWDED * group.len())
    }

    async fn for_all(&mut self, group: Group<'_>, buffers: &mut Buffers<'_>) {
        let len = buffers.destination.len();
        if self.suits_scatter(group, len) && (group.len() != 2 || len > DOUBLING_OF_TWO) {
            let edge = self.scatter(group, buffers).await;
            bruck::allgather(group, buffers.destination, &edge).await;
        } else {
            buffers.settle();
            let scratch = &mut self.scratch[..len];
            doubling::all_reduce(group, buffers.destination, scratch, self.kernel).await;
        }
    }

    /// Makes the result the root's input.
    async fn for_root(&mut self, group: Group<'_>, buffers: &mut Buffers<'_>, root: usize) {
        let len = buffers.destination.len();
        if self.suits_scatter(group, len) && group.len() > 2 && !group.is_crowded() {
            let edge = self.scatter(group, buffers).await;
            tree::gather(group, buffers.destination, &edge, root).await;
        } else {
            tree::reduce(group, buffers, &mut self.scratch[..len], self.kernel, root).await;
        }
    }
}
