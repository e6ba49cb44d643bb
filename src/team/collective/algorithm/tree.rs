//! Gather and scatter by halving the group again and again.
//!
//! **Cost.** ⌈log₂ n⌉ steps; the root moves each byte once.
//!
//! **Invariant.** Every member has room for all blocks, and a subtree's blocks are contiguous.

use super::Edge;
use crate::team::group::Group;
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

pub fn gather(group: Group, blocks: &mut [u8], edge: Edge, root: usize) {
    for link in links(group, edge, root).into_iter().rev() {
        if link.to_child {
            group.receive(link.partner, &mut blocks[link.bytes]);
        } else {
            group.send(link.partner, &blocks[link.bytes]);
        }
    }
}

pub fn scatter(group: Group, blocks: &mut [u8], edge: Edge, root: usize) {
    for link in links(group, edge, root) {
        if link.to_child {
            group.send(link.partner, &blocks[link.bytes]);
        } else {
            group.receive(link.partner, &mut blocks[link.bytes]);
        }
    }
}
