//! A short program with exact results, which takes every path through the transports.

use symheap::message::{Match, To};
use symheap::prelude::*;

/// In words: one through a thread's log, one as a command, and one by RMA in several pieces. As
/// messages the first two are eager, and the last goes by rendezvous.
const LENGTHS: [usize; 3] = [3, 700, 40_001];

/// Has every PE reach every PE in each way: `rounds` times one-sidedly, and once by messages,
/// batches, a mailbox and collectives. Collective.
pub fn exchange_everything(team: &Team, rounds: u64) {
    one_sided(team, rounds);
    for len in LENGTHS {
        messages(team, len);
        collectives(team, len);
    }
    batches(team);
    mailbox(team);
}

/// Words that differ with every argument and position.
fn words(round: u64, len: usize, from: usize, to: usize) -> Vec<u64> {
    let first = round << 56 | (from as u64) << 48 | (to as u64) << 40 | (len as u64) << 20;
    (first..first + len as u64).collect()
}

/// Puts, gets, signals, atomics and a lock.
fn one_sided(team: &Team, rounds: u64) {
    let (me, n) = (team.my_pe(), team.n_pes());
    let longest = LENGTHS[2];
    let data = team.alloc_slice::<u64>(n * longest).unwrap();
    let [arrived, added, locked] = [(); 3].map(|()| team.alloc(0u64).unwrap());
    let lock = team.alloc_lock().unwrap();
    let mut signals = 0;
    for round in 1..=rounds {
        for len in LENGTHS {
            let values = |from, to| words(round, len, from, to);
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

fn messages(team: &Team, len: usize) {
    let (me, n) = (team.my_pe(), team.n_pes());
    let outgoing: Vec<_> = (0..n).map(|to| words(0, len, me, to)).collect();
    let (tag, mut incoming, mut senders) = (len as u64, vec![0u64; len], Vec::new());
    symheap::scope(|scope| {
        for (to, values) in outgoing.iter().enumerate() {
            team.send_nb(scope, To::pe(to).tag(tag).data(me as u64), values);
        }
        for _ in 0..n {
            let status = team.recv(Match::any().tag(tag), &mut incoming).unwrap();
            let from = status.source;
            assert_eq!((status.len, status.data), (len, from as u64));
            assert!(incoming == words(0, len, from, me), "{len} from {from}");
            senders.push(from);
        }
    });
    senders.sort();
    assert_eq!(senders, Vec::from_iter(0..n));
}

fn collectives(team: &Team, len: usize) {
    let (me, n) = (team.my_pe(), team.n_pes());
    let of = |pe| words(0, len, pe, 0);

    let mut values = of(me);
    team.broadcast_in_place(&mut values, n - 1);
    assert!(values == of(n - 1), "broadcast of {len}");

    let mut values = of(me);
    team.reduce_in_place(&mut values, Sum);
    let ranks = ((n * (n - 1) / 2) as u64) << 48;
    let sums = of(0).into_iter().map(|word| word * n as u64 + ranks);
    assert!(values.into_iter().eq(sums), "reduction of {len}");

    let mut all = vec![0; n * len];
    team.allgather_into(&of(me), &mut all);
    assert!(all.chunks(len).eq((0..n).map(of)), "allgather of {len}");

    let parts: Vec<_> = (0..n).flat_map(|to| words(0, len, me, to)).collect();
    team.all_to_all(&parts, &mut all);
    let expected = (0..n).map(|from| words(0, len, from, me));
    assert!(all.chunks(len).eq(expected), "all-to-all of {len}");
}

fn batches(team: &Team) {
    let (me, n) = (team.my_pe(), team.n_pes());
    let len = 1001 * n;
    let layout = Distribution::block(team, len);
    let table = team.alloc_slice::<u64>(layout.max_local_len()).unwrap();
    let table = table.global(layout);
    let mine = || (me..len).step_by(n);
    table.scatter(mine().map(|index| (index, 7 * index as u64)));
    team.barrier();
    table.apply(Sum, (0..len).map(|index| (index, 1)));
    team.barrier();
    let mut old = vec![0; mine().len()];
    table.fetch_apply(Sum, mine().map(|index| (index, 1)), &mut old);
    assert!(
        old.into_iter()
            .eq(mine().map(|index| (7 * index + n) as u64))
    );
    team.barrier();
    let mut all = vec![0; len];
    table.gather((0..len).rev(), &mut all);
    let expected = (0..len).rev().map(|index| (7 * index + n + 1) as u64);
    assert!(all.into_iter().eq(expected));
}

/// Each PE asks every PE, over several blocks, and each question gets a reply.
fn mailbox(team: &Team) {
    const ITEMS: u64 = 5000;
    let n = team.n_pes();
    // By sender: the next question and the next reply.
    let mut due = vec![[0; 2]; n];
    team.alloc_mailbox::<[u64; 2]>().unwrap().exchange(
        |outbox| {
            for number in 0..ITEMS {
                (0..n).for_each(|pe| outbox.push(pe, [0, number]));
            }
        },
        |[kind, number], sender, outbox| {
            let due = &mut due[sender][kind as usize];
            assert_eq!(number, *due, "from {sender}");
            *due += 1;
            if kind == 0 {
                outbox.push(sender, [1, number]);
            }
        },
    );
    assert_eq!(due, vec![[ITEMS; 2]; n]);
}

/// Puts and gets of sizes on both sides of each threshold, with fences and quiets between them.
pub fn put_and_get(world: &World, data: &SymSlice<u64>, target: usize) {
    let theirs = data.on(target);
    for (round, len) in (1..).zip([1, 2, 32, 33, 512, 1024, 1025, 4097, data.len()]) {
        let (first, second) = (vec![round; len], vec![100 + round; len]);
        theirs.slice(..len).put(&first);
        world.fence();
        theirs.slice(..len).put(&second);
        assert_eq!(theirs.slice(..len).to_vec(), second);
        world.quiet();
        (0..4).for_each(|index| theirs.at(index).put(round));
        world.quiet();
        assert_eq!(theirs.at(3).get(), round);
    }
}
