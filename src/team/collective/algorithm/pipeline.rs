//! Data that flows through the group in pieces, each member passing one on while it gets the next.
//!
//! **Cost.** Along a chain, n − 1 steps to fill it, and a member sends each byte once. Down a binary
//! tree, log₂ n steps, and a member sends each byte twice.

use crate::op::Kernel;
use crate::team::collective::buffers::Scratch;
use crate::team::collective::{Buffers, Scan, pieces, whole};
use crate::team::group::Group;

/// The shortest piece.
const PIECE: usize = 128 << 10;

/// Whether a chain of `n` is full for long enough to beat a tree.
pub fn suits_chain(n: usize, len: usize) -> bool {
    n <= 2 || len / PIECE >= n
}

/// The length of a piece. It grows with the data, for as long as filling a chain of `n` takes a small
/// part of the time, since each piece costs a rendezvous.
pub fn piece(n: usize, len: usize) -> usize {
    PIECE * (len / PIECE / (4 * n)).clamp(1, 4)
}

/// Sends the root's input to the others' destinations, and leaves the root's alone.
pub fn broadcast(group: Group, buffers: &mut Buffers, root: usize) {
    let (n, is_root) = (group.len(), group.me == root);
    let len = if is_root {
        buffers.input().len()
    } else {
        buffers.destination.len()
    };
    let fan = if suits_chain(n, len) { 1 } else { 2 };
    let step = if n <= fan + 1 {
        len.max(1)
    } else {
        piece(n, len)
    };
    let (place, member) = ((group.me + n - root) % n, |place| (place + root) % n);
    let children = || (fan * place + 1..n.min(fan * place + 1 + fan)).map(member);
    if is_root {
        for piece in buffers.input().chunks(step) {
            children().for_each(|child| group.send(child, piece));
        }
        return;
    }
    let (parent, mut last) = (member((place - 1) / fan), &[][..]);
    for piece in buffers.destination.chunks_mut(step).chain([&mut [][..]]) {
        let mut children = children();
        match children.next() {
            Some(first) => group.swap(first, last, parent, piece),
            None => group.receive(parent, piece),
        }
        children.for_each(|child| group.send(child, last));
        last = piece;
    }
}

/// A scan along a chain, in pieces of about `step` bytes. Member 0's exclusive result is zeros.
pub fn scan(group: Group, mut buffers: Buffers, scan: Scan, kernel: &dyn Kernel, step: usize) {
    let (me, len) = (group.me, buffers.destination.len());
    let (step, has_next) = (whole(step, kernel.size()).min(len), me + 1 < group.len());
    let mut before = Scratch::new(if me > 0 { step } else { 0 });
    // The inclusive result of the last piece, where the destination does not get that.
    let is_apart = scan == Scan::Exclusive && has_next;
    let mut through = Scratch::new(if is_apart { step } else { 0 });
    // The piece that the next member has yet to get.
    let mut owed = 0..0;
    for range in pieces(len, step).chain(std::iter::once(len..len)) {
        let before = &mut before[..if me > 0 { range.len() } else { 0 }];
        let out = match scan {
            Scan::Inclusive => &buffers.destination[owed],
            Scan::Exclusive => &through[..owed.len()],
        };
        group.swap(me + 1, out, me.wrapping_sub(1), before);
        owed = if has_next { range.clone() } else { 0..0 };
        let mut piece = buffers.part(range);
        if scan == Scan::Inclusive {
            piece.settle();
            kernel.fold_into_later(piece.destination, before);
            continue;
        }
        let through = &mut through[..owed.len()];
        through.copy_from_slice(&piece.input()[..owed.len()]);
        kernel.fold_into_later(through, before);
        match me {
            0 => piece.destination.fill(0),
            _ => piece.destination.copy_from_slice(before),
        }
    }
}
