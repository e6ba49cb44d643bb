//! Thread support and contexts.

use std::thread;
use symheap::prelude::*;
use symheap::testing::Job;

#[test]
fn handles_and_teams_are_send_and_sync() {
    fn shareable<T: Send + Sync>(_: &T) {}
    Job::new().pes([1]).run(|world| {
        let (one, many) = (
            world.alloc(4u8).unwrap(),
            world.alloc_slice::<u8>(1).unwrap(),
        );
        shareable(&(
            world,
            &many,
            many.local(),
            one.local(),
            world.context(),
            world.alloc_lock().unwrap(),
        ));
        assert_eq!(thread::spawn(move || one.local().get()).join().unwrap(), 4);
    });
}

#[test]
fn many_threads_put_get_and_add_on_contexts_of_their_own() {
    const THREADS: usize = 4;
    const LEN: usize = 3000;
    Job::new().run(|world| {
        let (me, next) = (world.my_pe(), (world.my_pe() + 1) % 3);
        let (rows, total) = (
            world.alloc_slice::<usize>(THREADS * LEN).unwrap(),
            world.alloc(0usize).unwrap(),
        );
        let work = |index: usize| {
            let context = world.context();
            let row = rows.on(next).slice(index * LEN..).slice(..LEN);
            for round in 1..=20 {
                row.via(&context).put(&[round; LEN]);
                context.fence();
                (0..LEN)
                    .step_by(2)
                    .for_each(|at| row.at(at).via(&context).put(round + me));
                (0..500).for_each(|at| total.on(at % 3).add(1));
                context.quiet();
                // Another thread has no order with this one's puts, except through the quiet.
                let seen = thread::scope(|threads| {
                    threads
                        .spawn(|| row.slice(LEN - 2..).to_vec())
                        .join()
                        .unwrap()
                });
                assert_eq!(seen, [round + me, round]);
            }
        };
        thread::scope(|threads| {
            (0..THREADS).for_each(|index| _ = threads.spawn(move || work(index)))
        });
        world.barrier();
        assert_eq!(
            world.reduce(total.local().get(), Sum),
            3 * THREADS * 20 * 500
        );
    });
}

#[test]
fn a_contexts_quiet_does_not_wait_for_another_contexts_target() {
    // With manual progress, PE 2 answers nothing while it makes no call.
    Job::new().env("SYMHEAP_PROGRESS", "manual").run(|world| {
        let (word, pid) = (
            world.alloc(0u64).unwrap(),
            world.alloc(std::process::id()).unwrap(),
        );
        let marker = format!(
            "{}/context-{}",
            env!("CARGO_TARGET_TMPDIR"),
            pid.on(0).get()
        );
        let exists = |suffix| std::fs::exists(format!("{marker}{suffix}")).unwrap();
        world.barrier();
        match world.my_pe() {
            0 => {
                while !exists(".deaf") {
                    world.progress();
                }
                let (stuck, free) = (world.context(), world.context());
                word.on(2).via(&stuck).put(2);
                word.on(1).via(&free).put(1);
                free.quiet();
                world.quiet();
                std::fs::remove_file(format!("{marker}.deaf")).unwrap();
                stuck.quiet();
            }
            2 => {
                std::fs::write(format!("{marker}.deaf"), "").unwrap();
                while exists(".deaf") {
                    thread::yield_now();
                }
            }
            _ => {}
        }
        world.barrier();
        assert_eq!(word.local().get(), world.my_pe() as u64);
    });
}

#[test]
fn threads_allocate_and_reduce_at_once_on_overlapping_teams_in_a_tight_heap() {
    Job::new()
        .pes([5])
        .env("SHMEM_SYMMETRIC_SIZE", "4m")
        .run(|world| {
            let lists: [&[usize]; 3] = [&[0, 1, 2, 3, 4], &[4, 2, 1], &[0, 2, 3, 4]];
            let mine = lists
                .into_iter()
                .filter(|list| list.contains(&world.my_pe()));
            let teams: Vec<_> = mine.map(|list| world.subteam(list).unwrap()).collect();
            // Three objects of a fifth of the heap always leave a gap for each other.
            let work = |team: &Team| {
                for round in 0..150 {
                    let len = if round % 3 == 0 {
                        100
                    } else {
                        (4 << 20) / 5 / 64 * 8
                    };
                    let object = team.alloc_slice::<usize>(len).unwrap();
                    object.on(0).at(len - 1).add(team.n_pes());
                    team.barrier();
                    assert_eq!(
                        team.reduce(object.on(0).at(len - 1).get(), Max),
                        team.n_pes().pow(2)
                    );
                }
            };
            thread::scope(|threads| {
                teams
                    .iter()
                    .for_each(|team| _ = threads.spawn(|| work(team)))
            });
        });
}
