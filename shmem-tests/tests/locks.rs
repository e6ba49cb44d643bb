//! Distributed locks.

use symheap::testing::Job;

#[test]
fn plain_updates_under_the_lock_are_never_lost_among_pes_and_threads() {
    Job::new().pes([5]).run(|world| {
        let (lock, total) = (world.alloc_lock().unwrap(), world.alloc(0u64).unwrap());
        let work = || {
            for _ in 0..40 {
                let _guard = lock.lock();
                total.on(3).put(total.on(3).get() + 1);
            }
        };
        std::thread::scope(|threads| {
            threads.spawn(work);
            work();
        });
        world.barrier();
        assert_eq!(total.on(3).get(), 5 * 2 * 40);
    });
}

#[test]
fn try_lock_fails_exactly_while_the_lock_is_held() {
    Job::new().run(|world| {
        let lock = world.alloc_lock().unwrap();
        for holder in 0..3 {
            let guard = (world.my_pe() == holder).then(|| lock.try_lock().unwrap());
            world.barrier();
            assert!(lock.try_lock().is_none());
            world.barrier();
            drop(guard);
            world.barrier();
        }
    });
}

#[test]
fn the_lock_is_granted_in_order_of_arrival() {
    Job::new().pes([5]).run(|world| {
        let (lock, turns) = (world.alloc_lock().unwrap(), world.alloc(0).unwrap());
        let place = (world.my_pe() * 3) % 5;
        while lock.queue_len() != place {
            world.progress();
            std::thread::yield_now();
        }
        let guard = lock.lock();
        while place == 0 && lock.queue_len() < 5 {
            std::thread::yield_now();
        }
        assert_eq!(turns.on(0).fetch_add(1), place);
        drop(guard);
    });
}

#[test]
fn a_pe_that_exits_with_the_lock_ends_the_job() {
    let outcomes = Job::new().run_failing(|world| {
        let lock = world.alloc_lock().unwrap();
        let guard = (world.my_pe() == 1).then(|| lock.lock());
        world.barrier();
        if guard.is_some() {
            std::process::exit(0);
        }
        drop(lock.lock());
    });
    shmem_tests::assert_all_mention(&outcomes, &["PE 1: finished while it holds a lock"]);
}
