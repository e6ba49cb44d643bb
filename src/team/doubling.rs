//! Recursive doubling: the pattern of a round between hosts, and of the data that travels beside one.
//!
//! **Cost.** log₂ n steps, in each of which every member sends a message, and two more unless n is a
//! power of two. Where members share cores, they first hand their parts up a binomial tree until one
//! is left for each core, and the result comes back down it. That takes fewer messages in all.

use super::group::Group;
use std::ops::Range;

/// An exchange with one partner. Each range is of the members whose parts go that way, and may be
/// empty.
pub(super) struct Step {
    pub partner: usize,
    pub gives: Range<usize>,
    pub gets: Range<usize>,
}

/// The steps of member `me` of `n`. Of the first members, as many as `n` exceeds a power of two by
/// hand their part to their neighbour; each of the rest has a *seat*.
pub(super) fn steps(n: usize, me: usize, per_core: usize) -> impl Iterator<Item = Step> {
    let (bits, extra) = (n.ilog2(), n - (1 << n.ilog2()));
    let (paired, has_seat) = (me < 2 * extra, me >= 2 * extra || me.is_multiple_of(2));
    let seat = if paired { me / 2 } else { me - extra };
    let occupant = move |seat: usize| seat + seat.min(extra);
    // The members behind the block of seats that a seat belongs to before the step for `bit`.
    let behind = move |seat: usize, bit: u32| {
        occupant(seat >> bit << bit)..occupant(((seat >> bit) + 1) << bit)
    };
    let across = move |bit: u32| Step {
        partner: occupant(seat ^ 1 << bit),
        gives: behind(seat, bit),
        gets: behind(seat ^ 1 << bit, bit),
    };
    let with_neighbour = move || {
        paired.then_some(Step {
            partner: me ^ 1,
            gives: me..me + 1,
            gets: me ^ 1..(me ^ 1) + 1,
        })
    };
    let tree = per_core.ilog2().min(bits.saturating_sub(1));
    let climbs = if has_seat {
        tree.min(seat.trailing_zeros() + 1)
    } else {
        0
    };
    let doubles = has_seat && seat.trailing_zeros() >= tree;
    let links = move || with_neighbour().into_iter().chain((0..climbs).map(across));
    let upwards = links().map(move |step| match step.partner < me {
        true => Step { gets: 0..0, ..step },
        false => Step {
            gives: 0..0,
            ..step
        },
    });
    let downwards = links().rev().map(move |Step { partner, .. }| {
        let [gives, gets] = if partner < me {
            [0..0, 0..n]
        } else {
            [0..n, 0..0]
        };
        Step {
            partner,
            gives,
            gets,
        }
    });
    let doublings = (if doubles { tree } else { bits }..bits).map(across);
    upwards.chain(doublings).chain(downwards)
}

/// Replaces `data` by the combination of all members'. `scratch` is as long. `check` sees each
/// message first, with the index of its sender. `fold` folds its second argument into its first,
/// which comes from lower indices; so all members get the same bits.
pub(super) async fn all_reduce(
    group: Group<'_>,
    data: &mut [u8],
    scratch: &mut [u8],
    check: &dyn Fn(usize, &[u8]),
    fold: &mut dyn FnMut(&mut [u8], &[u8]),
) {
    for Step {
        partner,
        gives,
        gets,
    } in steps(group.len(), group.me, group.per_core)
    {
        if gets.is_empty() {
            group.send(partner, data).await;
        } else if gets.len() == group.len() {
            group.receive(partner, data).await;
            check(partner, data);
        } else {
            let out = if gives.is_empty() { &[] } else { &*data };
            group.swap(partner, out, partner, scratch).await;
            check(partner, scratch);
            if partner < group.me {
                data.swap_with_slice(scratch);
            }
            fold(data, scratch);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::VecDeque;

    /// Runs all members' steps, with each one's knowledge as a range, and counts the messages.
    fn messages(n: usize, per_core: usize) -> usize {
        let mut left: Vec<VecDeque<_>> =
            (0..n).map(|me| steps(n, me, per_core).collect()).collect();
        let (mut known, mut count): (Vec<_>, _) = ((0..n).map(|me| me..me + 1).collect(), 0);
        let partner = |left: &[VecDeque<Step>], me: usize| Some(left[me].front()?.partner);
        let is_met =
            |left: &[_], me| partner(left, me).and_then(|it| partner(left, it)) == Some(me);
        while let Some(me) = (0..n).find(|&me| is_met(&left, me)) {
            let pair = [me, left[me][0].partner];
            let [ours, theirs] = pair.map(|member| left[member].pop_front().unwrap());
            assert_eq!((&ours.gives, &ours.gets), (&theirs.gets, &theirs.gives));
            for (member, step) in pair.into_iter().zip([ours, theirs]) {
                let (had, gets) = (known[member].clone(), step.gets);
                assert!(step.gives.is_empty() || step.gives == had);
                if !gets.is_empty() {
                    assert!(gets == (0..n) || gets.end == had.start || gets.start == had.end);
                    known[member] = had.start.min(gets.start)..had.end.max(gets.end);
                    count += 1;
                }
            }
        }
        assert!(left.iter().all(VecDeque::is_empty));
        assert!(known.iter().all(|known| *known == (0..n)));
        count
    }

    #[test]
    fn every_member_hears_of_all_in_order_and_shared_cores_save_messages() {
        for n in 1..70 {
            let counts = [1, 2, 3, 4, 64].map(|per_core| messages(n, per_core));
            assert!(counts.is_sorted_by(|a, b| a >= b));
            assert_eq!(counts[4], 2 * (n - 1));
        }
        assert_eq!(messages(64, 1), 64 * 6);
    }
}
