//! The pipeline that moves a transfer through registered buffers in host memory.
//!
//! The packed bytes are cut into blocks. While one block is drained from its buffer to the target, the
//! next ones are filled from the source, so the GPU's copies and the network overlap.

use super::driver::cuda;
use super::gpu::Gpu;
use super::queue::{self, Handle, Queue, Site};
use super::segment::CHUNK;
use super::transfer::{Memory, Space, Transfer, steps};
use crate::heap::{Block, Offset};
use crate::job::NoUnwind;
use crate::transport::tagged::{Channel, Envelope, Outcome, Request, Selector};
use crate::transport::wait::{self, On};
use crate::transport::{self, Completion, Peer};
use cudarc::driver::sys as cu;
use std::ops::Range;

const SLOTS: usize = 4;
/// How many blocks are being filled ahead of the one that is drained.
const LAG: usize = 2;

/// How the blocks pass between a buffer and one side of a transfer.
#[derive(Clone, Copy)]
pub(super) enum End {
    /// By a copy or by RMA, as the side's space demands.
    Direct,
    /// As messages with this tag. The PE at the other end runs a pipeline too.
    Messages(&'static Peer, u64),
}

struct Slot {
    block: Block,
    /// Whether the GPU's copy engine reaches the block.
    is_pinned: bool,
    stream: Handle<cu::CUstream_st>,
}

/// One user's buffers. They last for good.
pub(super) struct Stage([Slot; SLOTS]);

/// A slot in use, with what is under way in it.
struct Lane<'a> {
    slot: &'a Slot,
    queue: Queue,
    done: Completion,
    message: Option<Request>,
}

impl Stage {
    pub fn new(gpu: &Gpu, site: Site) -> Self {
        let (_entered, topology) = (gpu.enter(site), transport::get().topology);
        Self([(); SLOTS].map(|()| {
            let block = site.expect(topology.segment.pool.take(topology.settings.device_block));
            let (start, len) = (block.region().as_ptr(), block.region().len());
            // SAFETY: the block is never given back. Without this, copies are only slower.
            let is_pinned = unsafe { cuda!(cuMemHostRegister_v2(start.cast(), len, 0)) }.is_ok();
            let stream = site.expect(queue::new_stream());
            Slot {
                block,
                is_pinned,
                stream,
            }
        }))
    }

    /// Returns when the source has been read, and the last block has left or has been stored here.
    ///
    /// # Safety
    /// Each side that is [`End::Direct`] is valid for the transfer.
    pub unsafe fn run(&mut self, gpu: &Gpu, site: Site, transfer: Transfer, [from, to]: [End; 2]) {
        let _entered = gpu.enter(site);
        let mut lanes = self.0.each_ref().map(|slot| Lane {
            slot,
            // SAFETY: the stream is never destroyed.
            queue: unsafe { Queue::new(slot.stream.0, site) },
            done: Completion::default(),
            message: None,
        });
        let blocks = steps(transfer.len(), self.0[0].block.region().len());
        let (mut fills, mut drains) = (blocks.clone().enumerate(), blocks.enumerate());
        // SAFETY: the conditions are the caller's, and each lane is settled before it is used again.
        NoUnwind("a transfer of device memory").run(|| unsafe {
            for step in 0.. {
                if let Some((number, range)) = fills.next() {
                    lanes[number % SLOTS].start(transfer, range, from, true);
                }
                if step >= LAG {
                    let Some((number, range)) = drains.next() else {
                        break;
                    };
                    lanes[number % SLOTS].start(transfer, range, to, false);
                }
            }
            lanes.iter_mut().for_each(Lane::settle);
        });
    }
}

impl Lane<'_> {
    fn settle(&mut self) {
        let site = self.queue.site;
        self.queue.wait();
        self.done.wait(format_args!("the network, in {site}"));
        if let Some(message) = &self.message {
            let describe = || format!("a block of device memory, in {site}");
            let outcome = wait::request::outcome(message, On::Network, &describe);
            assert!(matches!(outcome, Outcome::Sent | Outcome::Received(_)));
        }
        self.message = None;
    }

    /// Waits for the lane, and starts to fill it with a range of the packed bytes, or to drain it.
    ///
    /// # Safety
    /// That of [`Stage::run`]. The lane stays in place until it is settled.
    unsafe fn start(&mut self, transfer: Transfer, range: Range<usize>, end: End, is_fill: bool) {
        self.settle();
        let region = self.slot.block.region().slice(0..range.len());
        let (transport, channel) = (transport::get(), Channel::STAGED);
        let side = if is_fill { transfer.from } else { transfer.to };
        let mut buffer = Memory::host(region.as_ptr());
        if self.slot.is_pinned && matches!(side.first.space, Space::Gpu) {
            buffer.space = Space::Gpu;
        }
        // SAFETY: the conditions are the caller's.
        unsafe {
            match end {
                End::Messages(peer, tag) if is_fill => {
                    let (source, ignore) = (Some(peer.pe()), 0);
                    let selector = Selector {
                        channel,
                        source,
                        tag,
                        ignore,
                    };
                    transport.receive(
                        selector,
                        region.into(),
                        self.message.insert(Request::default()),
                    );
                }
                End::Messages(peer, tag) => {
                    let envelope = Envelope {
                        channel,
                        tag,
                        data: 0,
                    };
                    transport.send(
                        peer.pe(),
                        envelope,
                        region.into(),
                        self.message.insert(Request::default()),
                    );
                }
                End::Direct if is_fill => (transfer.pack(range, buffer))
                    .for_each(|part| start(self.queue, part, &self.done)),
                End::Direct => (transfer.unpack(range, buffer))
                    .for_each(|part| start(self.queue, part, &self.done)),
            }
        }
    }
}

/// Starts a transfer that needs no buffer: one within this process, or RMA from or to memory that the
/// NIC reaches. The first kind ends on `queue`, and the second in `done`.
///
/// # Safety
/// Both sides are valid until then, and `done` stays in place. The keys to remote windows are known.
pub(super) unsafe fn start(queue: Queue, transfer: Transfer, done: &Completion) {
    if transfer.from.first.is_local() && transfer.to.first.is_local() {
        // SAFETY: the conditions are the caller's.
        return unsafe { queue.copy(transfer) };
    }
    for block in transfer.blocks() {
        let (mut from, mut to, mut left) = (block.from.first, block.to.first, block.block);
        while left > 0 {
            // Each chunk is a window of its own, and parts start on multiples of their size.
            let len = [from, to]
                .iter()
                .fold(left, |len, side| len.min(CHUNK - side.address % CHUNK));
            let [source, target] = [from, to].map(|side| Offset(side.address));
            // SAFETY: the conditions are the caller's.
            unsafe {
                match (from.space, to.space) {
                    (Space::RemoteHost(peer, ctx), _) => {
                        peer.get_nb(ctx, source, to.region(len), Some(done))
                    }
                    (Space::RemoteDevice(peer), _) => {
                        peer.read_window(source.0, to.region(len), done)
                    }
                    (_, Space::RemoteHost(peer, ctx)) => {
                        peer.put_nb(ctx, target, from.source(len), Some(done))
                    }
                    (_, Space::RemoteDevice(peer)) => {
                        peer.write_window(target.0, from.source(len), done)
                    }
                    _ => unreachable!("one side is remote"),
                }
            }
            (from, to, left) = (from.plus(len), to.plus(len), left - len);
        }
    }
}
