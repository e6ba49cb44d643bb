//! The boards on which a team's members meet.

use crate::board::{self, Board, Dissent, Head, Meeting, VERDICT};
use crate::sync::AtomicU64;
use crate::{explore, spin_until, zeros};
use std::sync::atomic::Ordering::Relaxed;

/// Combines by writing digits one after another, which shows their order.
struct Digits;

impl Meeting for Digits {
    fn wait(&self, _: usize, posted: impl Fn() -> bool) {
        spin_until(posted);
    }

    fn combine(&mut self, earlier: &mut [u64], later: &[u64]) {
        earlier[0] = earlier[0] * 10u64.pow(later[0].checked_ilog10().unwrap_or(0) + 1) + later[0];
    }
}

struct Host {
    boards: Vec<Vec<AtomicU64>>,
    /// A symmetric word on each member.
    data: Vec<AtomicU64>,
}

impl Host {
    /// Words cost the model time, so boards have only the first `slots` of each parity.
    fn new(members: usize, slots: usize) -> Self {
        let words = board::WORDS / (VERDICT + 1) * slots;
        Self {
            boards: (0..members).map(|_| zeros(words)).collect(),
            data: zeros(members),
        }
    }

    fn meet(&self, me: usize, head: Head, digit: u64) -> Result<u64, Dissent> {
        let boards: Vec<_> = self.boards.iter().map(|words| Board(words)).collect();
        let mut payload = [digit];
        let room: [&mut [u64]; 2] = [&mut [0], &mut [0]];
        board::meet::<2>(&boards, me, &head, &mut payload, room, &mut Digits)?;
        Ok(payload[0])
    }
}

fn head(epoch: u64) -> Head {
    [epoch << 32, epoch, epoch]
}

#[test]
fn slots_are_not_overwritten_while_a_slow_member_reads_them() {
    let member =
        |host: &Host, me| [1, 2, 3].map(|epoch| host.meet(me, head(epoch), 2 * epoch + me as u64));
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
fn writes_before_a_meeting_of_two_levels_are_seen_after_it() {
    let member = |host: &Host, me: usize| {
        host.data[(me + 1) % 3].store(7, Relaxed);
        let digits = host.meet(me, head(1), me as u64 + 1);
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
    let member = move |host: &Host, me| host.meet(me, call(me), 1);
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
