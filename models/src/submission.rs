//! A thread's submission ring.

use crate::ring::Ring;
use crate::{explore, spin_until};

#[test]
fn entries_are_read_whole_and_in_order_when_the_ring_wraps() {
    let thread = |ring: &Ring, me| {
        let mut read = Vec::new();
        for entry in [1, 2, 3].into_iter().filter(|_| me == 1) {
            spin_until(|| ring.has_room(2));
            ring.push(|cursor| {
                [entry, 10 * entry]
                    .into_iter()
                    .for_each(|word| cursor.write(word))
            });
        }
        spin_until(|| {
            if let Some(mut reader) = (me == 0).then(|| ring.reader()).flatten() {
                while reader.peek().is_some() {
                    read.push([reader.read(), reader.read()]);
                }
            }
            me == 1 || read.len() == 3
        });
        read
    };
    explore(
        2,
        3,
        || Ring::new(4),
        thread,
        |read| assert_eq!(read[0], [[1, 10], [2, 20], [3, 30]]),
    );
}
