//! Gathers what the choice of a NIC depends on: the neighbours' cores and the other hosts' addresses.

use super::address_exchange::{Profile, Profiles};
use crate::Result;
use crate::config::Settings;
use crate::job::{self, Pe};
use crate::record::{Reader, Writer};
use crate::sys;
use crate::transport::{Address, Interfaces, Placement};
use std::collections::HashSet;

/// This PE's placement, and whether it is the first PE that has an RDMA device. Every PE calls it.
pub(super) fn exchange(
    me: Pe,
    settings: &Settings,
    profiles: &Profiles,
    host_of: &[usize],
) -> Result<(Placement, bool)> {
    let neighbours = profiles.on_network_of(me);
    let local_rank = neighbours.partition_point(|&pe| pe < me.index());
    let namespace = profiles.0[me.index()].namespace;
    let is_apart = |(profile, &host): (&Profile, &usize)| {
        profile.namespace == namespace && host != host_of[me.index()]
    };
    let mut placement = Placement {
        pes: profiles.0.len(),
        cores: neighbours
            .iter()
            .map(|&pe| profiles.0[pe].affinity())
            .collect(),
        local_rank,
        has_local_traffic: settings.native_atomics || profiles.0.iter().zip(host_of).any(is_apart),
        interfaces: Interfaces::own(),
        devices: sys::rdma::devices(),
        hosts: None,
    };
    if neighbours.len() == placement.pes {
        return Ok((placement, local_rank == 0));
    }

    // The first PE of a host speaks for it.
    let mut record = Writer::default();
    if local_rank == 0 {
        let listed = placement.interfaces.listed();
        record
            .number(placement.devices.len() as u64)
            .number(listed.len() as u64);
        listed.iter().for_each(|address| address.write(&mut record));
    }
    let (mut own, mut hosts, mut first_with_device) = (None, HashSet::new(), None);
    for (pe, record) in job::allgather(&record.finish())?.iter().enumerate() {
        if record.is_empty() {
            continue;
        }
        let mut record = Reader::new(record);
        if record.number()? > 0 {
            first_with_device.get_or_insert(pe);
        }
        let addresses = (0..record.number()?).map(|_| Address::read(&mut record));
        // Containers that share their machine's network are one host, whatever their names.
        let host = (
            profiles.0[pe].namespace,
            addresses.collect::<Result<Vec<_>>>()?,
        );
        if pe == neighbours[0] {
            own = Some(host);
        } else {
            hosts.insert(host);
        }
    }
    let others = hosts.into_iter().filter(|host| Some(host) != own.as_ref());
    placement.hosts = Some(others.map(|(_, addresses)| addresses).collect());
    Ok((placement, first_with_device == Some(me.index())))
}

/// The placement of the first of `pes` PEs that would share this process's cores in blocks.
pub(super) fn supposed(pes: usize, spans_hosts: bool) -> Placement {
    let all = sys::thread::affinity();
    let share = |pe| match all.len() / pes {
        0 => all.clone(),
        _ => all[pe * all.len() / pes..(pe + 1) * all.len() / pes].to_vec(),
    };
    Placement {
        pes,
        cores: (0..pes).map(share).collect(),
        local_rank: 0,
        has_local_traffic: !spans_hosts,
        interfaces: Interfaces::own(),
        devices: sys::rdma::devices(),
        hosts: spans_hosts.then(Vec::new),
    }
}
