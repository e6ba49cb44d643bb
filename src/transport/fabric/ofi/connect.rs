//! Opens the rails, and exchanges addresses and keys: once, at start-up.

use super::fabric::{Fabric, random_key};
use super::object::library;
use super::provider::Provider;
use super::rail::EndpointAddress;
use super::registration::RemoteKey;
use crate::error::{Result, error};
use crate::job::{self, Pe};
use crate::record::{Reader, Writer};
use crate::transport::base::topology::Topology;
use std::mem::offset_of;

impl Fabric {
    /// Returns an endpoint that reaches every PE, and the job's secret. Every PE calls it.
    pub fn connect(topology: &Topology, provider: Provider) -> Result<(Self, u64)> {
        if provider.name == "verbs" && topology.settings.native_atomics {
            check_verbs_atomics()?;
        }
        let mut fabric = Self::open(
            provider,
            topology.peers.len(),
            topology.segment.registered(),
        )?;
        let shape = &fabric.shape;
        // Only PE 0 spells its shape out and picks the secret, to keep the other records short.
        let first = topology.me == Pe(0);
        let mut record = Writer::default();
        record
            .number(if first { random_key()? } else { 0 })
            .bytes(if first { shape.as_bytes() } else { &[] });
        let mut own_names = Vec::new();
        for rail in &fabric.rails {
            let EndpointAddress { name, key } = rail.own_address()?;
            record.bytes(&name).number(key.base).bytes(&key.key);
            own_names.push(name);
        }
        let records = job::allgather(&record.finish())?;

        let mut secret = 0;
        for (pe, record) in (0..).map(Pe).zip(&records) {
            let mut record = Reader::new(record);
            let (word, their_shape) = (record.number()?, record.text()?);
            if pe == Pe(0) {
                secret = word;
                if their_shape != *shape {
                    return Err(error!(
                        Config,
                        "{} uses {shape} but PE 0 uses {their_shape}; set SYMHEAP_PROVIDER and SYMHEAP_DOMAIN so that they agree",
                        topology.me
                    ));
                }
            }
            for (rail, own) in fabric.rails.iter_mut().zip(&own_names) {
                let added = read_address(&mut record).and_then(|mut address| {
                    adopt_scope(&mut address.name, own);
                    rail.add_peer(pe, address)
                });
                added.map_err(|cause| {
                    error!(Fabric, "cannot address {}: {cause}", topology.name(pe))
                })?;
            }
        }
        (fabric.rails.iter_mut()).for_each(|rail| rail.join(topology.me, secret));
        Ok((fabric, secret))
    }
}

/// A link-local IPv6 address holds the number of its interface, which differs between hosts. This
/// gives another PE's address the number of this PE's.
fn adopt_scope(theirs: &mut [u8], own: &[u8]) {
    use libc::sockaddr_in6;
    let is_link_local = |name: &[u8]| {
        name.len() == size_of::<sockaddr_in6>()
            && name.starts_with(&(libc::AF_INET6 as u16).to_ne_bytes())
            && name[offset_of!(sockaddr_in6, sin6_addr)..].starts_with(&[0xfe, 0x80])
    };
    if is_link_local(theirs) && is_link_local(own) {
        let scope = offset_of!(sockaddr_in6, sin6_scope_id);
        theirs[scope..].copy_from_slice(&own[scope..]);
    }
}

/// Before 2.2, verbs gives the NIC an address in place of each operand. rxm does not use that code.
fn check_verbs_atomics() -> Result<()> {
    let version = (library()?.version)();
    match (version >> 16, version & 0xffff) {
        (major, minor) if (major, minor) < (2, 2) => Err(error!(
            Fabric,
            "SYMHEAP_ATOMICS=nic with SYMHEAP_ENDPOINT=msg needs libfabric 2.2, before which verbs \
             applies wrong operands, and this is {major}.{minor}; unset one of the two, or update libfabric"
        )),
        _ => Ok(()),
    }
}

fn read_address(record: &mut Reader) -> Result<EndpointAddress> {
    let (name, base, key) = (
        record.bytes()?.into(),
        record.number()?,
        record.bytes()?.into(),
    );
    let key = RemoteKey { base, key };
    Ok(EndpointAddress { name, key })
}
