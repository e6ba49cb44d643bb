//! A copy between neighbours' private memory that stalls, as it does when its thread loses the core.
//!
//! This program's own `process_vm_readv` and `process_vm_writev` take the place of the C library's.

use libc::{c_long, c_ulong, iovec, pid_t};
use std::sync::OnceLock;
use std::thread;
use std::time::{Duration, Instant};
use symheap::prelude::*;
use symheap::testing::{Job, Layout};

/// Long enough for the sender to write half.
const LEN: usize = 256 << 10;

/// It runs ahead of each copy of a message's bytes.
static STALL: OnceLock<Box<dyn Fn() + Send + Sync>> = OnceLock::new();

macro_rules! stalling {
    ($($name:ident: $number:ident;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(
            process: pid_t,
            local: &iovec,
            locals: c_ulong,
            remote: &iovec,
            remotes: c_ulong,
            flags: c_ulong,
        ) -> c_long {
            if let Some(stall) = STALL.get().filter(|_| local.iov_len >= LEN / 2) {
                stall();
            }
            // SAFETY: the arguments are the caller's.
            unsafe { libc::syscall(libc::$number, process, local, locals, remote, remotes, flags) }
        }
    )*};
}

stalling! {
    process_vm_readv: SYS_process_vm_readv;
    process_vm_writev: SYS_process_vm_writev;
}

fn stall_with(stall: impl Fn() + Send + Sync + 'static) {
    assert!(STALL.set(Box::new(stall)).is_ok());
}

fn new_flag(world: &World) -> &'static SymBox<u8> {
    Box::leak(Box::new(world.alloc(0).unwrap()))
}

/// Waits without serving anybody.
fn await_flag(flag: &SymBox<u8>) {
    while flag.local().get() == 0 {
        thread::yield_now();
    }
}

#[test]
fn another_host_is_served_while_a_neighbours_message_is_being_copied() {
    Job::new().layouts([Layout::Mixed]).run(|world| {
        let [is_copying, was_served] = [(); 2].map(|()| new_flag(world));
        let word = world.alloc(7u64).unwrap();
        match world.my_pe() {
            0 => world.send(1, &vec![9u8; LEN]),
            1 => {
                stall_with(|| {
                    is_copying.local().put(1);
                    await_flag(was_served);
                });
                // With the message already here, the copy falls to this thread.
                world.probe::<u8>(0).unwrap();
                let mut room = vec![0u8; LEN];
                world.recv(0, &mut room).unwrap();
                assert!(room == [9; LEN] && was_served.local().get() == 1);
            }
            _ => {
                while is_copying.on(1).get() == 0 {}
                (7..17).for_each(|old| assert_eq!(word.on(1).fetch_add(1), old));
                was_served.on(1).put(1);
            }
        }
        world.barrier();
    });
}

/// PE 0 writes half of a message and PE 1 reads the other, each in a second thread. The copy of
/// `slow` stalls while both finalise.
fn finalize_during_the_copy_of(slow: usize, world: &World) {
    let [is_copying, has_finalized] = [(); 2].map(|()| new_flag(world));
    let (me, team) = (world.my_pe(), Team::clone(world));
    // Only a view that is older than finalisation outlasts it.
    let (own, others) = (has_finalized.local(), has_finalized.on(1 - me));
    let copying = [0, 1].map(|pe| is_copying.on(pe));
    let await_copy = move |pe: usize| {
        while copying[pe].get() == 0 {
            thread::yield_now();
        }
    };
    stall_with(move || {
        copying[me].put(1);
        await_copy(1 - me);
        if me == slow {
            // The longer this lasts, the surer a finalisation that does not wait is caught.
            let end = Instant::now() + Duration::from_millis(300);
            while own.get() == 0 && Instant::now() < end {
                thread::yield_now();
            }
            eprintln!("neighbours that had finalised: {}", own.get());
        }
    });
    thread::spawn(move || match me {
        0 => team.send(1, &vec![9u8; LEN]),
        _ => drop(team.recv(0, &mut vec![0u8; LEN])),
    });
    (0..2).for_each(await_copy);
    world.clone().finalize();
    others.put(1);
    thread::sleep(Duration::from_millis(50));
}

#[test]
fn no_pe_finishes_finalising_while_a_neighbour_may_still_reach_its_private_memory() {
    for slow in 0..2 {
        let job = Job::new().pes([2]).layouts([Layout::OneHost]);
        // The message may be cut short, which its threads report.
        let outcomes = job.outcomes(|world| finalize_during_the_copy_of(slow, world));
        shmem_tests::assert_all_mention(&outcomes, &["neighbours that had finalised: 0"]);
    }
}
