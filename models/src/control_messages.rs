//! The inbox through which a host's PEs pass control messages.

use crate::inbox::{CONTROL, Inbox};
use crate::sync::AtomicU64;
use crate::{explore, spin_until, zeros};

const LINE: usize = 8;

type Message = (u32, Vec<u64>);

fn take(inbox: Inbox, count: usize) -> Vec<Message> {
    let one = |_| {
        let mut message = Vec::new();
        spin_until(|| inbox.has_message());
        (inbox.pop(&mut message).expect("it has mail"), message)
    };
    (0..count).map(one).collect()
}

#[test]
fn messages_arrive_whole_and_in_order_when_the_ring_wraps() {
    // The long message's second line starts with a word that could pass for the next lap's header.
    let messages = || vec![(1, vec![2; LINE]), (1, vec![5]), (1, vec![6])];
    let pe = move |words: &Vec<AtomicU64>, me| {
        let inbox = Inbox::new(words);
        if me == 0 {
            return take(inbox, 3);
        }
        for (source, message) in messages() {
            spin_until(|| inbox.push(source, &message, &[]));
        }
        Vec::new()
    };
    explore(
        2,
        2,
        || zeros(CONTROL + 2 * LINE),
        pe,
        move |results| {
            assert_eq!(results[0], messages());
        },
    );
}

#[test]
fn two_writers_never_share_a_line() {
    let pe = |words: &Vec<AtomicU64>, me: usize| {
        let inbox = Inbox::new(words);
        if me == 0 {
            let messages = take(inbox, 2);
            assert_eq!(inbox.words_in_use(), 0);
            return messages;
        }
        assert!(inbox.push(me as u32, &[10 * me as u64], &[]));
        Vec::new()
    };
    explore(
        3,
        2,
        || zeros(CONTROL + 2 * LINE),
        pe,
        |results| {
            let mut messages = results[0].clone();
            messages.sort();
            assert_eq!(messages, [(1, vec![10]), (2, vec![20])]);
        },
    );
}
