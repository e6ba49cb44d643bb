//! Services.

use crate::on_two_pes;
use shmem_tests::{assert_line, assert_mentions, assert_panics, memory_status};
use std::sync::mpsc;
use symheap::prelude::*;
use symheap::testing::Job;

pub fn check(team: &Team) {
    each_threads_calls_are_handled_once_and_in_order(team);
    finish_waits_for_the_calls_that_handlers_make(team);
    a_member_answers_and_sends_its_posts_while_it_makes_no_call(team);
}

fn each_threads_calls_are_handled_once_and_in_order(team: &Team) {
    const CALLS: usize = 2500;
    let n = team.n_pes();
    let count = |next: &mut Vec<[usize; 2]>, call: symheap::value::Call<_>, request| {
        let (thread, number, padding): (usize, usize, String) = request;
        assert_eq!(next[call.from()][thread], number);
        next[call.from()][thread] += 1;
        (number, padding)
    };
    let service = team.serve(vec![[0; 2]; n], count).unwrap();
    let calls = |thread: usize| {
        let caller = service.caller();
        symheap::scope(|scope| {
            let mut replies = Vec::new();
            for (number, pe) in (0..CALLS * n).map(|at| (at / n, at % n)) {
                let padding = "x".repeat(if number % 499 == 0 {
                    200_000
                } else {
                    number % 300
                });
                let (request, expected) = ((thread, number, padding.clone()), (number, padding));
                match number % 100 {
                    0 => assert!(caller.call(pe, &request) == expected),
                    99 => replies.push((caller.call_nb(scope, pe, &request), expected)),
                    50 => drop(caller.call_nb(scope, pe, &request)),
                    _ => caller.post(pe, &request),
                }
            }
            while !replies[0].0.test() {}
            assert!(
                replies
                    .into_iter()
                    .rev()
                    .all(|(reply, expected)| reply.wait() == expected)
            );
        });
    };
    std::thread::scope(|threads| {
        threads.spawn(|| calls(1));
        calls(0);
    });
    assert_eq!(service.finish(), vec![[CALLS; 2]; n]);
}

fn finish_waits_for_the_calls_that_handlers_make(team: &Team) {
    const DEPTH: u32 = 11;
    let (me, n) = (team.my_pe(), team.n_pes());
    let total = std::sync::Arc::new(team.alloc(0u64).unwrap());
    let shared = total.clone();
    let tree = team.serve(0u64, move |nodes, call, depth: u32| {
        *nodes += 1;
        match depth {
            0 => shared.on(0).add(1),
            _ => [me + 1, me + 2]
                .into_iter()
                .for_each(|pe| call.post(pe % n, &(depth - 1))),
        }
    });
    let tree = tree.unwrap();
    tree.post(me, &DEPTH);
    let left = tree.caller();
    assert_eq!(tree.finish(), (2 << DEPTH) - 1);
    assert_eq!(total.on(0).get(), (n as u64) << DEPTH);
    assert_panics!(left.post(0, &0), "has finished");
}

fn a_member_answers_and_sends_its_posts_while_it_makes_no_call(team: &Team) {
    let (me, n, (tell, told)) = (team.my_pe(), team.n_pes(), mpsc::channel());
    let service = team
        .serve(tell, |tell, call, ()| tell.send(call.from()).unwrap())
        .unwrap();
    if me > 0 {
        assert_eq!(told.recv(), Ok(me - 1));
    }
    service.post((me + 1) % n, &());
    if me == 0 {
        assert_eq!(told.recv(), Ok(n - 1));
    }
    service.with_state(|tell| tell.send(n).unwrap());
    assert_eq!(told.recv(), Ok(n));
    service.finish();
}

#[test]
fn dropped_services_answer_through_finalisation_also_for_each_other() {
    let outcomes = Job::new().run(|world| {
        let print = |last: &mut u32, _: symheap::value::Call<_>, number: u32| {
            (std::mem::replace(last, number) + 1 == number && number == 500)
                .then(|| println!("all came"));
        };
        let sink = world.serve(0, print).unwrap().caller();
        let relay = world
            .serve(sink, |sink, _, number: u32| sink.post(0, &number))
            .unwrap();
        if world.my_pe() == 2 {
            (1..500).for_each(|number| relay.call(1, &number));
            relay.post(1, &500);
            std::mem::forget(relay);
        }
    });
    outcomes
        .iter()
        .for_each(|outcome| assert_line(outcome, &["all came"]));
}

#[test]
fn a_flood_through_a_slow_handler_takes_bounded_memory() {
    Job::new().run(|world| {
        let (me, text) = (world.my_pe(), "x".repeat(20_000));
        let service = world.serve(0, move |count, call, text: String| match me {
            1 => call.post(2, &text),
            _ => {
                *count += 1;
                std::thread::sleep(std::time::Duration::from_micros(50));
            }
        });
        let (service, before) = (service.unwrap(), memory_status("VmHWM"));
        (0..if me == 0 { 5000 } else { 0 }).for_each(|_| service.post(1, &text));
        assert_eq!(service.finish(), [0, 0, 5000][me]);
        assert!(memory_status("VmHWM") - before < 30 << 20);
    });
}

#[test]
fn a_handler_that_could_deadlock_or_that_panics_ends_the_job() {
    let ends = |parts: &[&str], body: fn(&Team)| {
        let outcomes = on_two_pes().run_failing(move |world| {
            let service = world
                .serve(Team::clone(world), move |team, _, ()| body(team))
                .unwrap();
            (world.my_pe() == 1).then(|| service.call(0, &()));
            service.finish();
        });
        for outcome in &outcomes {
            assert_line(
                outcome,
                &[parts, &["a service's handler", file!()]].concat(),
            );
        }
    };
    ends(&["barrier", "could deadlock"], |team| team.barrier());
    ends(&["recv", "could deadlock"], |team| {
        drop(team.recv(1, &mut [0u8]))
    });
    ends(&["send", "could deadlock"], |team| team.send(1, &[0u8]));
    ends(&["PE 0", "from PE 1", "on purpose"], |_| {
        panic!("on purpose")
    });
    let outcomes = on_two_pes().run_failing(|world| {
        let inner = world.serve((), |_, _, ()| ()).unwrap();
        let outer = world
            .serve(inner.caller(), |inner, _, ()| inner.call(0, &()))
            .unwrap();
        outer.call(0, &());
    });
    for outcome in &outcomes {
        assert_line(outcome, &["waits for its reply", "could deadlock"]);
    }
}

#[test]
fn members_that_register_different_types_all_get_the_error() {
    on_two_pes().run(|world| {
        let error = match world.my_pe() {
            0 => world.serve((), |_, _, _: u8| 0u32).unwrap_err(),
            _ => world.serve((), |_, _, _: u8| 0i32).unwrap_err(),
        };
        assert_mentions(&error, &["PE 1", "replies of type i32", "PE 0", "u32"]);
        let service = world.serve((), |_, _, ()| ()).unwrap();
        assert_panics!(service.post(2, &()), "2");
        assert_panics!(service.call(2, &()), "2");
    });
}
