//! Values in collectives, messages and mailboxes, and those that cannot travel.

use crate::on_two_pes;
use serde::{Deserialize, Serialize};
use shmem_tests::{assert_line, assert_mentions, assert_panics};
use std::collections::BTreeMap;
use symheap::message::{Match, To};
use symheap::prelude::*;
use symheap::value::MAX_VALUE_BYTES;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Shape {
    Unit,
    Text(String),
    Pair(i64, Option<Box<Shape>>),
    Table {
        rows: BTreeMap<u16, f32>,
        mark: char,
    },
}

/// The same on every PE. Every 50th is longer than a mailbox's block.
fn shape(from: usize, number: usize) -> Shape {
    match (from + number) % 4 {
        _ if number % 50 == 7 => Shape::Text("é".repeat(35_000 + from)),
        0 => Shape::Unit,
        1 => Shape::Text("x".repeat(number * 13 % 400)),
        2 => Shape::Pair(
            -(number as i64) << 40,
            (number > 0).then(|| shape(from, number / 2).into()),
        ),
        _ => Shape::Table {
            rows: (0..from as u16).map(|row| (row, 0.5)).collect(),
            mark: '√',
        },
    }
}

pub fn check(team: &Team) {
    let (me, n) = (team.my_pe(), team.n_pes());
    for number in [0, 1, 2, 7] {
        let (root, all) = (
            number % n,
            Vec::from_iter((0..n).map(|pe| shape(pe, number))),
        );
        let own = || shape(me, number);
        assert_eq!(
            team.broadcast_value((me == root).then(own), root),
            all[root]
        );
        assert_eq!(
            team.gather_values(own(), root),
            (me == root).then(|| all.clone())
        );
        assert_eq!(team.allgather_values(own()), all);
        let arrived = team.all_to_all_values((0..n).map(|pe| shape(me, number + pe)));
        assert!(
            arrived
                .into_iter()
                .eq((0..n).map(|pe| shape(pe, number + me)))
        );
        symheap::scope(|scope| {
            team.send_value_nb(scope, To::pe((me + 1) % n).tag(9), &own());
            let (value, status) = team.recv_value::<Shape>(Match::any().tag(9));
            assert_eq!(
                (&value, status.source),
                (&all[status.source], (me + n - 1) % n)
            );
        });
    }
    assert_eq!(team.allgather_values(()).len(), n);
    team.send_value(me, &true);
    assert!(team.recv_value::<bool>(me).0);
    a_mailbox_keeps_each_senders_order_also_beside_forwarded_values(team);
}

fn a_mailbox_keeps_each_senders_order_also_beside_forwarded_values(team: &Team) {
    const COUNT: usize = 300;
    let (me, n) = (team.my_pe(), team.n_pes());
    let mut mailbox = team.alloc_value_mailbox::<(bool, Shape)>().unwrap();
    for _ in 0..2 {
        let (mut next, mut returned) = (vec![0; n], vec![0; n]);
        mailbox.exchange(
            |outbox| (0..COUNT * n).for_each(|at| outbox.push(at % n, &(false, shape(me, at / n)))),
            |(is_back, value), sender, outbox| {
                let (counts, author) = if is_back {
                    (&mut returned, me)
                } else {
                    (&mut next, sender)
                };
                assert!(value == shape(author, counts[sender]));
                counts[sender] += 1;
                if !is_back {
                    outbox.push(sender, &(true, value));
                }
            },
        );
        assert_eq!([next, returned], [vec![COUNT; n], vec![COUNT; n]]);
    }
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Untagged {
    Number(u8),
}

#[derive(Serialize, Deserialize)]
struct Sparse {
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<u8>,
}

#[derive(Serialize, Deserialize)]
struct Flat {
    #[serde(flatten)]
    rest: BTreeMap<String, u8>,
}

#[derive(Serialize, Deserialize)]
struct OneSided {
    #[serde(skip_deserializing)]
    cache: u8,
}

/// It is serialised as this many bytes, a MiB at a time, or fails to be if that is 0.
#[derive(Deserialize)]
struct Huge(usize);

impl Serialize for Huge {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            0 => Err(serde::ser::Error::custom("out of order")),
            len => serializer.collect_seq(vec![&"x".repeat(1 << 20); len >> 20]),
        }
    }
}

#[test]
fn a_value_that_cannot_travel_ends_the_job_with_its_type_and_the_cause() {
    let ends = |parts: &[&str], body: fn(&World)| {
        for outcome in on_two_pes().run_failing(body) {
            assert_line(&outcome, parts);
        }
    };
    ends(
        &["cannot send", "codec::Untagged", "#[serde(untagged)]"],
        |world| {
            world.allgather_values(vec![Untagged::Number(1)]);
        },
    );
    ends(
        &[
            "cannot send",
            "codec::Sparse",
            "`note`",
            "skip_serializing_if",
        ],
        |world| {
            let values = [Some(1), None].map(|note| Sparse { note });
            let mut mailbox = world.alloc_value_mailbox().unwrap();
            mailbox.exchange(
                |outbox| values.iter().for_each(|value| outbox.push(0, value)),
                |_, _, _| {},
            );
        },
    );
    ends(&["cannot send", "codec::Flat", "flatten"], |world| {
        world.send_value(0, &Flat { rest: [].into() });
    });
    ends(
        &["cannot send", "codec::OneSided", "skip_deserializing"],
        |world| {
            world.broadcast_value(Some(OneSided { cache: 1 }), 0);
        },
    );
    ends(&["cannot send", "codec::Huge", "out of order"], |world| {
        world.send_value(0, &Huge(0))
    });
    ends(
        &["PE 0", "cannot send", "codec::Huge", "1.0 GiB"],
        |world| {
            world.broadcast_value(Some(Huge(MAX_VALUE_BYTES)), 0);
        },
    );
    ends(
        &["cannot decode", "codec::Untagged", "from PE 0"],
        |world| {
            world.broadcast_value(Some(None::<Untagged>), 0);
            world.broadcast_value(Some(Some(Untagged::Number(1))), 0);
        },
    );
    ends(
        &["PE 1", "type i32", "PE 0 sent one of type u32"],
        |world| match world.my_pe() {
            0 => _ = world.broadcast_value(Some(1u32), 0),
            _ => _ = world.broadcast_value::<i32>(None, 0),
        },
    );
    ends(&["type u8", "plain elements"], |world| {
        world.send(world.my_pe(), &[1u8]);
        world.recv_value::<u8>(world.my_pe());
    });
    ends(
        &["disagree", "allgather_values", "allgather (bytes"],
        |world| match world.my_pe() {
            0 => _ = world.allgather_values(1usize),
            _ => _ = world.allgather(1usize),
        },
    );
}

#[test]
fn bad_arguments_are_refused_before_any_communication() {
    on_two_pes().run(|world| {
        assert_panics!(world.all_to_all_values([1]), "each of 2", "has 1");
        assert_panics!(world.broadcast_value::<u8>(None, world.my_pe()), "`None`");
        assert_panics!(world.gather_values(1, 2), "root", "2");
        let error = match world.my_pe() {
            0 => world.alloc_value_mailbox::<u32>().unwrap_err(),
            _ => world.alloc_value_mailbox::<i32>().unwrap_err(),
        };
        assert_mentions(&error, &["PE 1", "i32", "PE 0", "u32"]);
    });
}
