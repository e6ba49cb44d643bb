//! Reduce-scatter by pairwise exchange, for operators that need the order of the group.
//!
//! **Cost.** n − 1 steps, in each of which a member sends one block.

use super::Edge;
use crate::heap::copy_slice;
use crate::op::Kernel;
use crate::team::collective::Buffers;
use crate::team::collective::buffers::Scratch;
use crate::team::group::Group;

/// Each member ends with the reduction of its own block in the destination. `scratch` is as long
/// as a block.
pub async fn reduce_scatter(
    group: Group<'_>,
    buffers: Buffers<'_>,
    scratch: &mut [u8],
    edge: Edge<'_>,
    kernel: &dyn Kernel,
) {
    let (n, me) = (group.len(), group.me);
    let block = |member| edge(member)..edge(member + 1);
    let theirs = &mut scratch[..block(me).len()];
    if let Some(source) = buffers.source {
        copy_slice(&mut buffers.destination[block(me)], &source[block(me)]);
    }
    // Blocks come from the members before this one and then from those after it, each in
    // descending order. The second lot is reduced apart.
    let mut after = Scratch::new(if me + 1 < n { theirs.len() } else { 0 });
    for distance in 1..n {
        let (to, from) = ((me + distance) % n, (me + n - distance) % n);
        let out = &buffers.input()[block(to)];
        if from == n - 1 {
            group.swap(to, out, from, &mut after).await;
            continue;
        }
        group.swap(to, out, from, theirs).await;
        if from < me {
            kernel.fold_into_later(&mut buffers.destination[block(me)], theirs);
        } else {
            kernel.fold_into_later(&mut after, theirs);
        }
    }
    if me + 1 < n {
        kernel.fold(&mut buffers.destination[block(me)], &after);
    }
}
