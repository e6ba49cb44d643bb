//! The NIC's path: a frame that holds only a few puts and gets leaves as RMA.
//!
//! The choice is made when the frame is due, since only then is it known whether it is a stream,
//! which the target's CPU applies faster. It also stays a frame if it must follow commands that are
//! not acknowledged, since RMA would have to wait for that CPU all the same.

use super::state::{Protocol, UNIT_COST};
use crate::heap::Source;
use crate::job::Pe;
use crate::transport::fabric::endpoint::Endpoint;
use crate::transport::net::command::{Direct, direct_commands};
use crate::transport::net::work::{Access, Commands, Lane, Rma, Unit, Work};

/// More puts and gets than this are a stream.
pub(in crate::transport::net) const FEW: usize = 8;

impl<E: Endpoint> Protocol<E> {
    /// Turns the PE's first frame into RMA, if it is due and that suits it.
    pub(super) fn take_nic_path(&mut self, pe: Pe) {
        let link = self.links.to(pe);
        let suits = |frame| suits_the_nic(frame, self.config.registered);
        if !link.frame_that_rma_could_replace().is_some_and(suits) {
            return;
        }
        let Some(Unit {
            stamp,
            work: Work::Commands(frame),
        }) = link.queue.pop_front()
        else {
            unreachable!("it was just seen");
        };
        let (mut fences, mut position) = (frame.first_fences, 0);
        for command in direct_commands(&frame.words).flatten() {
            let (at, access, lane) = match command {
                Direct::Fence(count) => {
                    fences = count;
                    continue;
                }
                Direct::Put { at, len, bytes } => {
                    let mut words = self.spare.pop().unwrap_or_default();
                    Source::from(bytes).append_to(&mut words);
                    self.queued += 8 * words.len();
                    (at, Access::WriteCopy { words, len }, Lane::Writes(fences))
                }
                // All earlier frames are acknowledged, so the first answers are this one's.
                Direct::Get { at, .. } => {
                    let room = link.answers.pop_front().expect("a get has a loan");
                    (at, Access::Read(room), Lane::Reads)
                }
            };
            let work = Work::Rma(Rma {
                at,
                access,
                lane,
                keeps_to_first_rail: true,
            });
            link.queue.insert(position, Unit { stamp, work });
            position += 1;
        }
        self.queued = self.queued + position * UNIT_COST - (8 * frame.words.len() + UNIT_COST);
        self.recycle(frame.words);
    }
}

fn suits_the_nic(frame: &Commands, registered: usize) -> bool {
    let mut count = 0;
    direct_commands(&frame.words).all(|command| match command {
        Some(Direct::Put { at, len, .. } | Direct::Get { at, len }) => {
            count += 1;
            count <= FEW && at.0 + len <= registered
        }
        Some(Direct::Fence(_)) => true,
        None => false,
    })
}
