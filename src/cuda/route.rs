//! Picks the way of a transfer, a signal or a wait.
//!
//! What the GPU can do alone goes on the stream. Anything else is done by the calling thread, once the
//! stream has drained, and is complete when the call returns.

use super::direct;
use super::gpu::Gpu;
use super::queue::{Queue, Site};
use super::remote;
use super::request::{self, Request};
use super::staging::{self, End, Stage};
use super::transfer::{Memory, Side, Space, Transfer};
use crate::job::NoUnwind;
use crate::team::refuse_in_handler;
use crate::trace::{self, Event};
use crate::transport::{self, Completion, Contexts, wait};
use crate::{Cmp, Signal};
use cudarc::driver::sys::CUstreamWaitValue_flags::*;
use std::sync::Mutex;

/// The buffers of the program's threads.
static STAGE: Mutex<Option<Stage>> = Mutex::new(None);

/// Each function needs its memory to stay valid until `queue` has passed it.
impl Gpu {
    pub unsafe fn transfer(&self, queue: Queue, transfer: Transfer) {
        let transfer = transfer.joined();
        let [from, to] = [transfer.from.first, transfer.to.first];
        let peer = [from, to].into_iter().find_map(Memory::remote_pe);
        let _span = trace::begin(|| Event::transfer("copy", peer, transfer.len()));
        let needs_copy = transfer.overlaps() || !(from.is_local() || to.is_local());
        // SAFETY: the conditions are the caller's.
        unsafe {
            match (from.space, to.space) {
                _ if transfer.len() == 0 => {}
                _ if needs_copy => {
                    let mut bytes = vec![0u8; transfer.len()];
                    let (all, buffer) = (0..bytes.len(), Memory::host(bytes.as_mut_ptr()));
                    let parts = transfer
                        .pack(all.clone(), buffer)
                        .chain(transfer.unpack(all, buffer));
                    parts.for_each(|part| self.transfer(queue, part));
                }
                (Space::Gpu, Space::Gpu) => queue.copy(transfer),
                _ => NoUnwind("a transfer of device memory").run(|| {
                    queue.wait();
                    match from.is_local() && to.is_local() {
                        true => queue.copy(transfer),
                        false => self.between_hosts(queue, transfer),
                    }
                    queue.wait();
                }),
            }
        }
    }

    /// One side is local, and the other remote.
    unsafe fn between_hosts(&self, queue: Queue, transfer: Transfer) {
        refuse_in_handler("a transfer of device memory between hosts");
        let (is_put, site) = (transfer.from.first.is_local(), queue.site);
        let [local, remote] = if is_put {
            [transfer.from, transfer.to]
        } else {
            [transfer.to, transfer.from]
        };
        let reaches = |peer, side: Side, base: usize| {
            let span = transfer.span(side);
            direct::reaches(self, site, peer, span.start - base..span.end - base)
        };
        let staged_by = match remote.first.space {
            Space::RemoteDevice(peer) if !reaches(Some(peer), remote, 0) => Some(peer),
            _ => None,
        };
        let is_for_nic = || match local.first.space {
            Space::Host => transfer.is_packed(local),
            _ => {
                self.segment.offset_of(local.first.address).is_some()
                    && reaches(None, local, self.segment.base as usize)
            }
        };
        // SAFETY: the conditions are the caller's.
        unsafe {
            if staged_by.is_none() && is_for_nic() {
                let done = Completion::default();
                staging::start(queue, transfer, &done);
                done.wait(format_args!("the network, in {site}"));
            } else {
                // It is locked first, since the other PE's server waits from the request on.
                let mut stage = STAGE.lock().unwrap();
                let stage = stage.get_or_insert_with(|| Stage::new(self, site));
                let mut ends = [End::Direct; 2];
                let Some(peer) = staged_by else {
                    stage.run(self, site, transfer, ends);
                    return complete(remote.first);
                };
                let request = Request {
                    kind: if is_put { request::PUT } else { request::GET },
                    offset: remote.first.address,
                    stride: remote.stride,
                    block: transfer.block,
                    count: transfer.count,
                    value: 0,
                };
                request.ask(peer, |tag| {
                    ends[usize::from(is_put)] = End::Messages(peer, tag);
                    stage.run(self, site, transfer, ends);
                });
            }
        }
        complete(remote.first);
    }

    /// Updates an aligned word of the segment, after all that is on the stream.
    pub unsafe fn signal(&self, queue: Queue, word: Memory, signal: Signal) {
        let Space::RemoteDevice(peer) = word.space else {
            // SAFETY: the conditions are the caller's.
            return unsafe { self.signal_here(queue, word.address as u64, signal) };
        };
        refuse_in_handler("a signal to device memory on another host");
        let (kind, value) = match signal {
            Signal::Set(value) => (request::SET, value),
            Signal::Add(value) => (request::ADD, value),
        };
        queue.wait();
        transport::quiet_network(Contexts::ALL);
        let offset = word.address;
        Request {
            kind,
            offset,
            value,
            ..Request::default()
        }
        .ask(peer, |_| ());
    }

    /// Holds the stream back until a word meets a condition. The stream itself waits if it
    /// can, but not while the server needs the GPU: its streams may share a hardware queue with this one.
    pub unsafe fn await_signal(&self, queue: Queue, word: Memory, cmp: Cmp, value: u64) {
        let condition = match (cmp, value) {
            (Cmp::Eq, _) => Some((CU_STREAM_WAIT_VALUE_EQ, value)),
            (Cmp::Ne, 0) => Some((CU_STREAM_WAIT_VALUE_AND, u64::MAX)),
            // The driver compares the sign of the difference.
            (Cmp::Ge, ..0x8000_0000_0000_0000) => Some((CU_STREAM_WAIT_VALUE_GEQ, value)),
            (Cmp::Gt, ..0x7fff_ffff_ffff_ffff) => Some((CU_STREAM_WAIT_VALUE_GEQ, value + 1)),
            _ => None,
        };
        // SAFETY: the conditions are the caller's.
        unsafe {
            match condition.filter(|_| {
                self.segment.offset_of(word.address).is_some()
                    && word.is_local()
                    && !remote::is_serving()
            }) {
                Some((how, value)) => queue.await_word(word.address as u64, how, value),
                None => _ = self.poll_signal(queue, word, cmp, value),
            }
        }
    }

    /// Returns the word once it meets a condition.
    pub unsafe fn poll_signal(&self, queue: Queue, word: Memory, cmp: Cmp, value: u64) -> u64 {
        refuse_in_handler("wait_until");
        let site: Site = queue.site;
        wait::for_value(
            &|| format!("a word on the GPU to be {cmp} {value}, in {site}"),
            || {
                let mut found = 0u64;
                // SAFETY: the conditions are the caller's, and a copy to the host ends before it returns.
                unsafe {
                    self.transfer(
                        queue,
                        Transfer::contiguous(word, Memory::host(&raw mut found), 8),
                    )
                };
                cmp.holds(found, value).then_some(found)
            },
        )
    }
}

/// Waits until what NICs write to another PE's device memory has arrived.
fn complete(remote: Memory) {
    if let Space::RemoteDevice(_) = remote.space {
        transport::quiet_network(Contexts::ALL);
    }
}
