//! Bruck's pattern, in which members talk to those 1, 2, 4, … places on, round the group.
//!
//! **Cost.** ⌈log₂ n⌉ steps. In `allgather` and `reduce_scatter` a member sends n − 1 blocks, which
//! is the least possible; in `all_to_all` it sends half of them in each step.
//!
//! **Invariant.** Blocks stay in their places, so a run that wraps round is two messages.

use super::Edge;
use crate::heap::{Region, copy_slice};
use crate::op::Kernel;
use crate::team::collective::Buffers;
use crate::team::collective::buffers::Scratch;
use crate::team::group::{Group, Swap};
use std::ops::Range;

fn distances(n: usize) -> impl DoubleEndedIterator<Item = usize> {
    (0..n.next_power_of_two().ilog2()).map(|bit| 1 << bit)
}

/// The bytes of `count` blocks from `first` on: before and after wrapping round.
fn run(n: usize, edge: Edge, first: usize, count: usize) -> [Range<usize>; 2] {
    let first = first % n;
    [
        edge(first)..edge(n.min(first + count)),
        edge(0)..edge((first + count).saturating_sub(n)),
    ]
}

/// Each member starts with its own block and ends with all.
pub async fn allgather(group: Group<'_>, blocks: &mut [u8], edge: Edge<'_>) {
    let (n, me, blocks) = (group.len(), group.me, Region::from(blocks));
    for distance in distances(n) {
        let count = distance.min(n - distance);
        let (known, new) = (run(n, edge, me, count), run(n, edge, me + distance, count));
        group
            .swap_all(known.into_iter().zip(new).map(|(known, new)| Swap {
                to: (me + n - distance) % n,
                out: blocks.slice(known).source(),
                from: (me + distance) % n,
                into: blocks.slice(new),
            }))
            .await;
    }
}

/// `allgather` backwards: each member ends with the reduction of its own block in the destination,
/// whose other blocks are spoilt. `scratch` is as long as the destination. The operator must commute.
pub async fn reduce_scatter(
    group: Group<'_>,
    buffers: Buffers<'_>,
    scratch: &mut [u8],
    edge: Edge<'_>,
    kernel: &dyn Kernel,
) {
    let (n, me) = (group.len(), group.me);
    let Buffers {
        mut source,
        destination: blocks,
    } = buffers;
    for distance in distances(n).rev() {
        let count = distance.min(n - distance);
        let (to, from) = ((me + distance) % n, (me + n - distance) % n);
        let (given, kept) = (run(n, edge, to, count), run(n, edge, me, count));
        for (given, kept) in given.into_iter().zip(kept) {
            if let Some(source) = source {
                group
                    .swap(to, &source[given], from, &mut blocks[kept.clone()])
                    .await;
                kernel.fold(&mut blocks[kept.clone()], &source[kept]);
            } else {
                let theirs = &mut scratch[..kept.len()];
                group.swap(to, &blocks[given], from, theirs).await;
                kernel.fold(&mut blocks[kept], theirs);
            }
        }
        if let Some(source) = source.take() {
            for untouched in run(n, edge, me + count, distance - count) {
                copy_slice(&mut blocks[untouched.clone()], &source[untouched]);
            }
        }
    }
    if let Some(source) = source {
        copy_slice(blocks, source);
    }
}

/// Block `j` of member `i` becomes block `i` of member `j`. Blocks are equal, and not empty.
pub async fn all_to_all(group: Group<'_>, blocks: &mut [u8]) {
    let (n, me) = (group.len(), group.me);
    let len = blocks.len() / n;
    // The block that has `ahead` places to go in all moves in the steps of that number's bits.
    let block = |ahead: usize| (me + ahead) % n * len..(me + ahead) % n * len + len;
    let mut scratch = Scratch::new(n / 2 * 2 * len);
    let (out, into) = scratch.split_at_mut(n / 2 * len);
    for distance in distances(n) {
        let moving = || (1..n).filter(|ahead| ahead & distance != 0).map(block);
        let total = moving().count() * len;
        for (slot, block) in out.chunks_mut(len).zip(moving()) {
            copy_slice(slot, &blocks[block]);
        }
        let (to, from) = ((me + distance) % n, (me + n - distance) % n);
        group
            .swap(to, &out[..total], from, &mut into[..total])
            .await;
        for (slot, block) in into.chunks(len).zip(moving()) {
            copy_slice(&mut blocks[block], slot);
        }
    }
    for ahead in 1..n.div_ceil(2) {
        let [a, b] =
            (blocks.get_disjoint_mut([block(ahead), block(n - ahead)])).expect("the blocks differ");
        a.swap_with_slice(b);
    }
}
