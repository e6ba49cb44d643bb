//! Recursive doubling, for reductions and scans of short data.
//!
//! **Cost.** About log₂ n steps, each with the whole of the data.

use crate::op::Kernel;
use crate::team::group::Group;
use crate::team::round::{DoublingStep, Takes, doubling};

/// Both partners of a step combine in the order of the group, so all members get the same bits.
/// `scratch` is as long as `data`.
pub fn all_reduce(group: Group, data: &mut [u8], scratch: &mut [u8], kernel: &dyn Kernel) {
    for DoublingStep {
        partner,
        sends,
        takes,
    } in doubling(group.len(), group.me)
    {
        match takes {
            Takes::Nothing => group.send(partner, data),
            Takes::Result => group.receive(partner, data),
            Takes::Part => {
                group.swap(partner, if sends { data } else { &[] }, partner, scratch);
                if partner < group.me {
                    data.swap_with_slice(scratch);
                }
                kernel.fold(data, scratch);
            }
        }
    }
}

/// Hillis and Steele's scan. `data` becomes the inclusive result and, except on member 0, `before`
/// the exclusive one. The buffers are equally long, but `before` is empty if it is not wanted.
pub fn scan(
    group: Group,
    data: &mut [u8],
    before: &mut [u8],
    scratch: &mut [u8],
    kernel: &dyn Kernel,
) {
    let (n, me) = (group.len(), group.me);
    for distance in (0..n.next_power_of_two().ilog2()).map(|bit| 1 << bit) {
        let out = if me + distance < n { &*data } else { &[] };
        let Some(from) = me.checked_sub(distance) else {
            group.send(me + distance, out);
            continue;
        };
        group.swap(me + distance, out, from, scratch);
        kernel.fold_into_later(data, scratch);
        if distance == 1 {
            before.copy_from_slice(&scratch[..before.len()]);
        } else {
            kernel.fold_into_later(before, scratch);
        }
    }
}
