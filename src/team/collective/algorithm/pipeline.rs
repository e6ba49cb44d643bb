//! Data that flows through the group in pieces, each member passing one on while it gets the next.
//!
//! **Cost.** Along a chain, n − 1 steps to fill it, and a member sends each byte once. Down a binary
//! tree, log₂ n steps, and a member sends each byte twice.

use super::tree;
use crate::heap::copy_slice;
use crate::op::Kernel;
use crate::team::collective::buffers::Scratch;
use crate::team::collective::{Buffers, SEGMENT, Scan, pieces, whole};
use crate::team::group::Group;

/// The shortest piece.
const PIECE: usize = 128 << 10;

/// Whether a chain of `n` is full for long enough to beat a tree.
pub fn suits_chain(n: usize, len: usize) -> bool {
    n <= 2 || len / PIECE >= n
}

/// The length of a piece. It grows with the data, for as long as filling a chain takes a small part of
/// the time, since each piece costs a rendezvous.
pub fn piece(group: Group, len: usize) -> usize {
    match group.len() <= 2 || group.is_crowded() {
        true => SEGMENT,
        false => PIECE * (len / PIECE / (4 * group.len())).clamp(1, 4),
    }
}

/// Sends the root's input to the others' destinations, and leaves the root's alone. Data that gains
/// nothing from pieces goes whole, down a [tree].
pub async fn broadcast(group: Group<'_>, buffers: &mut Buffers<'_>, root: usize) {
    let (n, is_root) = (group.len(), group.me == root);
    let len = if is_root {
        buffers.input().len()
    } else {
        buffers.destination.len()
    };
    if len <= PIECE || n <= 3 && !suits_chain(n, len) || n == 2 || group.is_crowded() {
        return tree::broadcast(group, buffers, root).await;
    }
    let (fan, step) = (if suits_chain(n, len) { 1 } else { 2 }, piece(group, len));
    let (place, member) = ((group.me + n - root) % n, |place| (place + root) % n);
    let children = || (fan * place + 1..n.min(fan * place + 1 + fan)).map(member);
    if is_root {
        for piece in buffers.input().chunks(step) {
            for child in children() {
                group.send(child, piece).await;
            }
        }
        return;
    }
    let (parent, mut last) = (member((place - 1) / fan), &[][..]);
    for piece in buffers.destination.chunks_mut(step).chain([&mut [][..]]) {
        let mut children = children();
        match children.next() {
            Some(first) => group.swap(first, last, parent, piece).await,
            None => group.receive(parent, piece).await,
        }
        for child in children {
            group.send(child, last).await;
        }
        last = piece;
    }
}

/// A scan along a chain, in pieces of about `step` bytes. Member 0's exclusive result is zeros.
pub async fn scan(
    group: Group<'_>,
    mut buffers: Buffers<'_>,
    scan: Scan,
    kernel: &dyn Kernel,
    step: usize,
) {
    let (me, len) = (group.me, buffers.destination.len());
    let (step, has_next) = (whole(step, kernel.size()).min(len), me + 1 < group.len());
    if me == 0 {
        for piece in buffers.input().chunks(step).filter(|_| has_next) {
            group.send(1, piece).await;
        }
        return match scan {
            Scan::Inclusive => buffers.settle(),
            Scan::Exclusive => buffers.destination.fill(0),
        };
    }
    // What comes from the members before this one goes straight to the destination, if that is free.
    let is_in_place = buffers.source.is_none();
    let mut before = Scratch::new(if is_in_place { step } else { 0 });
    // The inclusive result of the last piece, where the destination does not get that.
    let is_apart = scan == Scan::Exclusive && has_next;
    let mut through = Scratch::new(if is_apart { step } else { 0 });
    // The length of the piece that the next member has yet to get.
    let mut owed = 0;
    for range in pieces(len, step).chain(std::iter::once(len..len)) {
        let (done, rest) = buffers.destination.split_at_mut(range.start);
        let piece = &mut rest[..range.len()];
        let out = match scan {
            Scan::Inclusive => &done[done.len() - owed..],
            Scan::Exclusive => &through[..owed],
        };
        let source = buffers.source.map(|source| &source[range]);
        let before = &mut before[..if is_in_place { piece.len() } else { 0 }];
        group
            .swap(
                me + 1,
                out,
                me - 1,
                if is_in_place { before } else { piece },
            )
            .await;
        owed = if has_next { piece.len() } else { 0 };
        match (scan, source) {
            (Scan::Inclusive, Some(source)) => kernel.fold(piece, source),
            (Scan::Inclusive, None) => kernel.fold_into_later(piece, before),
            (Scan::Exclusive, _) => {
                let through = &mut through[..owed];
                copy_slice(through, &source.unwrap_or(piece)[..owed]);
                copy_slice(&mut piece[..before.len()], before);
                kernel.fold_into_later(through, piece);
            }
        }
    }
}
