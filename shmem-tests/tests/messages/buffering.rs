//! The memory that messages take, and the credit that bounds it.

use crate::{LARGE, forbid, pattern, ring};
use std::alloc::{GlobalAlloc, Layout as Block, System};
use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use symheap::message::{Match, To};
use symheap::scope;
use symheap::testing::{Job, Layout};

/// Counts this process's live bytes, and each thread's calls.
struct Counting;

static LIVE: AtomicUsize = AtomicUsize::new(0);
thread_local!(static CALLS: Cell<usize> = const { Cell::new(0) });

// SAFETY: it passes every call on.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, block: Block) -> *mut u8 {
        LIVE.fetch_add(block.size(), Relaxed);
        CALLS.set(CALLS.get() + 1);
        // SAFETY: the conditions are the same.
        unsafe { System.alloc(block) }
    }

    unsafe fn dealloc(&self, at: *mut u8, block: Block) {
        LIVE.fetch_sub(block.size(), Relaxed);
        // SAFETY: the conditions are the same.
        unsafe { System.dealloc(at, block) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn pending_receives_through_windows_take_bounded_memory() {
    const MESSAGES: usize = 300;
    let job = Job::new().pes([2, 3]).layouts([Layout::OneHost]);
    job.run(|world| {
        forbid(libc::SYS_process_vm_readv);
        let (me, next, before) = ring(world);
        let len = |number: usize| {
            if number.is_multiple_of(3) {
                9000
            } else {
                LARGE
            }
        };
        let out = pattern(me, LARGE);
        let mut buffers: Vec<_> = (0..MESSAGES).map(|number| vec![0; len(number)]).collect();
        let shared = shmem_tests::memory_status("RssShmem");
        scope(|scope| {
            (0..MESSAGES).for_each(|number| world.send_nb(scope, next, &out[..len(number)]));
            world.sync();
            for buffer in &mut buffers {
                world.recv_nb(scope, before, buffer);
            }
        });
        let grown = shmem_tests::memory_status("RssShmem") - shared;
        assert!(grown < 8 << 20, "shared memory grew by {grown} bytes");
        let sent = pattern(before, LARGE);
        assert!(buffers.iter().all(|buffer| sent.starts_with(buffer)));
    });
}

#[test]
fn a_flood_meets_back_pressure_and_large_messages_wait_with_their_sender() {
    const SENDS: u64 = 24_000;
    Job::new().run(|world| {
        let sent = world.alloc(0u64).unwrap();
        let (block, large) = ([5u8; 1000], vec![6u8; 16 << 20]);
        let (me, before) = (world.my_pe(), LIVE.load(Relaxed));
        world.barrier();
        let count = || sent.local().add(1);
        if me == 1 {
            for index in 0..SENDS {
                world.send(To::pe(0).data(index), &block);
                count();
            }
        } else if me == 2 {
            scope(|scope| {
                world.send_nb(scope, To::pe(0).tag(1), &large);
                for index in 0..SENDS {
                    world.send_nb(scope, To::pe(0).data(index), &block);
                    count();
                }
            });
        } else {
            while sent.on(2).fetch_add(0) < 16_383 || sent.on(1).fetch_add(0) < 100 {
                world.try_probe::<u8>(0).unwrap();
            }
            (0..200).for_each(|_| assert_eq!(world.try_probe::<u8>(0), Ok(None)));
            assert!(sent.on(1).fetch_add(0) < 300 && sent.on(2).fetch_add(0) < 17_000);
            assert!(LIVE.load(Relaxed) < before + (8 << 20));
            assert_eq!(world.probe::<u8>(2).unwrap().len, large.len());
            let (mut got, mut counts) = (vec![0u8; large.len()], [0; 3]);
            world.recv(2, &mut got).unwrap();
            assert!(got == large);
            for _ in 0..2 * SENDS {
                let status = world.recv(Match::any(), &mut got).unwrap();
                assert!(status.data == counts[status.source] && got[..status.len] == block);
                counts[status.source] += 1;
            }
        }
    });
}

#[test]
fn scopes_hold_memory_only_for_unfinished_messages() {
    Job::new().pes([1]).run(|world| {
        let (table, mut copy) = (world.alloc_slice::<u8>(4).unwrap(), [1; 4]);
        let calls = CALLS.get();
        scope(|scope| table.on(0).get_nb(scope, &mut copy));
        assert_eq!(CALLS.get(), calls);

        let (before, mut stuck) = (LIVE.load(Relaxed), [0u8]);
        scope(|scope| {
            let stuck = world.recv_nb(scope, Match::any().tag(1), &mut stuck);
            let mut buffer = &mut copy[..];
            for _ in 0..20_000 {
                let receive = world.recv_nb(scope, 0, buffer);
                world.send_nb(scope, 0, &[1u8]);
                buffer = receive.wait().unwrap().1;
            }
            assert!(LIVE.load(Relaxed) < before + (64 << 10));
            assert_eq!(stuck.cancel().unwrap().0, None);
        });
    });
}

#[test]
fn a_sender_that_never_waits_still_gets_its_credit_back() {
    Job::new().run(|world| {
        let ready = world.alloc(0u32).unwrap();
        for round in 1..=200 {
            // A bare load reads no notes, and lets the sender come last to the barrier.
            if world.my_pe() == 0 {
                while ready.local().get() < 2 * round {
                    std::thread::yield_now();
                }
                world.send(1, &[7u8; 8192]);
            } else {
                ready.on(0).add(1);
            }
            world.barrier();
            if world.my_pe() == 1 {
                let mut bytes = [0u8; 8192];
                world.recv(0, &mut bytes).unwrap();
                assert_eq!(bytes, [7; 8192]);
            }
        }
    });
}

#[test]
fn tiny_messages_stay_eager_for_as_many_as_a_scope_may_hold_and_then_meet_back_pressure() {
    const EAGER: u64 = 16_384;
    Job::new().run(|world| {
        let sent = world.alloc(0u64).unwrap();
        let before = LIVE.load(Relaxed);
        world.barrier();
        if world.my_pe() == 1 {
            for index in 0..EAGER + 500 {
                world.send(0, &[index; 8]);
                sent.local().add(1);
            }
        } else if world.my_pe() == 0 {
            while sent.on(1).fetch_add(0) < EAGER {
                world.try_probe::<u64>(0).unwrap();
            }
            (0..200).for_each(|_| assert_eq!(world.try_probe::<u64>(0), Ok(None)));
            assert_eq!(sent.on(1).fetch_add(0), EAGER);
            assert!(LIVE.load(Relaxed) < before + (8 << 20));
            for index in 0..EAGER + 500 {
                let mut got = [0u64; 8];
                world.recv(1, &mut got).unwrap();
                assert_eq!(got, [index; 8]);
            }
        }
    });
}
