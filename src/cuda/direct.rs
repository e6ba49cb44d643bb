//! The direct path between hosts: chunks that are registered as windows, so that NICs reach them.
//!
//! A chunk is registered, and a PE asked for its keys, when a transfer first needs that.

use super::gpu::Gpu;
use super::queue::Site;
use super::request::{self, Request};
use super::segment::{self, CHUNK};
use super::transfer::Memory;
use crate::config::DevicePath;
use crate::error::{Result, error};
use crate::job::{self, Pe};
use crate::transport::{self, Peer};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

/// The keys to each of this PE's chunks, or why it has none.
static OWN: Mutex<BTreeMap<usize, Result<Vec<u8>>>> = Mutex::new(BTreeMap::new());
/// Whether the keys to another PE's chunk have been learnt. The server never takes this lock.
static LEARNT: Mutex<BTreeMap<(Pe, usize), Result<()>>> = Mutex::new(BTreeMap::new());

/// Registers a chunk that is backed, unless that has been tried.
pub(super) fn keys(gpu: &Gpu, chunk: usize) -> Result<Vec<u8>> {
    let (transport, start) = (transport::get(), chunk * CHUNK);
    // SAFETY: the chunk stays backed, and only the NIC is given the region.
    let memory = unsafe { Memory::gpu(gpu.segment.base).plus(start).region(CHUNK) };
    let open = || transport.open_window(start, memory, gpu.context.ordinal() as i32);
    OWN.lock()
        .unwrap()
        .entry(chunk)
        .or_insert_with(open)
        .clone()
}

/// Whether NICs reach these offsets of the segment, on this PE and on `peer`. If they do not and the
/// settings demand it, the job ends.
pub(super) fn reaches(gpu: &Gpu, site: Site, peer: Option<&Peer>, offsets: Range<usize>) -> bool {
    let (_entered, path) = (
        gpu.enter(site),
        transport::get().topology.settings.device_path,
    );
    if path == DevicePath::Staged || peer.is_some_and(Peer::is_same_host) {
        return false;
    }
    let reached = segment::chunks(offsets).try_for_each(|chunk| {
        keys(gpu, chunk)?;
        peer.map_or(Ok(()), |peer| learn(peer, chunk))
    });
    match reached {
        Err(error) if path == DevicePath::Direct => job::fatal(format_args!(
            "{site}: SYMHEAP_DEVICE_PATH is `direct`, but {error}"
        )),
        reached => reached.is_ok(),
    }
}

fn learn(peer: &Peer, chunk: usize) -> Result<()> {
    let ask = || {
        let (kind, offset) = (request::KEYS, chunk * CHUNK);
        match &(Request {
            kind,
            offset,
            ..Request::default()
        })
        .ask(peer, |_| ())[..]
        {
            [] => Err(error!(
                Fabric,
                "the NIC of {} cannot reach its GPU",
                peer.pe()
            )),
            keys => peer.learn_window(offset, keys),
        }
    };
    LEARNT
        .lock()
        .unwrap()
        .entry((peer.pe(), chunk))
        .or_insert_with(ask)
        .clone()
}
