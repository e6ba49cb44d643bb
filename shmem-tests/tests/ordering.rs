//! Memory ordering and progress: fence, quiet, and a target that makes no call.

use std::time::Duration;
use symheap::prelude::*;
use symheap::testing::{Job, Layout};

/// Long enough to go by RMA between hosts.
const BULK: usize = 4096;

#[test]
fn of_two_puts_with_a_fence_between_the_later_stays() {
    Job::new().run(|world| {
        let array = world.alloc_slice::<u64>(BULK).unwrap();
        let target = array.on((world.my_pe() + 1) % 3);
        for round in 1..200u64 {
            let (first, second) = (vec![4 * round; BULK], vec![4 * round + 1; BULK]);
            let expected = symheap::scope(|scope| {
                match round % 4 {
                    0 | 1 => target.put_nb(scope, &first),
                    _ => target.at(BULK - 1).put(first[0]),
                }
                world.fence();
                match round % 2 {
                    0 => target.put_nb(scope, &second),
                    _ => target.at(BULK - 1).put(second[0]),
                }
                second[0]
            });
            world.barrier();
            assert_eq!(array.local().at(BULK - 1).get(), expected);
            world.barrier();
        }
    });
}

#[test]
fn a_get_sees_the_same_threads_earlier_put_whichever_way_each_goes() {
    Job::new().run(|world| {
        let array = world.alloc_slice::<u64>(BULK).unwrap();
        let target = array.on((world.my_pe() + 1) % 3);
        for round in 1..200u64 {
            let values = vec![round; BULK];
            symheap::scope(|scope| {
                target.put_nb(scope, &values);
                assert_eq!(
                    if round % 2 == 0 {
                        target.at(BULK - 1).get()
                    } else {
                        target.to_vec()[BULK - 1]
                    },
                    round
                );
            });
            target.at(7).put(0);
            assert_eq!(target.to_vec()[7], 0);
        }
    });
}

#[test]
fn every_byte_is_there_after_a_signal_or_after_quiet_and_word_through_a_third_pe() {
    Job::new().pes([5]).run(|world| {
        let (data, flag) = (
            world.alloc_slice::<u64>(BULK).unwrap(),
            world.alloc(0u64).unwrap(),
        );
        let (writer, relay, reader) = (0, 3, 2);
        for round in 1..=3000u64 {
            let relayed = round % 2 == 0;
            match world.my_pe() {
                me if me == writer => {
                    if relayed {
                        data.on(reader).put(&[round; BULK]);
                        data.on(reader).at(0).put(round + 1);
                        world.quiet();
                        flag.on(relay).store(round);
                    } else {
                        data.on(reader).put_signal(
                            &[round; BULK],
                            flag.on(reader),
                            Signal::Set(round),
                        );
                    }
                    flag.local().wait_until(Cmp::Eq, round);
                }
                me if me == relay && relayed => {
                    flag.local().wait_until(Cmp::Eq, round);
                    flag.on(reader).store(round);
                }
                me if me == reader => {
                    flag.local().wait_until(Cmp::Eq, round);
                    let mut expected = [round; BULK];
                    expected[0] += u64::from(relayed);
                    assert!(data.local().to_vec() == expected, "round {round}");
                    flag.on(writer).store(round);
                }
                _ => {}
            }
        }
        world.barrier();
    });
}

#[test]
fn of_two_pes_that_put_quiet_and_get_at_least_one_sees_the_other() {
    Job::new().run(|world| {
        let (me, flags) = (world.my_pe(), world.alloc_slice::<u64>(2).unwrap());
        for round in 1..=1500 {
            let mut saw = false;
            if me != 1 {
                flags.on(2 - me).at(me / 2).put(round);
                world.quiet();
                saw = flags.on(me).at(1 - me / 2).get() == round;
            }
            assert_eq!(world.reduce(u8::from(saw), Or), 1, "round {round}");
        }
    });
}

#[test]
fn a_pe_that_only_computes_still_serves_others_and_sends_what_it_has_put() {
    Job::new().run(|world| {
        let (stage, table) = (
            world.alloc(0u64).unwrap(),
            world.alloc_slice_from(&[7u64; BULK]).unwrap(),
        );
        // Nobody waits or tests: a get of a PE's own memory is a bare load.
        let compute_until = |value| {
            while stage.local().get() != value {
                std::thread::yield_now();
            }
        };
        if world.my_pe() == 0 {
            compute_until(2);
            for pe in 1..3 {
                assert_eq!(
                    (
                        table.on(pe).at(0).fetch_add(1),
                        table.on(pe).to_vec()[..2].to_vec()
                    ),
                    (7, vec![8, 7])
                );
                stage.on(pe).put(1);
            }
        } else {
            stage.on(0).add(1);
            compute_until(1);
        }
    });
}

#[test]
fn a_pe_that_has_computed_through_a_long_silence_still_serves_others() {
    Job::new().pes([2]).layouts([Layout::Fabric]).run(|world| {
        let done = world.alloc(0u8).unwrap();
        let table = world.alloc_slice_from(&[7u64; BULK]).unwrap();
        if world.my_pe() == 1 {
            while done.local().get() == 0 {
                std::thread::yield_now();
            }
            return;
        }
        // After 50 ms without traffic, the target's progress thread blocks on the provider.
        let silence = || std::thread::sleep(Duration::from_millis(200));
        silence();
        assert_eq!(table.on(1).at(0).get(), 7);
        silence();
        assert!(table.on(1).to_vec() == [7; BULK]);
        silence();
        assert_eq!(table.on(1).at(0).fetch_add(1), 7);
        done.on(1).put(1);
    });
}

#[test]
fn a_buffered_put_arrives_while_its_sender_only_streams_to_another_pe() {
    let job = Job::new().layouts([Layout::Fabric, Layout::Mixed]);
    job.pes([5]).run(|world| {
        let [flag, sink] = [(); 2].map(|()| world.alloc(0u64).unwrap());
        for round in 1..=3 {
            if world.my_pe() == 0 {
                flag.on(2).put(round);
                while flag.local().get() != round {
                    (0..100).for_each(|_| sink.on(4).add(1));
                }
            } else if world.my_pe() == 2 {
                flag.local().wait_until(Cmp::Eq, round);
                flag.on(0).put(round);
            }
            world.barrier();
        }
        assert_eq!(sink.local().get() > 0, world.my_pe() == 4);
    });
}
