//! Rounds and split-phase barriers in the sync slots of a host's members.

use crate::slots::{self, Combiner, Cursor, Mismatch, RESULT, Signature, SyncSlots};
use crate::sync::AtomicU64;
use crate::{explore, spin_until, zeros};
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;

/// Combines by writing digits one after another, which shows their order.
struct Digits;

impl Combiner for Digits {
    fn wait(&self, _: usize, posted: impl Fn() -> bool) -> Poll<()> {
        spin_until(posted);
        Poll::Ready(())
    }

    fn combine(&mut self, earlier: &mut [u64], later: &[u64]) {
        earlier[0] = earlier[0] * 10u64.pow(later[0].checked_ilog10().unwrap_or(0) + 1) + later[0];
    }
}

struct Host {
    members: Vec<Vec<AtomicU64>>,
    /// A symmetric word on each member.
    data: Vec<AtomicU64>,
}

impl Host {
    /// Words cost the model time, so members have only the first `slots` of each parity.
    fn new(members: usize, slots: usize) -> Self {
        let words = slots::WORDS / (RESULT + 1) * slots;
        Self {
            members: (0..members).map(|_| zeros(words)).collect(),
            data: zeros(members),
        }
    }

    fn slots(&self) -> Vec<SyncSlots<'_>> {
        self.members.iter().map(|words| SyncSlots(words)).collect()
    }

    fn round(&self, me: usize, signature: Signature, digit: u64) -> Result<u64, Mismatch> {
        let members = self.slots();
        let mut payload = [digit];
        let room: [&mut [u64]; 2] = [&mut [0], &mut [0]];
        let (cursor, digits) = (&mut Cursor::default(), &mut Digits);
        let end =
            slots::all_reduce::<2>(&members, me, &signature, &mut payload, room, cursor, digits);
        ended(end).map(|()| payload[0])
    }

    fn split_barrier(&self, me: usize, signature: Signature) -> Result<(), Mismatch> {
        let (members, cursor) = (self.slots(), &mut Cursor::default());
        members[me].arrive(&signature);
        ended(slots::await_arrivals(
            &members, me, &signature, cursor, &Digits,
        ))
    }
}

fn ended<R>(poll: Poll<R>) -> R {
    let Poll::Ready(result) = poll else {
        unreachable!("the models' waits block")
    };
    result
}

fn signature(epoch: u64) -> Signature {
    [epoch << 32, epoch, epoch]
}

#[test]
fn slots_are_not_overwritten_while_a_slow_member_reads_them() {
    let member = |host: &Host, me| {
        [1, 2, 3].map(|epoch| host.round(me, signature(epoch), 2 * epoch + me as u64))
    };
    explore(
        2,
        3,
        || Host::new(2, 1),
        member,
        |results| {
            assert_eq!(results, [[Ok(23), Ok(45), Ok(67)]; 2]);
        },
    );
}

#[test]
fn writes_before_a_round_of_two_levels_are_seen_after_it() {
    let member = |host: &Host, me: usize| {
        host.data[(me + 1) % 3].store(7, Relaxed);
        let digits = host.round(me, signature(1), me as u64 + 1);
        (digits, host.data[me].load(Relaxed))
    };
    explore(
        3,
        1,
        || Host::new(3, 2),
        member,
        |results| {
            assert_eq!(results, [(Ok(123), 7); 3]);
        },
    );
}

#[test]
fn members_with_different_calls_each_get_the_others() {
    let call = |me: usize| [1 << 32, 5, me as u64];
    let member = move |host: &Host, me| host.round(me, call(me), 1);
    explore(
        2,
        4,
        || Host::new(2, 1),
        member,
        move |results| {
            assert_eq!(results, [Err((1, call(1))), Err((0, call(0)))]);
        },
    );
}

#[test]
fn writes_before_an_arrival_are_seen_after_the_wait() {
    let member = |host: &Host, me: usize| {
        [1, 2].map(|epoch| {
            host.data[1 - me].store(epoch, Relaxed);
            host.split_barrier(me, signature(epoch)).unwrap();
            host.data[me].load(Relaxed) >= epoch
        })
    };
    let check = |seen: &[[bool; 2]]| assert_eq!(seen, [[true; 2]; 2]);
    explore(2, 2, || Host::new(2, RESULT), member, check);
}

#[test]
fn an_arrival_and_a_round_each_get_the_others_call() {
    let call = |me: usize| [1 << 32, 5, me as u64];
    let member = move |host: &Host, me| {
        if me == 0 {
            return host.round(me, call(me), 1).err();
        }
        host.split_barrier(me, call(me)).err()
    };
    let check = move |found: &[_]| assert_eq!(found, [Some((1, call(1))), Some((0, call(0)))]);
    explore(2, 2, || Host::new(2, RESULT), member, check);
}
