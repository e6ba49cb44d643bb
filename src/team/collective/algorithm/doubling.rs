//! Algorithms that double what a member knows in each step. The reduction is [the round's](doubling).
//!
//! **Cost.** About log₂ n steps. A reduction or a scan sends the whole of the data in each.

use super::Edge;
use crate::heap::{Region, copy_slice};
use crate::op::Kernel;
use crate::team::doubling::{self, Step};
use crate::team::group::{Group, Swap};
use std::ops::Range;

/// `scratch` is as long as `data`.
pub async fn all_reduce(
    group: Group<'_>,
    data: &mut [u8],
    scratch: &mut [u8],
    kernel: &dyn Kernel,
) {
    let mut fold = |earlier: &mut [u8], later: &[u8]| kernel.fold(earlier, later);
    doubling::all_reduce(group, data, scratch, &|_, _| {}, &mut fold).await;
}

/// Each member starts with its own block and ends with all. It takes the round's path, but sends some
/// blocks back to where they came from unless n is a power of two.
pub async fn allgather(group: Group<'_>, blocks: &mut [u8], edge: Edge<'_>) {
    let blocks = Region::from(blocks);
    let of = |members: Range<usize>| blocks.slice(edge(members.start)..edge(members.end));
    for Step {
        partner,
        gives,
        gets,
    } in doubling::steps(group.len(), group.me, group.per_core)
    {
        group
            .perform(Swap::with(partner, of(gives).source(), of(gets)))
            .await;
    }
}

/// Hillis and Steele's scan. `data` becomes the inclusive result and, except on member 0, `before`
/// the exclusive one. The buffers are equally long, but `before` is empty if it is not wanted.
pub async fn scan(
    group: Group<'_>,
    data: &mut [u8],
    before: &mut [u8],
    scratch: &mut [u8],
    kernel: &dyn Kernel,
) {
    let (n, me) = (group.len(), group.me);
    for distance in (0..n.next_power_of_two().ilog2()).map(|bit| 1 << bit) {
        let out = if me + distance < n { &*data } else { &[] };
        let Some(from) = me.checked_sub(distance) else {
            group.send(me + distance, out).await;
            continue;
        };
        group.swap(me + distance, out, from, scratch).await;
        kernel.fold_into_later(data, scratch);
        if distance == 1 {
            let len = before.len();
            copy_slice(before, &scratch[..len]);
        } else {
            kernel.fold_into_later(before, scratch);
        }
    }
}
