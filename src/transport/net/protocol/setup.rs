//! Opens the rails, and exchanges addresses and keys: once, at start-up.

use super::Protocol;
use crate::error::{Result, error};
use crate::heap::atomic::{Datatype, Op};
use crate::job::{self, Pe};
use crate::record::{Reader, Writer};
use crate::transport::Topology;
use crate::transport::fabric::ofi::provider::{Modes, Provider};
use crate::transport::fabric::ofi::rail::{EndpointAddress, Rail};
use crate::transport::net::command::Target;
use crate::transport::net::frame::HEADER_WORDS;
use crate::transport::net::transfer::Slots;
use crate::transport::rma::{nic, remote};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// rxm sends up to this size without a handshake.
const FRAME: usize = 16 << 10;
/// Plain TCP has no such limit, and takes a system call for each frame.
const TCP_FRAME: usize = 64 << 10;
/// A piece must take far less time than a PE may be silent.
const PIECE: usize = 8 << 20;
/// Small enough that a transfer of a few of these keeps every rail busy.
const STRIPE: usize = 256 << 10;

fn random() -> Result<u64> {
    let mut word = 0u64;
    // SAFETY: the buffer has that length.
    match unsafe { libc::getrandom((&raw mut word).cast(), 8, 0) } {
        8 => Ok(word),
        _ => Err(error!(
            System,
            "cannot get a random key: {}",
            std::io::Error::last_os_error()
        )),
    }
}

impl Protocol {
    /// Every PE of the job calls this.
    pub fn connect(topology: &'static Topology, provider: Provider) -> Result<Self> {
        let name = provider.to_string();
        let Provider {
            name: provider,
            domains,
            modes,
            forced,
            max_message,
        } = provider;
        let shape = format!(
            "{provider} with {} rail(s), modes {:#x} and messages up to {max_message} bytes",
            domains.len(),
            modes.bits()
        );
        let open = |info| {
            Rail::open(
                info,
                modes,
                forced,
                topology.segment.mapping,
                topology.segment.layout.registered_len(),
                random()?,
            )
        };
        let mut rails = domains.into_iter().map(open).collect::<Result<Vec<_>>>()?;
        if topology.settings.native_atomics {
            nic::learn(&name, |code| rails[0].atomic_count(code));
            if !nic::supports(Op::Sum, Datatype::U64) {
                return Err(error!(
                    Fabric,
                    "SYMHEAP_ATOMICS is `nic`, but {name} has no atomic operations; unset it, or set SYMHEAP_PROVIDER to another provider"
                ));
            }
        }
        let secret = introduce(topology, &mut rails, &shape)?;

        let frame = match &*provider {
            "net" | "tcp" => TCP_FRAME,
            _ => FRAME,
        };
        let frame = frame.min(max_message) / 8 * 8;
        remote::LONGEST_PUT.fetch_max(frame / 2, Relaxed);
        let piece = max_message.min(if rails.len() > 1 { STRIPE } else { PIECE });
        let (n_pes, frame_words) = (topology.peers.len(), frame / 8 - HEADER_WORDS);
        let after_me = (1..n_pes).map(|step| Pe(((topology.me.index() + step) % n_pes) as u32));
        let watched = after_me
            .into_iter()
            .find(|&pe| !topology.peer(pe).is_same_host());
        let (writable, readable) = (
            topology.segment.layout.symmetric_len(),
            topology.segment.layout.len(),
        );
        let mut protocol = Self {
            topology,
            rails,
            slots: Slots::new(topology, frame, piece, modes.contains(Modes::LOCAL))?,
            name,
            secret,
            confirms: modes.contains(Modes::NO_DELIVERY),
            frame_words,
            window: (1024 / n_pes).clamp(2, 16),
            target: Target {
                base: topology.segment.mapping.base(),
                writable,
                readable,
                reply_limit: frame_words,
            },
            rings: Vec::new(),
            links: (0..n_pes).map(|_| None).collect(),
            active: Vec::new(),
            sends: Default::default(),
            receives: Default::default(),
            unconfirmed: Vec::new(),
            queued: 0,
            serial: 0,
            ticketed: 0,
            fences: 0,
            pieces: 0,
            events: Default::default(),
            finished: Vec::new(),
            spare: Vec::new(),
            watched: watched.map(|pe| (pe, Duration::ZERO)),
            closing: false,
        };
        protocol.post_receives();
        Ok(protocol)
    }
}

/// Tells every PE how to reach this one and learns the same of them. Returns the job's secret.
fn introduce(topology: &Topology, rails: &mut [Rail], shape: &str) -> Result<u64> {
    // Only PE 0 spells its shape out and picks the secret, to keep the other records short.
    let first = topology.me == Pe(0);
    let mut record = Writer::default();
    record
        .number(if first { random()? } else { 0 })
        .bytes(if first { shape.as_bytes() } else { &[] });
    for rail in &*rails {
        let card = rail.card()?;
        record
            .bytes(&card.address)
            .number(card.base)
            .bytes(&card.key);
    }
    let records = job::allgather(&record.finish())?;

    let mut secret = 0;
    for (pe, record) in (0..).map(Pe).zip(&records) {
        let mut record = Reader::new(record);
        let (word, their_shape) = (record.number()?, record.text()?);
        if pe == Pe(0) {
            secret = word;
            if their_shape != shape {
                return Err(error!(
                    Config,
                    "{} uses {shape} but PE 0 uses {their_shape}; set SYMHEAP_PROVIDER and SYMHEAP_DOMAIN so that they agree",
                    topology.me
                ));
            }
        }
        for rail in &mut *rails {
            let mut meet = || {
                rail.meet(EndpointAddress {
                    address: record.bytes()?.into(),
                    base: record.number()?,
                    key: record.bytes()?.into(),
                })
            };
            meet()
                .map_err(|cause| error!(Fabric, "cannot address {}: {cause}", topology.name(pe)))?;
        }
    }
    Ok(secret)
}
