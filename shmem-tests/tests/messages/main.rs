//! Send and receive.

mod buffering;

use std::panic::{AssertUnwindSafe, catch_unwind};
use symheap::message::{Match, To};
use symheap::prelude::*;
use symheap::testing::{Job, Layout};
use symheap::{ErrorKind, scope};

/// Lengths on both sides of each change of protocol.
const LENGTHS: [usize; 10] = [0, 1, 24, 25, 8192, 8193, 65535, 65536, 262_145, 1_300_001];
const LARGE: usize = 300_000;

fn pattern(seed: usize, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed((seed + 100 * len) as u64).fill(&mut bytes);
    bytes
}

/// This PE, the next and the one before.
fn ring(team: &Team) -> (usize, usize, usize) {
    let (me, n) = (team.my_pe(), team.n_pes());
    (me, (me + 1) % n, (me + n - 1) % n)
}

fn panic_of(body: impl FnOnce()) -> String {
    let payload = catch_unwind(AssertUnwindSafe(body)).unwrap_err();
    *payload.downcast().unwrap_or_default()
}

fn pass_every_length(team: &Team) {
    let (me, next, before) = ring(team);
    for len in LENGTHS {
        let (mine, expected) = (pattern(me, len), pattern(before, len));
        let (mut early, mut late) = (vec![7; len + 3], vec![7; len + 3]);
        scope(|scope| {
            let receive = team.recv_nb(scope, before, &mut early);
            team.barrier();
            team.send(To::pe(next).tag(!0).data(len as u64), &mine);
            let (status, _) = receive.wait().unwrap();
            assert_eq!(
                (status.source, status.tag, status.data, status.len),
                (before, !0, len as u64, len)
            );

            team.send_nb(scope, next, &mine);
            assert_eq!(team.probe::<u8>(before).unwrap().len, len);
            assert_eq!(team.recv(Match::any(), &mut late).unwrap().len, len);
        });
        for got in [early, late] {
            assert!(
                got[..len] == expected && got[len..] == [7; 3],
                "{len} bytes"
            );
        }
    }
}

fn pass_between_heap_and_ordinary_memory(world: &World) {
    let (me, next, before) = ring(world);
    let (mine, expected) = (pattern(me, LARGE), pattern(before, LARGE));
    let mut heap = world.alloc_slice::<u8>(2 * LARGE).unwrap();
    heap.exclusive_phase(|heap| {
        let (from, into) = heap.split_at_mut(LARGE);
        from.copy_from_slice(&mine);
        let mut plain = vec![0; LARGE];
        for from in [from, &mine[..]] {
            for into in [&mut *into, &mut plain] {
                into.fill(0);
                scope(|scope| {
                    world.send_nb(scope, next, from);
                    world.recv(before, into).unwrap();
                });
                assert!(*into == expected);
            }
        }
    });
}

#[test]
fn messages_of_every_length_arrive_whole_whichever_end_comes_first() {
    Job::new().pes([1, 2, 5]).run(|world| {
        pass_every_length(world);
        pass_between_heap_and_ordinary_memory(world);
    });
}

#[test]
fn messages_arrive_under_a_provider_that_takes_only_registered_memory() {
    let job = Job::new()
        .layouts([Layout::Mixed])
        .env("SYMHEAP_FABRIC_MODES", "local,max_msg_size=100000");
    job.env("SYMHEAP_PROGRESS", "manual")
        .run(|world| pass_every_length(world));
}

/// Makes a system call of this thread fail, as a container's policy may.
fn forbid(call: libc::c_long) {
    use libc::*;
    let step = |code: u32, jf, k| sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    let mut steps = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ | BPF_K, 1, call as u32),
        step(BPF_RET | BPF_K, 0, SECCOMP_RET_ERRNO | EPERM as u32),
        step(BPF_RET | BPF_K, 0, SECCOMP_RET_ALLOW),
    ];
    let program = sock_fprog {
        len: 4,
        filter: steps.as_mut_ptr(),
    };
    // SAFETY: the program outlives the calls.
    unsafe {
        assert_eq!(prctl(PR_SET_NO_NEW_PRIVS, 1u64, 0u64, 0u64, 0u64), 0);
        assert_eq!(
            prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER as u64, &program),
            0
        );
    }
}

#[test]
fn messages_arrive_where_the_kernel_forbids_copies_between_processes() {
    let job = Job::new().pes([2, 3]).layouts([Layout::OneHost]);
    job.run(|world| {
        forbid(libc::SYS_process_vm_readv);
        pass_every_length(world);
        pass_between_heap_and_ordinary_memory(world);
    });
    job.run(|world| {
        pass_every_length(world);
        for call in [libc::SYS_process_vm_writev, libc::SYS_process_vm_readv] {
            forbid(call);
            pass_every_length(world);
            pass_between_heap_and_ordinary_memory(world);
        }
    });
}

#[test]
fn a_blocking_receive_does_not_pass_an_earlier_receive_or_message() {
    Job::new().run(|world| {
        let (_, next, before) = ring(world);
        for turn in 0..300 {
            let (mut first, mut rest) = ([0], [0]);
            scope(|scope| {
                world.recv_nb(scope, Match::pe(before).tag(0), &mut first);
                for (tag, value) in [(0, 0), (1, 1), (0, 2), (1, 3), (0, 4)] {
                    world.send(To::pe(next).tag(tag), &[5 * turn + value]);
                }
                for (tag, value) in [(0, 2), (1, 1), (1, 3), (0, 4)] {
                    world.recv(Match::pe(before).tag(tag), &mut rest).unwrap();
                    assert_eq!(rest, [5 * turn + value]);
                }
            });
            assert_eq!(first, [5 * turn]);
        }
    });
}

#[test]
fn receives_choose_by_team_source_and_tag_and_keep_each_senders_order() {
    Job::new().run(|world| {
        let (me, next, before) = ring(world);
        let reversed = world.split(0, world.n_pes() - me).unwrap();
        for tag in [0x10, 0x21, 0x22, 0x10, 0x30] {
            world.send(To::pe(next).tag(tag), &[tag]);
        }
        let to = To::pe(reversed.team_pe(next).unwrap());
        reversed.send(to.tag(0x30), &[99u64]);
        let take = |team: &Team, from: Match| {
            let mut value = [0u64];
            (team.recv(from, &mut value).unwrap().source, value[0])
        };
        assert_eq!(
            take(&reversed, Match::any()),
            (reversed.team_pe(before).unwrap(), 99)
        );
        assert_eq!(world.try_probe::<u64>(next), Ok(None));
        assert_eq!(world.try_probe::<u64>(Match::any().tag(5)), Ok(None));
        let family = Match::any().tag_ignoring(0x2f, 0xf);
        let chosen = [
            Match::pe(before).tag(0x30),
            family,
            Match::any(),
            family,
            before.into(),
        ];
        let expected = [0x30, 0x21, 0x10, 0x22, 0x10];
        assert_eq!(
            chosen.map(|from| take(world, from)),
            expected.map(|tag| (before, tag))
        );
        assert_eq!(world.try_probe::<u8>(Match::any()), Ok(None));
        world.barrier();

        // Long and short messages under three tags, from everyone to everyone.
        let plan = |source: usize| {
            let mut random = fastrand::Rng::with_seed(source as u64);
            (0..150).map(move |_| (random.u64(..3), [3, 900, 8192, 20_000][random.usize(..4)]))
        };
        let bytes = pattern(me, 20_000);
        let sources: Vec<_> = (0..3).map(|source| pattern(source, 20_000)).collect();
        scope(|scope| {
            for (index, (tag, len)) in plan(me).enumerate() {
                for pe in 0..3 {
                    world.send_nb(scope, To::pe(pe).tag(tag).data(index as u64), &bytes[..len]);
                }
            }
            let mut buffer = vec![0u8; 20_000];
            for tag in [2, 0, 1] {
                let mut expected = [0, 1, 2].map(|source| {
                    let plan = plan(source).enumerate().filter(|(_, step)| step.0 == tag);
                    plan.map(|(index, step)| (index as u64, step.1))
                        .collect::<std::collections::VecDeque<_>>()
                });
                while expected.iter().any(|left| !left.is_empty()) {
                    let got = world.recv(Match::any().tag(tag), &mut buffer).unwrap();
                    assert_eq!(expected[got.source].pop_front(), Some((got.data, got.len)));
                    assert!(buffer[..got.len] == sources[got.source][..got.len]);
                }
            }
        });
        world.barrier();

        std::thread::scope(|threads| {
            for tag in 0..3 {
                threads.spawn(move || {
                    for round in 0..50 {
                        let len = if round % 10 == 0 { 10_000 } else { 2 };
                        let (mine, mut got) = (vec![tag + round; len], vec![0; len]);
                        scope(|scope| {
                            world.recv_nb(scope, Match::pe(before).tag(tag), &mut got);
                            world.send_nb(scope, To::pe(next).tag(tag), &mine);
                        });
                        assert!(got == mine);
                    }
                });
            }
        });
    });
}

#[test]
fn a_message_that_does_not_fit_is_an_error_with_both_lengths_and_stays_queued() {
    Job::new().run(|world| {
        let (_, next, before) = ring(world);
        for len in [5, 50_001] {
            let (mine, mut short, mut posted) = (vec![1u32; len], [9u32; 4], [9u32; 4]);
            scope(|scope| {
                let early = world.recv_nb(scope, before, &mut posted);
                world.barrier();
                world.send_nb(scope, next, &mine);
                for error in [
                    early.wait().unwrap_err(),
                    world.recv(before, &mut short).unwrap_err(),
                ] {
                    let text = error.to_string();
                    assert_eq!(error.kind(), ErrorKind::Truncated);
                    assert!(text.contains(&format!("has {len} elements")), "{text}");
                    assert!(text.contains("room for 4 (16 bytes)"), "{text}");
                }
                let ragged = world.recv(before, &mut vec![0u64; len]).unwrap_err();
                assert_eq!(ragged.kind(), ErrorKind::Mismatch);
                assert_eq!(world.probe::<u64>(before), Err(ragged));
                let mut unwatched = [0u32];
                let text = panic_of(|| {
                    symheap::scope(|scope| drop(world.recv_nb(scope, before, &mut unwatched)))
                });
                assert!(
                    text.contains(file!()) && text.contains("room for 1"),
                    "{text}"
                );
                let mut got = vec![0u32; len];
                world.recv(before, &mut got).unwrap();
                assert!(got == mine);
            });
            assert_eq!([short, posted], [[9; 4]; 2]);
        }
        for text in [
            panic_of(|| world.send(3, &[0u8])),
            panic_of(|| drop(world.recv(3, &mut [0u8]))),
        ] {
            assert_eq!(text, "PE 3 is out of range for a team of 3 PEs");
        }
    });
}

#[test]
fn lists_are_gathered_and_scattered_across_different_cuts() {
    Job::new().run(|world| {
        let (me, next, before) = ring(world);
        for len in [40, LARGE] {
            let (mine, expected) = (pattern(me, len), pattern(before, len));
            let parts = [&mine[..3], &[], &mine[3..len / 2], &mine[len / 2..]];
            let mut got = [(); 3].map(|()| (vec![0u8; 17], vec![0; len - 15]));
            let [waited, dropped, blocking] = &mut got;
            scope(|scope| {
                let receive =
                    world.recv_vectored_nb(scope, before, [&mut waited.0[..], &mut waited.1]);
                world.recv_vectored_nb(
                    scope,
                    before,
                    [&mut dropped.0[..], &mut [], &mut dropped.1],
                );
                world.send_vectored(next, &parts);
                world.send_nb(scope, next, &mine);
                world.send_vectored_nb(scope, next, &parts);
                let (status, back) = receive.wait().unwrap();
                assert!(status.len == len && back.concat()[..len] == expected);
                let status = world.recv_vectored(before, [&mut blocking.0[..], &mut blocking.1]);
                assert_eq!(status.unwrap().len, len);
            });
            for (head, tail) in got {
                assert!([head, tail].concat() == [&expected[..], &[0, 0]].concat());
            }
        }
    });
}

#[test]
fn cancelling_a_receive_loses_no_message() {
    Job::new().run(|world| {
        let (me, next, before) = ring(world);
        let (mine, mut buffer) = (pattern(me, 20_000), vec![0u8; 20_000]);
        scope(|scope| {
            let receive = world.recv_nb(scope, before, &mut buffer);
            assert!(!receive.test() && !scope.test());
            let (status, mut buffer) = receive.cancel().unwrap();
            assert!(status.is_none() && scope.test());
            world.barrier();
            let len = |round| if round % 2 == 0 { 8 } else { 20_000 };
            for round in 0..100 {
                world.send_nb(scope, To::pe(next).data(round), &mine[..len(round)]);
                let mut status = None;
                while status.is_none() {
                    let receive = world.recv_nb(scope, before, buffer);
                    receive.test();
                    (status, buffer) = receive.cancel().unwrap();
                }
                assert_eq!(
                    status.map(|got| (got.data, got.len)),
                    Some((round, len(round)))
                );
            }
            assert!(*buffer == pattern(before, 20_000));
        });
    });
}

#[test]
fn one_buffer_takes_many_messages_end_to_end() {
    Job::new().run(|world| {
        let (me, next, before) = ring(world);
        let len = |index: u64| {
            if index % 100 == 50 {
                3000
            } else {
                index as usize % 7
            }
        };
        let (mut buffer, mut counts) = (vec![0u32; 3100], [0; 3]);
        if me > 0 {
            (0..3000).for_each(|index| {
                world.send(To::pe(0).data(index), &vec![index as u32; len(index)])
            });
        }
        while me == 0 && counts != [0, 3000, 3000] {
            let start = buffer.as_ptr();
            scope(|scope| {
                let (mut messages, mut used) =
                    (world.recv_many_nb(scope, Match::any(), &mut buffer), 0);
                while let Some(message) = messages.next() {
                    let (status, values) = message.unwrap();
                    let index = counts[status.source];
                    assert!(status.data == index && *values == vec![index as u32; len(index)]);
                    assert_eq!(values.as_ptr(), start.wrapping_add(used));
                    used += values.len();
                    counts[status.source] += 1;
                    if counts == [0, 3000, 3000] {
                        messages.close();
                    }
                }
            });
        }
        world.barrier();

        scope(|scope| assert!(!world.recv_many_nb(scope, before, &mut buffer).test()));
        world.barrier();
        (0..3).for_each(|_| world.send::<u32>(next, &[]));
        world.send(next, &[1u32; 3]);
        let mut drain = |room: usize| {
            scope(|scope| {
                let messages = world.recv_many_nb(scope, before, &mut buffer[..room]);
                messages
                    .map(|got| got.map(|got| got.0.len).map_err(|error| error.kind()))
                    .collect::<Vec<_>>()
            })
        };
        assert_eq!(drain(2), [Ok(0), Ok(0)]);
        assert_eq!(drain(2), [Ok(0)]);
        assert_eq!(drain(2), [Err(ErrorKind::Truncated)]);
        assert_eq!(drain(3), [Ok(3)]);
    });
}

#[test]
fn a_scope_that_unwinds_cancels_its_receives_and_its_sends_still_arrive() {
    Job::new().run(|world| {
        let (me, next, before) = ring(world);
        let mut heap = world.alloc_slice_from(&pattern(me, LARGE)).unwrap();
        let (mut mine, mut one, mut many) = (pattern(me, LARGE), vec![0u8; LARGE], vec![0u8; 64]);
        heap.exclusive_phase(|heap| {
            let text = panic_of(|| {
                scope(|scope| {
                    std::mem::forget(world.recv_nb(scope, Match::any().tag(1), &mut one));
                    std::mem::forget(world.recv_many_nb(scope, Match::any().tag(1), &mut many));
                    world.send_nb(scope, next, &mine);
                    world.send_nb(scope, next, heap);
                    world.send_vectored_nb(scope, next, &[&mine]);
                    panic!("PE {me} gives up");
                })
            });
            assert!(text.ends_with("gives up"));
            heap.fill(0);
        });
        mine.fill(0);
        world.barrier();
        world.send(To::pe(next).tag(1), &[8u8]);
        assert_eq!(world.recv(Match::any().tag(1), &mut [0u8]).unwrap().len, 1);
        assert!(one == mine && many == [0; 64]);
        let expected = pattern(before, LARGE);
        for _ in 0..3 {
            one.fill(0);
            world.recv(before, &mut one).unwrap();
            assert!(one == expected);
        }

        // Now the receiver races with the unwinding.
        for round in 0..20 {
            mine.fill(round);
            scope(|outer| {
                world.recv_nb(outer, before, &mut one);
                let _ = catch_unwind(AssertUnwindSafe(|| {
                    scope(|inner| {
                        world.send_nb(inner, next, &mine);
                        (0..round).for_each(|_| _ = inner.test());
                        std::panic::resume_unwind(Box::new(()));
                    })
                }));
                mine.fill(255);
            });
            assert!(one == vec![round; LARGE]);
        }
    });
}

#[test]
fn a_wait_for_a_pe_that_has_finished_ends_the_job_and_names_the_line() {
    let job = Job::new().pes([2]);
    let expect = |outcomes: Vec<symheap::testing::Outcome>, what: &str| {
        for outcome in outcomes {
            let text = format!(
                "PE 1 has finished, so this wait cannot end: {what} in the world at {}:",
                file!()
            );
            assert!(outcome.output.contains(&text), "{outcome}");
        }
    };
    let outcomes = job.run_failing(|world| {
        if world.my_pe() == 0 {
            world.recv(Match::pe(1).tag(4), &mut [0u8]).unwrap();
        }
    });
    expect(outcomes, "a message from PE 1 with tag 4");
    let outcomes = job.run_failing(|world| {
        if world.my_pe() == 0 {
            scope(|scope| world.send_nb(scope, 1, &[0u8; 90_000]));
        }
    });
    expect(outcomes, "PE 1 to receive 90000 bytes with tag 0");
}

#[test]
fn a_panic_with_a_send_pending_ends_the_job_although_the_receiver_makes_no_call() {
    let outcomes = Job::new().pes([2]).run_failing(|world| {
        while world.my_pe() == 1 {
            std::thread::park();
        }
        scope(|scope| {
            world.send_nb(scope, 1, &[0u8; LARGE]);
            (0..30).for_each(|_| world.send_nb(scope, 1, &[0u8; 8000]));
            panic!("out of ideas");
        });
    });
    for outcome in outcomes {
        assert!(outcome.output.contains("out of ideas"), "{outcome}");
    }
}

#[test]
fn a_scope_that_is_tested_after_each_message_still_delivers_all_of_them() {
    Job::new().run(|world| {
        let (next, last) = ((world.my_pe() + 1) % 3, (world.my_pe() + 2) % 3);
        let (mut scattered, mut many) = (vec![[0usize; 2]; 300], vec![0usize; 400]);
        symheap::scope(|scope| {
            let messages = world.recv_many_nb(scope, Match::pe(last).tag(1), &mut many);
            for (index, pair) in scattered.iter_mut().enumerate() {
                drop(world.recv_vectored_nb(scope, Match::pe(last).tag(0), pair.chunks_mut(1)));
                world.send(To::pe(next).tag(1), &[index]);
                world.send(next, &[index, 7]);
                while !scope.test() {}
            }
            let values = messages.take(300).map(|message| message.unwrap().1[0]);
            assert!(values.eq(0..300));
            while !scope.test() {}
        });
        assert!(scattered.into_iter().eq((0..300).map(|index| [index, 7])));
    });
}

#[test]
fn a_long_message_arrives_whole_wherever_its_two_buffers_lie_in_their_pages() {
    Job::new().run(|world| {
        let (me, next, before) = ring(world);
        let [mut out, mut into] = [(); 2].map(|()| vec![0u8; LARGE + 2 * 4096]);
        for shift in [0, 1, 16, 31, 32, 4095] {
            let starts = [&out, &into].map(|bytes| bytes.as_ptr().align_offset(4096));
            let out = &mut out[starts[0]..][..LARGE];
            out.copy_from_slice(&pattern(me + shift, LARGE));
            let into = &mut into[starts[1] + shift..][..LARGE];
            scope(|scope| {
                world.recv_nb(scope, before, into);
                world.send(next, out);
            });
            assert!(
                *into == pattern(before + shift, LARGE),
                "{shift} bytes past"
            );
        }
    });
}
