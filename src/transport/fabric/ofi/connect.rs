//! Opens the rails, and exchanges addresses and keys: once, at start-up.

use super::fabric::{Fabric, random_key};
use super::provider::Provider;
use super::rail::EndpointAddress;
use super::registration::RemoteKey;
use crate::error::{Result, error};
use crate::job::{self, Pe};
use crate::record::{Reader, Writer};
use crate::transport::base::topology::Topology;

impl Fabric {
    /// Returns an endpoint that reaches every PE, and the job's secret. Every PE calls it.
    pub fn connect(topology: &Topology, provider: Provider) -> Result<(Self, u64)> {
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
        for rail in &fabric.rails {
            let EndpointAddress { name, key } = rail.own_address()?;
            record.bytes(&name).number(key.base).bytes(&key.key);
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
            for rail in &mut fabric.rails {
                let added = read_address(&mut record).and_then(|address| rail.add_peer(address));
                added.map_err(|cause| {
                    error!(Fabric, "cannot address {}: {cause}", topology.name(pe))
                })?;
            }
        }
        (fabric.rails.iter_mut()).for_each(|rail| rail.join(topology.me, secret));
        Ok((fabric, secret))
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
