//! Moves the bytes of a large message once a receive has matched its offer. The receiver decides how:
//!
//! | sender | bytes move by | copies |
//! | --- | --- | --- |
//! | same host, source within [reach](super::direct) | the receiver's read; a sender that is polling writes half | 1 |
//! | same host, destination in the receiver's mapping | the sender's write | 1 |
//! | same host, neither | windows in the receiver's pool, filled and emptied in turn | 2, overlapped |
//! | another host | libfabric's tagged send, into a receive that is already posted | the provider's |
//!
//! An offer within a host comes with a *claim*, a word in the sender's pool. Whoever changes it
//! first decides whether the bytes are read in place, and who copies their second half. It only
//! excludes, so its operations are relaxed: the notes order the bytes.

use super::control::Control;
use super::{Envelope, Header, Request, RequestHandle};
use crate::heap::{Offset, raw};
use crate::job::{self, Pe};
use crate::transport::Topology;
use crate::transport::progress::engine::Wires;
use crate::transport::shm::cross_memory::{self as direct, Door, Spot, mapped};
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

const WINDOW: usize = 64 << 10;
const WINDOWS: usize = 4;
/// From this length on, two copies at once repay the notes that arrange them.
const SHARE_FROM: usize = 64 << 10;

/// The values of a claim.
const OFFERED: u64 = 0;
/// The receiver is reading the first half, and the second is anyone's.
const READING: u64 = 1;
/// The bytes have moved elsewhere, or their second half is spoken for.
const CLOSED: u64 = 2;

/// How to get at a message that is still with its sender.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Offer {
    pub send: u64,
    /// Within a host: the claim, and the bytes.
    pub near: Option<(Offset, Spot)>,
}

/// One end of a message whose bytes have not all moved.
struct Transfer {
    bytes: *mut [u8],
    /// How many have yet to move.
    left: usize,
    handle: RequestHandle,
    end: End,
    block: Option<crate::heap::Block>,
}

enum End {
    Sending {
        claim: Option<Offset>,
        /// What `bytes` points into, once the caller has taken its own back.
        copy: Option<Vec<u8>>,
    },
    Receiving(Receiving),
}

#[derive(Clone, Copy)]
struct Receiving {
    source: Pe,
    send: u64,
    /// The place and total length of the windows, if the bytes pass through some.
    windows: Option<(Offset, usize)>,
}

#[derive(Default)]
pub(crate) struct Rendezvous {
    transfers: BTreeMap<u64, Transfer>,
    last_id: u64,
    neighbours: BTreeMap<Pe, Neighbour>,
}

#[derive(Default)]
struct Neighbour {
    /// It has this process's door.
    introduced: bool,
    /// Its process, if its door opened.
    process: Option<libc::pid_t>,
    /// The bytes of this PE's windows that it is filling: at most [`WINDOWS`] full ones.
    windows: usize,
    /// Receives from it that wait for windows, oldest first.
    waiting: VecDeque<u64>,
}

fn claim_at(topology: &Topology, pe: Pe, at: Offset) -> Option<&'static AtomicU64> {
    let word = mapped(topology, pe, at.0, 8).filter(|word| word.cast::<u64>().is_aligned())?;
    // SAFETY: the word is aligned, and a mapping stays for good.
    Some(unsafe { &raw::words(word, 1)[0] })
}

fn change(claim: &AtomicU64, from: u64, to: u64) -> bool {
    claim.compare_exchange(from, to, Relaxed, Relaxed).is_ok()
}

/// Where the half that the sender may copy starts.
fn middle(len: usize) -> usize {
    (len / 2) & !63
}

impl Transfer {
    /// Gives back what the transfer took from the pool.
    fn end(self, _: &Topology) -> RequestHandle {
        self.handle
    }

    fn receiving(&self) -> Option<Receiving> {
        match self.end {
            End::Receiving(receiving) => Some(receiving),
            End::Sending { .. } => None,
        }
    }
}

impl Rendezvous {
    fn begin(&mut self, bytes: *mut [u8], handle: RequestHandle, end: End) -> u64 {
        self.last_id += 1;
        let transfer = Transfer {
            bytes,
            left: bytes.len(),
            handle,
            end,
            block: None,
        };
        self.transfers.insert(self.last_id, transfer);
        self.last_id
    }

    /// Counts bytes as moved, and returns the transfer's handle if they were its last.
    fn advance(&mut self, topology: &Topology, id: u64, len: usize) -> Option<RequestHandle> {
        let transfer = self.transfers.get_mut(&id)?;
        transfer.left -= len;
        (transfer.left == 0).then_some(())?;
        Some(self.transfers.remove(&id)?.end(topology))
    }

    fn introduce(&mut self, wires: &mut Wires, to: Pe) {
        let introduced = &mut self.neighbours.entry(to).or_default().introduced;
        if !std::mem::replace(introduced, true) && to != wires.topology.me {
            Control::Door(Door::own()).send(wires, to, None);
        }
    }

    pub fn meet(&mut self, pe: Pe, door: Door) {
        self.neighbours.entry(pe).or_default().process = door.open();
    }

    fn reach(&self, topology: &Topology, pe: Pe, spot: Spot, len: usize) -> Option<direct::Reach> {
        let process = self.neighbours.get(&pe).and_then(|known| known.process);
        spot.reach(topology, pe, process, len)
    }

    /// # Safety
    /// `bytes` stay readable until the handle is given, or [`detach`](Self::detach) succeeds.
    pub unsafe fn offer(
        &mut self,
        wires: &mut Wires,
        to: Pe,
        envelope: Envelope,
        bytes: *const [u8],
        handle: RequestHandle,
    ) {
        let (topology, len) = (wires.topology, bytes.len());
        let is_same_host = topology.peer(to).is_same_host();
        let block = is_same_host
            .then(|| topology.segment.pool.take(8).ok())
            .flatten();
        let claim = block.as_ref().map(|block| block.offset());
        if let Some(word) = claim.and_then(|at| claim_at(topology, topology.me, at)) {
            word.store(OFFERED, Relaxed);
            self.introduce(wires, to);
        }
        handle.request().transfer.store(self.last_id + 1, Relaxed);
        let offer = Offer {
            send: self.begin(bytes.cast_mut(), handle, End::Sending { claim, copy: None }),
            near: claim.map(|at| (at, Spot::of(topology, bytes))),
        };
        self.transfers
            .get_mut(&offer.send)
            .expect("it has begun")
            .block = block;
        Control::Offer {
            envelope,
            len,
            offer,
        }
        .send(wires, to, None);
    }

    /// Lets a send go on from a copy of its bytes, and says whether the caller's are free now. They
    /// are not while the receiver or the network is reading them.
    pub fn detach(&mut self, topology: &Topology, request: &Request) -> bool {
        let Some(Transfer {
            bytes,
            end: End::Sending { claim, copy },
            ..
        }) = self.transfers.get_mut(&request.transfer.load(Relaxed))
        else {
            return true;
        };
        let is_idle = match claim.and_then(|at| claim_at(topology, topology.me, at)) {
            Some(claim) => change(claim, OFFERED, CLOSED),
            None => !request.is_matched(),
        };
        if is_idle {
            let kept = copy.insert(vec![0; bytes.len()]);
            // SAFETY: the offered bytes are still lent.
            unsafe { raw::copy(bytes.cast(), kept.as_mut_ptr(), kept.len()) };
            *bytes = kept.as_mut_slice();
        }
        is_idle
    }

    /// # Safety
    /// `to` stays writable for the message's length until the handle is given.
    pub unsafe fn accept(
        &mut self,
        wires: &mut Wires,
        header: Header,
        Offer { send, near }: Offer,
        to: *mut u8,
        handle: RequestHandle,
    ) {
        let (topology, Header { source, len, .. }) = (wires.topology, header);
        handle.request().set_matched();
        if len == 0 {
            return Control::Taken { send }.send(wires, source, Some(handle));
        }
        let bytes = std::ptr::slice_from_raw_parts_mut(to, len);
        let receiving = Receiving {
            source,
            send,
            windows: None,
        };
        let receive = self.begin(bytes, handle, End::Receiving(receiving));
        let claimed = near.and_then(|(claim, spot)| {
            let from = self.reach(topology, source, spot, len)?;
            let claim = claim_at(topology, source, claim)?;
            change(claim, OFFERED, READING).then_some((claim, from))
        });
        let Some((claim, from)) = claimed else {
            return self.pull_all(wires, receive);
        };
        // SAFETY: the sender keeps claimed bytes until it is told that they were taken.
        let read =
            |part: Range<usize>| unsafe { from.read(part.start, to.add(part.start), part.len()) };
        if len < SHARE_FROM || source == topology.me {
            return self.conclude(wires, receive, read(0..len));
        }
        self.introduce(wires, source);
        let into = Spot::of(topology, bytes);
        Control::Share {
            send,
            receive,
            into,
        }
        .send(wires, source, None);
        let has_first = read(0..middle(len));
        if change(claim, READING, CLOSED) {
            self.conclude(wires, receive, has_first && read(middle(len)..len));
        } else if has_first {
            self.advance(topology, receive, middle(len));
        }
    }

    /// Copies the second half of an offer, unless the receiver has got to it first.
    pub fn share(
        &mut self,
        wires: &mut Wires,
        to: Pe,
        [send, receive]: [u64; 2],
        into: Spot,
    ) -> Option<()> {
        let (topology, transfer) = (wires.topology, self.transfers.get(&send)?);
        let End::Sending { claim, .. } = transfer.end else {
            return None;
        };
        let (claim, len) = (
            claim_at(topology, topology.me, claim?)?,
            transfer.bytes.len(),
        );
        if let Some(into) = self.reach(topology, to, into, len)
            && change(claim, READING, CLOSED)
        {
            let from = transfer.bytes.cast::<u8>().wrapping_add(middle(len));
            // SAFETY: the receiver, having lost the claim, keeps its buffer until it has the answer.
            let done = unsafe { into.write(middle(len), from, len - middle(len)) };
            Control::Shared { receive, done }.send(wires, to, None);
        }
        Some(())
    }

    pub fn shared(&mut self, wires: &mut Wires, receive: u64, done: bool) -> Option<()> {
        let transfer = self.transfers.get(&receive)?;
        transfer.receiving()?;
        let has_first = transfer.left < transfer.bytes.len();
        self.conclude(wires, receive, has_first && done);
        Some(())
    }

    /// Ends a receive that was copied in place, or starts it again if the kernel refused a part.
    fn conclude(&mut self, wires: &mut Wires, receive: u64, is_whole: bool) {
        if !is_whole {
            return self.pull_all(wires, receive);
        }
        let transfer = self.transfers.remove(&receive).expect("it has begun");
        let Receiving { source, send, .. } = transfer.receiving().expect("it is a receive");
        Control::Taken { send }.send(wires, source, Some(transfer.handle));
    }

    /// Has the sender move all the bytes of a receive.
    fn pull_all(&mut self, wires: &mut Wires, receive: u64) {
        let transfer = self.transfers.get_mut(&receive).expect("it has begun");
        let (topology, bytes, len) = (wires.topology, transfer.bytes, transfer.bytes.len());
        let End::Receiving(receiving) = transfer.end else {
            unreachable!("it is a receive");
        };
        transfer.left = len;
        if !topology.peer(receiving.source).is_same_host() {
            // SAFETY: `accept`'s caller lent the buffer.
            unsafe { wires.protocol().expect(receiving.source, receive, bytes) };
        } else if let Some(at) = direct::offset_of(topology, bytes) {
            self.pull(wires, receive, 0, len, at.0 as u64);
        } else {
            let sender = self.neighbours.entry(receiving.source).or_default();
            sender.waiting.push_back(receive);
            self.open_windows(wires, receiving.source, 0);
        }
    }

    /// Starts the receives from a neighbour that windows can be found for, now that `freed` bytes
    /// of them are back. Each neighbour has a share of its own, so none waits for another.
    fn open_windows(&mut self, wires: &mut Wires, source: Pe, freed: usize) {
        self.neighbours.entry(source).or_default().windows -= freed;
        loop {
            let sender = self.neighbours.entry(source).or_default();
            let Some(&receive) = sender.waiting.front() else {
                return;
            };
            let transfer = self.transfers.get_mut(&receive).expect("it has begun");
            let len = transfer.bytes.len();
            let total = len.min(WINDOWS * WINDOW);
            if sender.windows + total > WINDOWS * WINDOW {
                return;
            }
            sender.windows += total;
            sender.waiting.pop_front();
            let first = wires.topology.segment.pool.take(total);
            let first = transfer
                .block
                .insert(first.unwrap_or_else(|error| job::fatal(error)))
                .offset();
            if let End::Receiving(receiving) = &mut transfer.end {
                receiving.windows = Some((first, total));
            }
            for start in (0..total).step_by(WINDOW) {
                let via = (first + start).0 as u64;
                self.pull(wires, receive, start, WINDOW.min(len - start), via);
            }
        }
    }

    /// Asks the sender for part of a receive.
    pub fn pull(&self, wires: &mut Wires, receive: u64, start: usize, len: usize, via: u64) {
        let receiving = self.transfers[&receive].receiving();
        let Receiving { source, send, .. } = receiving.expect("it is a receive");
        Control::Pull {
            send,
            receive,
            start,
            len,
            via,
        }
        .send(wires, source, None);
    }

    /// Answers a pull. Like the other handlers of notes, it returns `None` for a malformed one.
    pub fn serve(
        &mut self,
        wires: &mut Wires,
        to: Pe,
        [send, receive]: [u64; 2],
        part: Range<usize>,
        via: u64,
    ) -> Option<()> {
        let (topology, start, len) = (wires.topology, part.start, part.len());
        let transfer = self.transfers.get(&send).filter(|transfer| {
            transfer.receiving().is_none()
                && part.end <= transfer.bytes.len()
                && len <= transfer.left
        })?;
        transfer.handle.request().set_matched();
        let from = transfer.bytes.cast::<u8>().wrapping_add(start);
        if topology.peer(to).is_same_host() {
            // SAFETY: the part lies in the offered bytes, and the receiver has set the range aside.
            unsafe { raw::copy(from, mapped(topology, to, via as usize, len)?, len) };
            Control::Filled {
                receive,
                start,
                len,
                via,
            }
            .send(wires, to, self.advance(topology, send, len));
        } else {
            let part = std::ptr::slice_from_raw_parts(from, len);
            // SAFETY: the part lies in the offered bytes, which are kept until `moved` has seen it.
            unsafe { wires.protocol().stream(to, send, part, via)? };
        }
        Some(())
    }

    pub fn filled(
        &mut self,
        wires: &mut Wires,
        receive: u64,
        start: usize,
        len: usize,
        via: u64,
    ) -> Option<()> {
        let (topology, transfer) = (wires.topology, self.transfers.get(&receive)?);
        let (bytes, receiving) = (transfer.bytes, transfer.receiving()?);
        let fits = len <= transfer.left && start.checked_add(len)? <= bytes.len();
        (fits && topology.peer(receiving.source).is_same_host()).then_some(())?;
        if let Some((_, total)) = receiving.windows {
            let window = mapped(topology, topology.me, via as usize, len)?;
            // SAFETY: the part lies in the buffer, and the sender is done with the window.
            unsafe { raw::copy(window, bytes.cast::<u8>().add(start), len) };
            let next = start + total;
            if next < bytes.len() {
                self.pull(wires, receive, next, WINDOW.min(bytes.len() - next), via);
            }
        }
        if let Some(handle) = self.advance(topology, receive, len) {
            handle.give();
            let freed = receiving.windows.map_or(0, |(_, total)| total);
            self.open_windows(wires, receiving.source, freed);
        }
        Some(())
    }

    pub fn taken(&mut self, topology: &Topology, send: u64) -> Option<()> {
        let transfer = self.transfers.remove(&send)?;
        transfer.end(topology).give();
        Some(())
    }

    pub fn moved(&mut self, topology: &Topology, id: u64, len: usize) {
        if let Some(handle) = self.advance(topology, id, len) {
            handle.give();
        }
    }
}
