//! Shares a host's NICs out among its PEs: the fastest ones, the nearest first, and evenly.

use super::addresses::{Rank, Reach};
use crate::sys::rdma::Device;

/// One way to use a NIC. A NIC with several addresses has several.
pub(super) struct Candidate {
    pub device: Device,
    pub rank: Rank,
}

/// The candidate of each PE, given the cores of each. It is empty if none is usable.
pub(super) fn assign(candidates: &[Candidate], cores: &[Vec<usize>]) -> Vec<usize> {
    let best = equally_good(candidates);
    let mut users = vec![0usize; candidates.len()];
    let take = |cores: &Vec<usize>| {
        let distance = |index: usize| {
            let distances = &candidates[index].device.distances;
            let known = cores
                .iter()
                .filter_map(|&core| distances.get(core).copied());
            known.min().unwrap_or(u8::MAX)
        };
        let taken = *best
            .iter()
            .min_by_key(|&&index| (distance(index), users[index]))?;
        users[taken] += 1;
        Some(taken)
    };
    cores.iter().map_while(take).collect()
}

/// The fastest of the candidates with the best rank, one for each device.
fn equally_good(candidates: &[Candidate]) -> Vec<usize> {
    let key = |index: usize| {
        let Candidate { device, rank } = &candidates[index];
        (*rank, std::cmp::Reverse(device.speed))
    };
    let usable = (0..candidates.len())
        .filter(|&index| !candidates[index].device.is_down && key(index).0.reach != Reach::Never);
    let best = usable.clone().map(key).min();
    let mut found = Vec::<usize>::new();
    for index in usable.filter(|&index| Some(key(index)) == best) {
        let name = |index: usize| &candidates[index].device.name;
        if found.iter().all(|&other| name(other) != name(index)) {
            found.push(index);
        }
        // Nothing says that two links with such addresses are one.
        if key(index).0.reach == Reach::OneLink {
            break;
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::super::addresses::Ranks;
    use super::super::addresses::tests::host;
    use super::*;

    /// NICs without IP addresses, each as its Gb/s and its NUMA node. The machine has two sockets
    /// of two nodes, and each node has four cores.
    fn node(nics: &[(u32, usize)]) -> Vec<Candidate> {
        let nic = |(index, &(gigabits, home)): (usize, &(u32, usize))| {
            let distance = |core: usize| match core / 4 {
                node if node == home => 10,
                node if node / 2 == home / 2 => 12,
                _ => 32,
            };
            let device = Device {
                name: format!("nic{index}"),
                speed: 1000 * gigabits,
                distances: (0..16).map(distance).collect(),
                ..Device::default()
            };
            Candidate {
                device,
                rank: Rank::of(Reach::Unknown),
            }
        };
        nics.iter().enumerate().map(nic).collect()
    }

    fn bound(cores: impl IntoIterator<Item = usize>) -> Vec<Vec<usize>> {
        cores.into_iter().map(|core| vec![core]).collect()
    }

    fn unbound(pes: usize) -> Vec<Vec<usize>> {
        vec![(0..16).collect(); pes]
    }

    const FOUR: [(u32, usize); 4] = [(200, 3), (200, 2), (200, 1), (200, 0)];

    #[test]
    fn one_nic_serves_every_pe_however_far() {
        assert_eq!(assign(&node(&[(100, 3)]), &bound([0, 5, 15])), [0, 0, 0]);
        assert_eq!(assign(&[], &unbound(2)), []);
    }

    #[test]
    fn with_four_nics_a_pe_takes_that_of_its_numa_node() {
        assert_eq!(
            assign(&node(&FOUR), &bound([0, 1, 4, 8, 12, 15])),
            [3, 3, 2, 1, 0, 0]
        );
    }

    #[test]
    fn pes_that_are_not_bound_take_turns() {
        assert_eq!(assign(&node(&FOUR), &unbound(6)), [0, 1, 2, 3, 0, 1]);
        let mut flat = node(&FOUR);
        flat.iter_mut().for_each(|nic| nic.device.distances.clear());
        assert_eq!(assign(&flat, &bound(0..5)), [0, 1, 2, 3, 0]);
    }

    #[test]
    fn with_eight_nics_each_gets_its_share_of_the_pes_of_its_socket_in_any_placement() {
        let eight = node(&[0, 0, 0, 0, 2, 2, 2, 2].map(|home| (400, home)));
        let by_block = assign(&eight, &bound(0..16));
        assert_eq!(by_block, [0, 1, 2, 3, 0, 1, 2, 3, 4, 5, 6, 7, 4, 5, 6, 7]);
        let by_socket = assign(&eight, &bound([0, 8, 2, 10, 4, 12, 6, 14]));
        assert_eq!(by_socket, [0, 4, 1, 5, 2, 6, 3, 7]);
    }

    #[test]
    fn a_nic_that_is_slow_or_down_is_left_out_although_it_is_nearest() {
        let mut nics = node(&[(25, 0), (400, 0), (200, 2), (200, 3)]);
        nics[1].device.is_down = true;
        assert_eq!(assign(&nics, &bound(0..3)), [2, 3, 2]);
    }

    #[test]
    fn a_nic_that_is_offered_twice_counts_once() {
        let mut nics = node(&[(200, 0); 3]);
        nics[1].device.name = "nic0".into();
        assert_eq!(assign(&nics, &unbound(4)), [0, 2, 0, 2]);
    }

    #[test]
    fn pes_are_spread_only_over_nics_that_reach_each_other() {
        for (kind, wanted) in [
            ("ib0 10.0.0.#/16 200; ib1 10.0.1.#/16 200", [0, 1, 0]),
            (
                "a 10.0.#.1/31 200 10.0.0.0/8; b 10.1.#.1/31 200 10.0.0.0/8",
                [0, 1, 0],
            ),
            ("ib0 10.1.0.#/24 200; ib1 10.0.0.#/24 200", [1, 1, 1]),
            ("ib0 10.#.0.1/24 200; ib1 192.0.2.#/24 200", [1, 1, 1]),
        ] {
            let own = host(kind, 1);
            let ranks = Ranks::new(&own, &[host(kind, 2).listed()]);
            let mut nics = node(&[(200, 0); 2]);
            for (nic, address) in nics.iter_mut().zip(own.listed()) {
                nic.rank = ranks.get(address.net.addr());
            }
            assert_eq!(assign(&nics, &unbound(3)), wanted, "{kind}");
        }
    }
}
