//! The rules of order and flow, one at a time.

use super::state::{Link, Next, Rules};
use crate::heap::{Offset, Source};
use crate::job::Pe;
use crate::transport::base::context::{Contexts, Ctx};
use crate::transport::fabric::endpoint::OrderedAfterWrite;
use crate::transport::net::frame::{Flags, FrameHeader};
use crate::transport::net::work::{Access, Commands, Lane, Rma, Stamp, Unit, Work};

const WINDOW: usize = 4;

fn stamp(contexts: Contexts) -> Stamp {
    Stamp {
        serial: 0,
        contexts,
    }
}

fn queue_frame(link: &mut Link, contexts: Contexts) {
    let work = Work::Commands(Commands {
        words: vec![0],
        reply_words: 0,
        first_fences: 0,
        last_fences: 0,
    });
    link.queue.push_back(Unit {
        stamp: stamp(contexts),
        work,
    });
    link.flush();
}

fn queue_rma(link: &mut Link, lane: Lane) {
    let (at, access) = (Offset(0), Access::Write(Source::EMPTY.into()));
    let work = Work::Rma(Rma {
        at,
        access,
        lane,
        keeps_to_first_rail: true,
    });
    link.queue.push_back(Unit {
        stamp: stamp(Contexts::ALL),
        work,
    });
}

/// Lets everything leave that may, and returns it. RMA is posted in slot 0.
fn pump(link: &mut Link) -> Vec<Next> {
    pump_with(link, OrderedAfterWrite::default())
}

fn pump_with(link: &mut Link, order: OrderedAfterWrite) -> Vec<Next> {
    let step = || {
        let next = link.next(Rules {
            me: Pe(0),
            window: WINDOW,
            order,
        })?;
        match next {
            Next::Reply(header) | Next::Commands(header) | Next::Probe(header) => {
                link.frame_sent(next, header);
            }
            Next::Rma => match link.pop()? {
                Unit {
                    stamp,
                    work: Work::Rma(rma),
                } => link.rma_posted(0, stamp, rma.lane, 0),
                _ => panic!("the first unit is no RMA"),
            },
        }
        Some(next)
    };
    std::iter::from_fn(step).collect()
}

#[test]
fn a_full_window_holds_frames_back_and_asks_for_an_acknowledgement() {
    let mut link = Link::default();
    (0..WINDOW + 2).for_each(|_| queue_frame(&mut link, Contexts::NONE));
    let sent = pump(&mut link);
    assert_eq!(sent.len(), WINDOW);
    let asks =
        |next: &Next| matches!(next, Next::Commands(header) if header.flags == Flags::ACK_NOW);
    assert!(sent.iter().any(asks));
    link.acknowledge(1).unwrap();
    assert!(matches!(pump(&mut link)[..], [Next::Commands(_)]));
    assert_eq!(link.acknowledge(99), None);
}

#[test]
fn rma_waits_for_frames_that_touch_memory_but_not_for_control_messages() {
    let mut link = Link::default();
    queue_frame(&mut link, Ctx::DEFAULT.alone());
    pump(&mut link);
    queue_rma(&mut link, Lane::Reads);
    assert!(matches!(pump(&mut link)[..], [Next::Probe(_)]));
    link.acknowledge(1).unwrap();
    assert_eq!(pump(&mut link), [Next::Rma]);

    link.rma_finished(0);
    queue_frame(&mut link, Contexts::NONE);
    queue_rma(&mut link, Lane::Reads);
    assert!(matches!(
        pump(&mut link)[..],
        [Next::Commands(_), Next::Rma]
    ));
}

#[test]
fn rma_in_flight_holds_back_frames_and_other_lanes_but_not_its_own() {
    let mut link = Link::default();
    for lane in [Lane::Writes(0), Lane::Writes(0), Lane::Writes(1)] {
        queue_rma(&mut link, lane);
    }
    queue_frame(&mut link, Contexts::NONE);
    assert_eq!(pump(&mut link), [Next::Rma; 2]);
    link.rma_finished(0);
    assert_eq!(pump(&mut link), [Next::Rma]);
    link.rma_finished(0);
    assert!(matches!(pump(&mut link)[..], [Next::Commands(_)]));
}

#[test]
fn replies_pass_a_blocked_queue_and_no_frame_is_acknowledged_ahead_of_its_reply() {
    let mut link = Link::default();
    queue_rma(&mut link, Lane::Reads);
    queue_frame(&mut link, Contexts::NONE);
    pump(&mut link);
    link.applied = 7;
    link.replies.extend([(2, vec![0]), (5, vec![0])]);
    assert!(matches!(
        pump(&mut link)[..],
        [
            Next::Reply(FrameHeader { ack: 4, .. }),
            Next::Reply(FrameHeader { ack: 7, .. })
        ]
    ));
}

#[test]
fn what_the_endpoint_keeps_behind_a_write_leaves_with_it() {
    let (read, write, send) = (true, true, true);
    let mut link = Link::default();
    queue_rma(&mut link, Lane::Writes(0));
    queue_rma(&mut link, Lane::Writes(1));
    queue_frame(&mut link, Contexts::NONE);
    queue_rma(&mut link, Lane::Reads);
    queue_rma(&mut link, Lane::Writes(1));
    let sent = pump_with(&mut link, OrderedAfterWrite { read, write, send });
    assert!(matches!(
        sent[..],
        [Next::Rma, Next::Rma, Next::Commands(_), Next::Rma]
    ));
}
