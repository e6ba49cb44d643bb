//! Data that moves between hosts while the opening round is still comparing the calls.
//!
//! **Cost.** The round adds no wait. Where the data takes the round's own path, it adds no frames
//! either, since each of its messages leaves with the data that follows it.
//!
//! **Invariant.** The data's tag is a hash of the call and its epoch, so it never reaches a member
//! that is in another call. The round goes on regardless, and names that member.

use super::Collective;
use super::opening::Round;
use crate::team::group::Traffic;
use crate::team::slots::Cursor;
use crate::transport;
use crate::transport::wait::steps;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::Poll;

/// Where a collective's data starts.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::team) enum Flow {
    FromAll,
    FromRoot,
}

impl Collective<'_> {
    /// Runs the schedule `data`, which uses only messages, and the opening round unless the team is on
    /// one host. There the attempt at plain copies has run it, or a lone member needs none.
    pub(in crate::team) fn beside_round(
        &mut self,
        flow: Flow,
        data: impl Future<Output = ()>,
    ) -> impl Future<Output = ()> {
        // Behind a pointer, its frame is no part of the schedules that do not come here.
        let mut data = Box::pin(data);
        async move {
            if self.team.is_on_one_host() {
                return data.await;
            }
            Box::pin(self.with_round(flow, data.as_mut())).await;
        }
    }

    async fn with_round(&mut self, flow: Flow, mut data: Pin<&mut (dyn Future<Output = ()> + '_)>) {
        let round = Round::begin(self.team, &self.call, self.state, self.blocks);
        let (buffers, cursor) = (&mut *self.state.buffers, &mut Cursor::default());
        let mut nothing = |_: &mut [u64], _: &[u64]| {};
        poll_fn(|_| round.on_host(buffers, 0, cursor, nothing)).await;
        let mut rest = pin!(round.across_hosts(buffers, 0, &mut nothing, Traffic::RoundBeforeData));
        // Among hosts that share cores the round ends down a tree, and the data can go with that.
        let follows = flow == Flow::FromRoot && self.team.hosts_per_core() > 1;
        let (mut is_compared, mut is_moved, mut is_first) = (false, false, true);
        poll_fn(|_| {
            let before = steps::last().steps;
            is_compared = is_compared || steps::advance(rest.as_mut());
            let may_have_sent = std::mem::take(&mut is_first) || steps::last().steps != before;
            is_moved = is_moved || ((is_compared || !follows) && steps::advance(data.as_mut()));
            if may_have_sent {
                transport::flush();
            }
            match is_compared && is_moved {
                true => Poll::Ready(()),
                false => Poll::Pending,
            }
        })
        .await;
    }
}
