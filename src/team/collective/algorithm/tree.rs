//! Rooted collectives on a binomial tree, which halves the group again and again.
//!
//! **Cost.** ⌈log₂ n⌉ steps and n − 1 messages. The root moves each byte of a gather or a scatter once,
//! and each of a broadcast or a reduction in every step.
//!
//! **Invariant.** A subtree's members are consecutive. In a gather or a scatter every member has room
//! for all blocks.

use super::Edge;
use crate::op::Kernel;
use crate::team::collective::Buffers;
use crate::team::group::{Group, Swap};
use std::ops::Range;

/// A link to a child or to the parent, and the bytes of the lower end's subtree.
struct Link {
    partner: usize,
    to_child: bool,
    bytes: Range<usize>,
}

/// This member's links, from the root downwards.
fn links(group: Group, edge: Edge, mut root: usize) -> Vec<Link> {
    let (mut span, mut links) = (0..group.len(), Vec::new());
    while span.len() > 1 {
        let middle = span.start.midpoint(span.end);
        let (mut kept, mut given) = (span.start..middle, middle..span.end);
        if given.contains(&root) {
            (kept, given) = (given, kept);
        }
        if group.me == root || group.me == given.start {
            links.push(Link {
                partner: if group.me == root { given.start } else { root },
                to_child: group.me == root,
                bytes: edge(given.start)..edge(given.end),
            });
        }
        (root, span) = if given.contains(&group.me) {
            (given.start, given)
        } else {
            (root, kept)
        };
    }
    links
}

/// Sends the root's input to the others' destinations, and leaves the root's alone.
pub async fn broadcast(group: Group<'_>, buffers: &mut Buffers<'_>, root: usize) {
    let links = links(group, &|_| 0, root);
    if let Some(parent) = links.first().filter(|link| !link.to_child) {
        group.receive(parent.partner, buffers.destination).await;
    }
    let children = links.iter().filter(|link| link.to_child);
    group
        .swap_all(children.map(|child| Swap::send(child.partner, buffers.input().into())))
        .await;
}

/// Leaves the reduction, in the order of the group, as the root's input. The others' destinations are
/// spoilt. `scratch` is as long.
pub async fn reduce(
    group: Group<'_>,
    buffers: &mut Buffers<'_>,
    scratch: &mut [u8],
    kernel: &dyn Kernel,
    root: usize,
) {
    for Link {
        partner, to_child, ..
    } in links(group, &|_| 0, root).into_iter().rev()
    {
        if !to_child {
            return group.send(partner, buffers.input()).await;
        }
        // The first child's part goes straight to the destination, if that is free.
        let (other, is_later) = if let Some(source) = buffers.source.take() {
            group.receive(partner, buffers.destination).await;
            (source, partner < group.me)
        } else {
            group.receive(partner, scratch).await;
            (&*scratch, partner > group.me)
        };
        match is_later {
            true => kernel.fold(buffers.destination, other),
            false => kernel.fold_into_later(buffers.destination, other),
        }
    }
}

pub async fn gather(group: Group<'_>, blocks: &mut [u8], edge: Edge<'_>, root: usize) {
    for link in links(group, edge, root).into_iter().rev() {
        if link.to_child {
            group.receive(link.partner, &mut blocks[link.bytes]).await;
        } else {
            group.send(link.partner, &blocks[link.bytes]).await;
        }
    }
}

pub async fn scatter(group: Group<'_>, blocks: &mut [u8], edge: Edge<'_>, root: usize) {
    for link in links(group, edge, root) {
        if link.to_child {
            group.send(link.partner, &blocks[link.bytes]).await;
        } else {
            group.receive(link.partner, &mut blocks[link.bytes]).await;
        }
    }
}
