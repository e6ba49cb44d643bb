//! The inbox through which a host's PEs pass notes.

use crate::inbox::{CONTROL, Inbox};
use crate::sync::AtomicU64;
use crate::{explore, spin_until, zeros};

const LINE: usize = 8;

type Note = (u32, Vec<u64>);

fn take(inbox: Inbox, count: usize) -> Vec<Note> {
    let one = |_| {
        let mut note = Vec::new();
        spin_until(|| inbox.has_mail());
        (inbox.pop(&mut note).expect("it has mail"), note)
    };
    (0..count).map(one).collect()
}

#[test]
fn notes_arrive_whole_and_in_order_when_the_ring_wraps() {
    // The long note's second line starts with a word that could pass for the next lap's header.
    let notes = || vec![(1, vec![2; LINE]), (1, vec![5]), (1, vec![6])];
    let pe = move |words: &Vec<AtomicU64>, me| {
        let inbox = Inbox::new(words);
        if me == 0 {
            return take(inbox, 3);
        }
        for (source, note) in notes() {
            spin_until(|| inbox.push(source, &note, &[]));
        }
        Vec::new()
    };
    explore(
        2,
        2,
        || zeros(CONTROL + 2 * LINE),
        pe,
        move |results| {
            assert_eq!(results[0], notes());
        },
    );
}

#[test]
fn two_writers_never_share_a_line() {
    let pe = |words: &Vec<AtomicU64>, me: usize| {
        let inbox = Inbox::new(words);
        if me == 0 {
            return take(inbox, 2);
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
            let mut notes = results[0].clone();
            notes.sort();
            assert_eq!(notes, [(1, vec![10]), (2, vec![20])]);
        },
    );
}
