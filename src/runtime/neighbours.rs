//! Maps the memory of the PEs of this host, and settles which PEs those are.

use super::address_exchange::Profiles;
use crate::config::Settings;
use crate::error::{Bytes, Result, error};
use crate::heap::{Layout, Mapping, MemoryFile};
use crate::job::{self, Pe};
use crate::team::MAX_PES_PER_HOST;

/// Each PE's host, and the mappings of the PEs on this one's. A PE that cannot open all of its
/// neighbours' memory becomes a host of its own.
pub(super) fn map(
    profiles: &Profiles,
    me: Pe,
    settings: &Settings,
    own: &MemoryFile,
    layout: &Layout,
) -> Result<(Vec<usize>, Vec<Option<Mapping>>)> {
    let hosts = profiles.hosts(settings.pes_per_host, |_| false);
    let neighbours: Vec<_> = (0..hosts.len())
        .filter(|&pe| hosts[pe] == hosts[me.index()])
        .collect();
    if neighbours.len() > MAX_PES_PER_HOST {
        let count = neighbours.len();
        return Err(error!(
            Config,
            "{count} PEs share a host, and the limit is {MAX_PES_PER_HOST}; set SYMHEAP_PES_PER_HOST"
        ));
    }
    let map = |file: &MemoryFile| {
        file.map(layout.len(), layout.align).map_err(|cause| {
            error!(
                System,
                "{me}: cannot map a heap of {} for each PE of the host: {cause}; lower SHMEM_SYMMETRIC_SIZE",
                Bytes(layout.heap.len())
            )
        })
    };
    let mut mappings: Vec<_> = hosts.iter().map(|_| None).collect();
    for &pe in &neighbours {
        mappings[pe] = if pe == me.index() {
            Some(map(own)?)
        } else {
            MemoryFile::open(profiles.0[pe].file)
                .ok()
                .as_ref()
                .map(map)
                .transpose()?
        };
    }
    let alone = job::allgather(&[u8::from(
        neighbours.iter().any(|&pe| mappings[pe].is_none()),
    )])?;
    let hosts = profiles.hosts(settings.pes_per_host, |pe| alone[pe] != [0]);
    for pe in neighbours
        .into_iter()
        .filter(|&pe| hosts[pe] != hosts[me.index()])
    {
        mappings[pe] = None;
    }
    Ok((hosts, mappings))
}
