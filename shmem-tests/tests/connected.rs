//! `SYMHEAP_ENDPOINT=msg`. `scripts/providers.sh` repeats other tests with it.

use std::time::Duration;
use symheap::testing::{Job, Layout};

fn connected() -> Job {
    Job::new()
        .env("SYMHEAP_ENDPOINT", "msg")
        .env("SYMHEAP_PROVIDER", "tcp")
        .env("SYMHEAP_ATOMICS", "cpu")
        .layouts([Layout::Fabric])
}

#[test]
fn thirty_two_pes_that_all_connect_at_once_exchange_puts_and_long_messages() {
    let job = connected().pes([32]).timeout(Duration::from_secs(300));
    job.run(|world| {
        let (me, n) = (world.my_pe(), world.n_pes());
        let table = world.alloc_slice::<usize>(n).unwrap();
        // Each PE asks all others before it waits for any, so most requests cross.
        (0..n).for_each(|pe| table.on(pe).at(me).put(me * n + pe));
        world.barrier();
        let expected: Vec<_> = (0..n).map(|pe| pe * n + me).collect();
        assert_eq!(table.local().to_vec(), expected);

        // Both ends of a pair receive at once, and so both ask for its second connection.
        const WORDS: usize = 40_000;
        let message = |from: usize| Vec::from_iter((0..WORDS).map(|word| word * n + from));
        for partner in [1, 2, 31].map(|bits| me ^ bits) {
            let (sent, mut received) = (message(me), vec![0; WORDS]);
            symheap::scope(|scope| {
                world.send_nb(scope, partner, &sent);
                world.recv(partner, &mut received).unwrap();
            });
            assert!(received == message(partner));
        }
    });
}
