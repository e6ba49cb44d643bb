//! Signalling operations, and point-to-point synchronisation.

use shmem_tests::{assert_all_mention, assert_panics};
use symheap::prelude::*;
use symheap::testing::Job;

#[test]
fn added_signals_count_the_puts_that_have_arrived() {
    Job::new().pes([5]).run(|world| {
        let (me, n) = (world.my_pe(), world.n_pes());
        for len in [0, 1, 100, 50_000] {
            let (inbox, arrived) = (
                world.alloc_slice::<u32>(n * len).unwrap(),
                world.alloc(0).unwrap(),
            );
            let mine = vec![me as u32 + 1; len];
            symheap::scope(|scope| {
                for pe in 0..n {
                    inbox.on(pe).slice(me * len..(me + 1) * len).put_signal_nb(
                        scope,
                        &mine,
                        arrived.on(pe),
                        Signal::Add(1),
                    );
                }
            });
            assert_eq!(arrived.local().wait_until(Cmp::Ge, n as u64), n as u64);
            assert!(
                inbox
                    .local()
                    .to_vec()
                    .into_iter()
                    .eq((0..n * len).map(|i| (i / len) as u32 + 1))
            );
        }
    });
}

#[test]
fn each_comparison_tests_what_it_says() {
    Job::new().run(|world| {
        let word = world.alloc(-1i16).unwrap();
        let holds = |cmp| [-2, -1, 0].map(|value| u8::from(word.on(1).test(cmp, value)));
        let all = [Cmp::Eq, Cmp::Ne, Cmp::Lt, Cmp::Le, Cmp::Gt, Cmp::Ge].map(holds);
        assert_eq!(
            all,
            [
                [0, 1, 0],
                [1, 0, 1],
                [0, 0, 1],
                [0, 1, 1],
                [1, 0, 0],
                [1, 1, 0]
            ]
        );
    });
}

#[test]
fn all_any_and_some_see_exactly_the_elements_that_were_written() {
    Job::new().run(|world| {
        let flags = world.alloc_slice::<u32>(4).unwrap();
        let (mine, theirs) = (flags.local(), flags.on((world.my_pe() + 1) % 3));
        assert_eq!(
            (
                mine.test_all(Cmp::Ne, 0),
                mine.test_any(Cmp::Ne, 0),
                mine.test_some(Cmp::Ne, 0)
            ),
            (false, None, vec![])
        );
        world.barrier();

        theirs.at(2).put(5);
        assert_eq!(
            (
                mine.wait_until_any(Cmp::Gt, 0),
                mine.wait_until_some(Cmp::Eq, 5)
            ),
            (Some(2), vec![2])
        );
        let masked = &[Some(0), None, Some(4), Some(0)][..];
        assert_eq!(
            (
                mine.test_some(Cmp::Eq, masked),
                mine.test_any(Cmp::Gt, masked)
            ),
            (vec![0, 3], Some(2))
        );
        assert!(mine.test_all(Cmp::Ge, masked));
        world.barrier();

        (0..4).rev().for_each(|i| theirs.at(i).store(10 + i as u32));
        mine.wait_until_all(Cmp::Eq, &[10, 11, 12, 13][..]);
        assert_eq!(mine.to_vec(), [10, 11, 12, 13]);

        let nothing = &[None; 4][..];
        mine.wait_until_all(Cmp::Eq, nothing);
        assert_eq!(
            (
                mine.wait_until_any(Cmp::Eq, nothing),
                mine.slice(..0).wait_until_some(Cmp::Eq, 1)
            ),
            (None, vec![])
        );
        assert_panics!(
            mine.wait_until_all(Cmp::Eq, &[1, 2][..]),
            "2 elements",
            "needs 4"
        );
    });
}

#[test]
fn waiting_in_a_subteam_for_a_pe_that_has_finished_ends_the_job() {
    let outcomes = Job::new().run_failing(|world| {
        let pair = world.split_strided(0, 2, 2).unwrap();
        if world.my_pe() == 0 {
            pair.unwrap().barrier();
        }
    });
    assert_all_mention(
        &outcomes,
        &["PE 2 has finished", "barrier at", "signals.rs"],
    );
}
