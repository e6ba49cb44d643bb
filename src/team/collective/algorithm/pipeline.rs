//! Data that flows through the group in pieces, each member passing one on while it gets the next.
//!
//! **Cost.** Along a chain, n − 1 steps to fill it, and a member sends each byte once. Down a binary
//! tree, log₂ n steps, and a member sends each byte twice.

use crate::op::Kernel;
use crate::team::collective::buffers::Scratch;
use crate::team::collective::{Buffers, Scan, pieces, whole};
use crate::team::group::Group;

const PIECE: usize = 128 << 10;

/// Whether a chain of `n` is full for long enough to beat a tree.
pub fn suits_chain(n: usize, len: usize) -> bool {
    n <= 2 || len / PIECE >= n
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
    let step = if n <= fan + 1 { len.max(1) } else { PIECE };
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

/// A scan along a chain. Member 0's exclusive result is zeros.
pub fn scan(group: Group, mut buffers: Buffers, scan: Scan, kernel: &dyn Kernel) {
    let (me, len) = (group.me, buffers.destination.len());
    let step = whole(PIECE, kernel.size()).min(len);
    let (mut before, mut through) = (Scratch::new(step), Scratch::new(step));
    // How much of `through` the next member has yet to get.
    let mut owed = 0;
    for piece in pieces(len, step) {
        let mut piece = buffers.part(piece);
        let len = piece.destination.len();
        let before = &mut before[..if me > 0 { len } else { 0 }];
        group.swap(me + 1, &through[..owed], me.wrapping_sub(1), before);
        owed = if me + 1 < group.len() { len } else { 0 };
        match scan {
            Scan::Inclusive => {
                piece.settle();
                if me > 0 {
                    kernel.fold_into_later(piece.destination, before);
                }
                through[..owed].copy_from_slice(&piece.destination[..owed]);
            }
            Scan::Exclusive => {
                through[..owed].copy_from_slice(&piece.input()[..owed]);
                if me > 0 {
                    kernel.fold_into_later(&mut through[..owed], &before[..owed]);
                    piece.destination.copy_from_slice(before);
                } else {
                    piece.destination.fill(0);
                }
            }
        }
    }
    group.send(me + 1, &through[..owed]);
}
