//! The distributed map, beside a serial one.

use crate::on_two_pes;
use shmem_tests::{assert_mentions, seeds};
use std::collections::BTreeMap;
use symheap::prelude::*;

pub fn check(team: &Team) {
    seeds(0..2).for_each(|seed| a_map_matches_a_serial_one(team, seed));
    a_dropped_map_still_answers(team);
}

/// Every member draws everybody's operations, and so has the serial map.
fn a_map_matches_a_serial_one(team: &Team, seed: u64) {
    let (me, n, mut rng) = (team.my_pe(), team.n_pes(), fastrand::Rng::with_seed(seed));
    let mut map = team.alloc_map::<String, Vec<u32>>().unwrap();
    let mut serial = BTreeMap::<String, Vec<u32>>::new();
    let keys = Vec::from_iter((0..4000).map(|key| format!("{key}{}", "é".repeat(key % 200))));
    let merge = |old: &mut Vec<u32>, new: Vec<u32>| {
        old.extend(new);
        old.sort_unstable();
    };
    assert!(map.is_empty());
    for round in 0..2 {
        let mut mine = Vec::new();
        for (pe, _) in (0..n).flat_map(|pe| (0..1500 * pe + round).map(move |at| (pe, at))) {
            let (key, value) = (keys[rng.usize(..3000)].clone(), vec![rng.u32(..)]);
            merge(serial.entry(key.clone()).or_default(), value.clone());
            (pe == me).then(|| mine.push((key, value)));
        }
        map.update(mine, merge);
        assert_eq!(map.len(), serial.len());
        let found = map.get_many(keys.iter().map(String::as_str));
        assert!(
            found
                .into_iter()
                .eq(keys.iter().map(|key| serial.get(key).cloned()))
        );
        team.barrier();
        for (pe, key) in (0..60).map(|at| (at % n, &keys[at / n % 9 * n + at % n])) {
            let (choice, value) = (rng.u8(..3), vec![rng.u32(..)]);
            let old = match choice {
                0 => serial.get(key).cloned(),
                1 => serial.insert(key.clone(), value.clone()),
                _ => serial.remove(key),
            };
            let run = || match choice {
                0 => map.get(key),
                1 => map.insert(key.clone(), value),
                _ => map.remove(key.as_str()),
            };
            assert!(pe != me || run() == old);
        }
        serial.retain(|_, value| value.len() < 3);
        let own = Vec::from_iter(serial.iter().filter(|(key, _)| map.owner(*key) == me));
        map.local_phase(|mut entries| {
            entries.retain(|_, value| value.len() < 3);
            assert!(BTreeMap::from_iter(entries.iter()).into_iter().eq(own));
            assert_eq!(team.reduce(entries.len(), Sum), serial.len());
        });
    }
}

fn a_dropped_map_still_answers(team: &Team) {
    let mut map = team.alloc_map::<u64, u64>().unwrap();
    map.update((0..50).map(|key| (key, key)), |_, _| {});
    let map = (team.my_pe() == 0).then_some(map);
    team.barrier();
    assert!(map.is_none_or(|map| (0..50).all(|key| map.get(&key) == Some(key))));
}

#[test]
fn members_with_different_keys_all_get_the_error() {
    on_two_pes().run(|world| {
        let error = match world.my_pe() {
            0 => world.alloc_map::<u32, u8>().unwrap_err(),
            _ => world.alloc_map::<String, u8>().unwrap_err(),
        };
        assert_mentions(&error, &["alloc_map", "keys of type u32", "String"]);
    });
}
