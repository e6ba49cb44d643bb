//! The part of a round that lies between hosts: their leaders double recursively, in log₂ h messages
//! each, and two more unless h is a power of two.

use crate::job::Pe;
use crate::team::call::OriginWords;
use crate::team::group::Group;
use crate::team::slots::Signature;
use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};

/// The start of a message from one leader to another. The payload follows it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Head {
    pub signature: Signature,
    pub origin: OriginWords,
}

/// The words of a [`Head`].
pub(super) const HEAD: usize = size_of::<Head>() / 8;

/// Replaces the payload in `message` by the combination of all leaders'. `answer` is as long.
/// It fails with a leader whose call differs.
#[inline]
pub(super) fn all_reduce(
    leaders: Group,
    head: &Head,
    [message, answer]: [&mut [u64]; 2],
    mut combine: impl FnMut(&mut [u64], &[u64]),
) -> Result<(), (Pe, Box<Head>)> {
    message[..HEAD].copy_from_slice(cast_slice(std::slice::from_ref(head)));
    for step in doubling(leaders.len(), leaders.me) {
        let (partner, receives) = (step.partner, step.takes != Takes::Nothing);
        leaders.exchange(
            step.sends.then(|| (partner, cast_slice(message))),
            receives.then(|| (partner, cast_slice_mut(answer))),
        );
        if !receives {
            continue;
        }
        let (their_head, theirs) = answer.split_at_mut(HEAD);
        let their_head: Head = cast_slice(their_head)[0];
        if their_head.signature != head.signature {
            return Err((leaders.pes[partner], Box::new(their_head)));
        }
        let ours = &mut message[HEAD..];
        match step.takes {
            Takes::Part if partner > leaders.me => combine(ours, theirs),
            Takes::Part => {
                combine(theirs, ours);
                ours.copy_from_slice(theirs);
            }
            _ => ours.copy_from_slice(theirs),
        }
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
pub(in crate::team) enum Takes {
    Nothing,
    /// What the partner has combined so far. The lower index's goes first.
    Part,
    Result,
}

pub(in crate::team) struct DoublingStep {
    pub partner: usize,
    pub sends: bool,
    pub takes: Takes,
}

/// The steps of member `me` of `n` in recursive doubling. Of the first members, as many as `n`
/// exceeds a power of two by hand their part to their neighbour and sit out.
pub(in crate::team) fn doubling(n: usize, me: usize) -> impl Iterator<Item = DoublingStep> {
    let extra = n - (1 << n.ilog2());
    let (paired, sits_out) = (me < 2 * extra, me < 2 * extra && me % 2 == 1);
    let seat = if paired { me / 2 } else { me - extra };
    let occupant = move |seat| if seat < extra { 2 * seat } else { seat + extra };
    let with_neighbour = move |sends, takes| {
        paired.then_some(DoublingStep {
            partner: me ^ 1,
            sends,
            takes: if sends { Takes::Nothing } else { takes },
        })
    };
    let doublings = (0..if sits_out { 0 } else { n.ilog2() }).map(move |bit| DoublingStep {
        partner: occupant(seat ^ 1 << bit),
        sends: true,
        takes: Takes::Part,
    });
    with_neighbour(sits_out, Takes::Part)
        .into_iter()
        .chain(doublings)
        .chain(with_neighbour(!sits_out, Takes::Result))
}
