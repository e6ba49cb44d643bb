//! A short program with exact results, which takes every path through the transports.

use symheap::prelude::*;

/// In words: one through a thread's log, one as a command, and one by RMA in several pieces.
const LENGTHS: [usize; 3] = [3, 700, 40_001];

/// Has every PE put to, get from, signal and update every PE, and take a lock. Collective.
pub fn exchange_everything(team: &Team, rounds: u64) {
    let (me, n) = (team.my_pe(), team.n_pes());
    let longest = LENGTHS[2];
    let data = team.alloc_slice::<u64>(n * longest).unwrap();
    let [arrived, added, locked] = [(); 3].map(|()| team.alloc(0u64).unwrap());
    let lock = team.alloc_lock().unwrap();
    let mut signals = 0;
    for round in 1..=rounds {
        for len in LENGTHS {
            let values = |from: usize, to: usize| -> Vec<u64> {
                let first = round << 48 | ((len + from * n + to) as u64) << 24;
                (first..first + len as u64).collect()
            };
            let part = |from: usize, to: usize| data.on(to).slice(from * longest..).slice(..len);
            for pe in 0..n {
                part(me, pe).put_signal(&values(me, pe), arrived.on(pe), Signal::Add(1));
                added.on(pe).add(2);
                added.on(pe).fetch_add(1);
            }
            signals += n as u64;
            arrived.local().wait_until(Cmp::Eq, signals);
            for pe in 0..n {
                assert!(part(pe, me).to_vec() == values(pe, me), "from {pe}");
                assert!(part(me, pe).to_vec() == values(me, pe), "to {pe}");
            }
            team.barrier();
        }
        let _guard = lock.lock();
        locked.on(n - 1).put(locked.on(n - 1).get() + 1);
    }
    team.barrier();
    assert_eq!(added.local().get(), 3 * signals);
    assert_eq!(locked.on(n - 1).get(), rounds * n as u64);
    assert_eq!(team.reduce(me, Sum), n * (n - 1) / 2);
}
