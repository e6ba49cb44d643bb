//! The part of a round that lies between hosts: their leaders [double recursively](doubling), and post
//! the result for their neighbours.

use super::opening::Round;
use crate::team::call::OriginWords;
use crate::team::doubling;
use crate::team::group::{Group, Traffic};
use crate::team::slots::{RESULT, Signature};
use crate::team::state::Buffer;
use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};
use std::future::poll_fn;

/// The start of a message from one leader to another. The payload follows it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Head {
    signature: Signature,
    origin: OriginWords,
}

const HEAD: usize = size_of::<Head>();
/// Whatever the call, so that leaders in different calls hear each other.
const TAG: u64 = 0;

impl Round<'_> {
    /// Replaces the host's result, the first `words` of the payload, by that of all hosts.
    pub(super) async fn across_hosts(
        mut self,
        [payload, _, scratch]: &mut [Buffer; 3],
        words: usize,
        combine: &mut dyn FnMut(&mut [u64], &[u64]),
        traffic: Traffic,
    ) {
        // Data may be moving beside this wait.
        self.blocks &= traffic == Traffic::Round;
        let (hosts, areas, signature) = (&self.team.0.hosts, &self.team.0.areas, self.signature);
        let leader = areas.slots[0];
        if hosts.position != 0 {
            poll_fn(|_| self.wait(0, || leader.has_posted(RESULT, &signature))).await;
            return (leader.read(RESULT, &signature, payload.words(words)))
                .expect("the leader's call was compared already");
        }
        let leaders = Group {
            traffic,
            ..self.team.group(&hosts.leaders, hosts.mine, TAG)
        };
        let [message, answer] = [&mut *payload, scratch]
            .map(|buffer| cast_slice_mut::<_, u8>(buffer.after_head(HEAD / 8, words)));
        let origin = areas.origin(0, self.epoch());
        message[..HEAD].copy_from_slice(bytemuck::bytes_of(&Head { signature, origin }));
        let check = |sender: usize, message: &[u8]| {
            let theirs: &Head = bytemuck::from_bytes(&message[..HEAD]);
            if theirs.signature != signature {
                self.disagree(leaders.pes[sender], &theirs.signature, &theirs.origin);
            }
        };
        let mut fold = |earlier: &mut [u8], later: &[u8]| {
            // The next message names this member's own line.
            earlier[size_of::<Signature>()..HEAD].copy_from_slice(cast_slice(&origin));
            combine(
                cast_slice_mut(&mut earlier[HEAD..]),
                cast_slice(&later[HEAD..]),
            );
        };
        doubling::all_reduce(leaders, message, answer, &check, &mut fold).await;
        leader.post(RESULT, &signature, payload.words(words));
        areas.doorbell.ring();
    }
}
