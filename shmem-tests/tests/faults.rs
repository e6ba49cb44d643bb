//! PEs that die or stop, and processes that are no part of the job.

use shmem_tests::workload::exchange_everything;
use std::io::Write;
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::fd::BorrowedFd;
use std::os::unix::process::CommandExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;
use std::thread;
use std::time::Duration;
use symheap::prelude::*;
use symheap::testing::{Job, Layout};

const ANY_MEMBER: &str = env!("CARGO_BIN_EXE_any_member");

fn signal(pid: u32, signal: i32) {
    // SAFETY: the call takes no pointers, and the process is a PE of this job.
    assert_eq!(unsafe { libc::kill(pid as i32, signal) }, 0);
}

/// Kills PE 2 while every PE repeats `step`.
fn assert_that_a_death_ends_the_job(step: impl Fn(&World, &SymSlice<u8>, &symheap::SymLock)) {
    let outcomes = Job::new().run_failing(|world| {
        let data = world.alloc_slice(4 << 20).unwrap();
        let lock = world.alloc_lock().unwrap();
        step(world, &data, &lock);
        world.barrier();
        if world.my_pe() == 2 {
            thread::spawn(|| {
                thread::sleep(Duration::from_millis(50));
                signal(std::process::id(), libc::SIGKILL);
            });
        }
        loop {
            step(world, &data, &lock);
        }
    });
    for outcome in outcomes {
        let names_it = |line: &str| line.contains("PE 2") && line.contains("SIGKILL");
        assert_eq!(outcome.status.code(), Some(128 + 9), "{outcome}");
        assert!(outcome.output.lines().any(names_it), "{outcome}");
    }
}

#[test]
fn a_pe_that_is_killed_in_a_transfer_ends_the_job_and_is_named() {
    assert_that_a_death_ends_the_job(|world, data, _| {
        let next = data.on((world.my_pe() + 1) % 3);
        next.put(&next.to_vec());
    });
}

#[test]
fn a_pe_that_is_killed_at_a_lock_ends_the_job_and_is_named() {
    assert_that_a_death_ends_the_job(|_, _, lock| {
        let _guard = lock.lock();
        thread::sleep(Duration::from_millis(10));
    });
}

#[test]
fn a_pe_that_is_killed_in_a_collective_ends_the_job_and_is_named() {
    assert_that_a_death_ends_the_job(|world, _, _| assert_eq!(world.reduce(1, Sum), 3));
}

#[test]
fn a_pe_that_is_stopped_for_seconds_only_slows_the_job_down() {
    Job::new().run(|world| {
        let last = world.broadcast(std::process::id(), 2);
        let pause = || {
            signal(last, libc::SIGSTOP);
            thread::sleep(Duration::from_secs(2));
            signal(last, libc::SIGCONT);
        };
        thread::scope(|scope| {
            if world.my_pe() == 0 {
                scope.spawn(pause);
            }
            exchange_everything(world, 5);
        });
    });
}

#[test]
fn a_pe_that_is_stopped_past_the_peer_timeout_ends_the_job_and_is_named() {
    let job = Job::new().layouts([Layout::Fabric, Layout::Mixed]);
    for outcome in job.env("SYMHEAP_PEER_TIMEOUT", "3").run_failing(|world| {
        if world.my_pe() == 2 {
            // SAFETY: the call takes no pointers. Unlike `kill`, it stops this thread at once.
            unsafe { libc::raise(libc::SIGSTOP) };
        }
        world.barrier();
    }) {
        let names_it = |line: &str| {
            line.contains(": PE 2 on host ") && line.contains("raise SYMHEAP_PEER_TIMEOUT")
        };
        assert!(outcome.output.lines().any(names_it), "{outcome}");
    }
}

#[test]
fn a_pe_that_computes_past_the_peer_timeout_is_not_taken_for_dead() {
    let job = Job::new().layouts([Layout::Mixed]);
    job.env("SYMHEAP_PEER_TIMEOUT", "3").run(|world| {
        if world.my_pe() == 2 {
            thread::sleep(Duration::from_secs(5));
        }
        assert_eq!(world.reduce(1, Sum), 3);
    });
}

#[test]
fn a_receive_from_any_member_ends_the_job_when_the_rest_of_the_team_has_finished() {
    let outcomes = Job::new().run_program_failing(ANY_MEMBER, ["deserted"]);
    let phrases = ["PE 0: PE 2 has finished", "in the team (PE 0, PE 2)"];
    shmem_tests::assert_all_mention(&outcomes, &phrases);
}

#[test]
fn a_receive_from_any_member_goes_on_while_one_member_or_thread_runs() {
    Job::new().run_program(ANY_MEMBER, ["late"]);
}

#[test]
fn a_view_that_is_kept_across_finalisation_works_only_within_a_host() {
    Job::new().run(|world| {
        let value = world.alloc(7u64).unwrap();
        let views: Vec<_> = (0..3)
            .map(|pe| (world.shares_host(pe), value.on(pe)))
            .collect();
        world.clone().finalize();
        for (is_near, view) in views {
            let got = catch_unwind(AssertUnwindSafe(|| view.get()));
            assert_eq!(got.ok(), is_near.then_some(7));
        }
    });
}

/// The addresses at which this very process accepts connections.
fn own_ports() -> Vec<SocketAddr> {
    let address = |(fd, _)| {
        let (mut listens, mut len) = (0i32, 4);
        let answer = (&raw mut listens).cast();
        // SAFETY: the answer has the room that `len` says.
        unsafe { libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_ACCEPTCONN, answer, &mut len) };
        // SAFETY: a listening socket stays open as long as the job.
        let socket = (listens == 1).then(|| unsafe { BorrowedFd::borrow_raw(fd) })?;
        let socket = TcpListener::from(socket.try_clone_to_owned().unwrap());
        socket.local_addr().ok()
    };
    shmem_tests::open_files().filter_map(address).collect()
}

#[test]
fn a_strangers_bytes_on_a_pes_port_change_no_memory() {
    let job = Job::new().layouts([Layout::Fabric, Layout::Mixed]);
    job.run(|world| {
        let canary = world.alloc_slice_from(&[0x5au8; 1 << 16]).unwrap();
        let mut rng = fastrand::Rng::with_seed(world.my_pe() as u64);
        let ports = own_ports();
        assert!(!ports.is_empty());
        let mut silent = Vec::new();
        for port in ports {
            assert!(port.ip().is_loopback(), "a job on one machine uses {port}");
            silent.push(TcpStream::connect(port).unwrap());
            let mut noise = |len| (0..len).map(|_| rng.u8(..)).collect::<Vec<_>>();
            let request = b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n".to_vec();
            for bytes in [
                vec![],
                noise(5),
                noise(64),
                noise(4096),
                vec![0; 999],
                request,
            ] {
                let mut stream = TcpStream::connect(port).unwrap();
                // The provider may hang up before it has all of them.
                let _ = stream.write_all(&bytes);
                let _ = stream.shutdown(Shutdown::Write);
            }
        }
        exchange_everything(world, 2);
        assert!(canary.local().to_vec() == [0x5a; 1 << 16]);
    });
}

#[test]
fn another_user_cannot_open_the_heap() {
    // SAFETY: `geteuid` has no preconditions.
    if unsafe { libc::geteuid() } != 0 {
        let notice = "skipped another_user_cannot_open_the_heap: only root can act as another user";
        return writeln!(std::io::stderr(), "{notice}").unwrap();
    }
    Job::new().pes([2]).run(|_| {
        let heap =
            shmem_tests::open_files().find(|(_, target)| target.starts_with("/memfd:symheap"));
        // The file may be closed by now, but each mapping of it has a name too.
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
        let mapping = maps.lines().find(|line| line.contains("/memfd:symheap"));
        let range = mapping.unwrap().split(' ').next().unwrap();
        let names = heap.map(|(fd, _)| format!("fd/{fd}")).into_iter();
        for name in names.chain([format!("map_files/{range}")]) {
            let path = format!("/proc/{}/{name}", std::process::id());
            let read_as = |user| {
                let mut head = Command::new("head");
                head.args(["-c1", &path]).env("LC_ALL", "C");
                head.uid(user).gid(user).current_dir("/").output().unwrap()
            };
            assert_eq!(read_as(0).stdout.len(), 1);
            let refusal = String::from_utf8(read_as(65534).stderr).unwrap();
            assert!(refusal.contains("Permission denied"), "{refusal}");
        }
    });
}

#[test]
fn a_stopped_pe_is_named_although_it_is_not_the_first_of_its_host() {
    let job = Job::new().pes([3, 4]).layouts([Layout::Mixed]);
    for outcome in job.env("SYMHEAP_PEER_TIMEOUT", "3").run_failing(|world| {
        world.barrier();
        if world.my_pe() == 1 {
            signal(std::process::id(), libc::SIGSTOP);
        }
        world.barrier();
    }) {
        shmem_tests::assert_line(&outcome, &["PE 1 on host", "has not answered"]);
    }
}
