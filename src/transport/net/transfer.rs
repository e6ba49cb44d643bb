//! Operations that the provider is working on, and the fixed stock of slots and buffers for them.

use crate::Result;
use crate::heap::{Offset, raw};
use crate::job::Pe;
use crate::transport::fabric::ofi::rail::{Finished, Post, Rail};
use crate::transport::rma::nic::{self, Code};
use crate::transport::{Completion, Topology};
use std::ffi::c_int;
use symheap_libfabric_sys as fi;

/// The size of a buffer that stands in for memory which the provider cannot be given.
const STAGE: usize = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    SendFrame,
    ReceiveFrame,
    Write,
    /// A read of a write's last byte, where only that shows that the write has landed.
    Confirm,
    Read,
    /// Part of a large message, under a tag of its own.
    Send,
    Receive,
    /// The provider's atomic operation. Its local bytes, if it has any, get the old values.
    Atomic(Code),
}

/// Bytes to move. Posting takes pieces off its front.
#[derive(Clone, Copy)]
pub(crate) struct Transfer {
    pub kind: Kind,
    pub pe: Pe,
    pub local: *mut u8,
    pub len: usize,
    /// RMA: the offset. A send: the tag. A receive: the position in the message.
    pub remote: u64,
    /// RMA: what counts its bytes.
    pub done: *const Completion,
    /// A send or receive: the matcher's name for it.
    pub id: u64,
}

impl Transfer {
    pub fn rma(
        kind: Kind,
        pe: Pe,
        local: *mut u8,
        at: Offset,
        len: usize,
        done: *const Completion,
    ) -> Self {
        Self {
            kind,
            pe,
            local,
            len,
            remote: at.0 as u64,
            done,
            id: 0,
        }
    }

    pub fn message(kind: Kind, pe: Pe, bytes: *const [u8], remote: u64, id: u64) -> Self {
        Self {
            kind,
            pe,
            local: bytes.cast_mut().cast(),
            len: bytes.len(),
            remote,
            done: std::ptr::null(),
            id,
        }
    }

    pub fn advance(&mut self, len: usize) {
        self.local = self.local.wrapping_add(len);
        self.remote += len as u64;
        self.len -= len;
    }
}

/// Each class has slots of its own, so that none can use up those that another needs to finish.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Class {
    FramesIn,
    FramesOut,
    Outgoing,
    Incoming,
}

pub(crate) struct Slot {
    class: Class,
    /// Registered memory of the slot's own.
    pub buffer: *mut u8,
    /// The piece passes through `buffer`.
    staged: bool,
    rail: usize,
    pub piece: Transfer,
}

pub(crate) struct Slots {
    /// The provider's scratch space for each slot, whose address also names the slot.
    contexts: *mut [fi::fi_context2],
    slots: Vec<Slot>,
    /// By class.
    free: [Vec<usize>; 4],
    /// The longest piece.
    longest: usize,
    /// The longest piece that can pass through a slot's buffer.
    longest_staged: usize,
}

impl Slots {
    /// `staged` says that the provider takes registered memory only.
    pub fn new(
        topology: &'static Topology,
        frame: usize,
        longest: usize,
        staged: bool,
    ) -> Result<Self> {
        let (mut slots, mut free) = (Vec::new(), <[Vec<usize>; 4]>::default());
        let (pieces, stage) = match (staged, topology.settings.native_atomics) {
            (true, _) => (16, STAGE),
            (false, true) => (64, 3 * nic::PART),
            (false, false) => (64, 8),
        };
        let stock = [
            (Class::FramesIn, 32, frame),
            (Class::FramesOut, 32, frame),
            (Class::Outgoing, pieces, stage),
            (Class::Incoming, 16, stage),
        ];
        for (class, count, size) in stock {
            for _ in 0..count {
                let buffer = std::mem::ManuallyDrop::new(topology.segment.pool.take(size)?)
                    .region()
                    .as_ptr();
                let piece = Transfer::message(
                    Kind::ReceiveFrame,
                    topology.me,
                    std::ptr::slice_from_raw_parts(buffer, size),
                    0,
                    0,
                );
                free[class as usize].push(slots.len());
                slots.push(Slot {
                    class,
                    buffer,
                    staged: false,
                    rail: 0,
                    piece,
                });
            }
        }
        let contexts =
            Box::into_raw(vec![fi::fi_context2::default(); slots.len()].into_boxed_slice());
        Ok(Self {
            contexts,
            slots,
            free,
            longest,
            longest_staged: if staged { longest.min(STAGE) } else { longest },
        })
    }

    /// The slot that the next post of this class would use. The last one freed, for its warm buffer.
    pub fn vacant(&self, class: Class) -> Option<usize> {
        self.free[class as usize].last().copied()
    }

    pub fn get(&self, slot: usize) -> &Slot {
        &self.slots[slot]
    }

    /// The longest piece that every PE can send or receive, from any memory.
    pub fn longest_anywhere(&self) -> usize {
        self.longest_staged
    }

    /// The length of the next piece of an RMA transfer.
    pub fn piece_len(&self, rail: &Rail, transfer: &Transfer) -> usize {
        transfer
            .len
            .min(if rail.can_use(transfer.local, transfer.len) {
                self.longest
            } else {
                self.longest_staged
            })
    }

    /// Lays out an atomic operation's arguments in a vacant slot, as [`Rail::post`] takes them.
    pub fn load_arguments(
        &mut self,
        index: usize,
        len: usize,
        arguments: impl Iterator<Item = u64>,
    ) {
        let (buffer, each) = (self.slots[index].buffer, len.div_ceil(8));
        assert!(len <= nic::PART);
        for (position, word) in arguments.take(2 * each).enumerate() {
            let at = (1 + position / each) * nic::PART + 8 * (position % each);
            // SAFETY: in a job with such atomics the buffer has three parts, and it is unused.
            unsafe { buffer.add(at).cast::<u64>().write(word) };
        }
    }

    /// Posts a piece in a vacant slot, and says whether the provider had room.
    ///
    /// # Safety
    /// The piece's bytes are the provider's until the slot is finished.
    pub unsafe fn post(
        &mut self,
        index: usize,
        rails: &mut [Rail],
        rail: usize,
        piece: Transfer,
        remote: u64,
    ) -> std::result::Result<bool, c_int> {
        let (context, slot) = (self.context(index), &mut self.slots[index]);
        (slot.piece, slot.rail) = (piece, rail);
        slot.staged =
            matches!(piece.kind, Kind::Atomic(_)) || !rails[rail].can_use(piece.local, piece.len);
        let local = if slot.staged {
            slot.buffer
        } else {
            piece.local
        };
        assert!(!slot.staged || piece.len <= STAGE);
        // SAFETY: the caller vouches for the bytes; the slot's buffer and context are unused.
        let posted = unsafe {
            if slot.staged && matches!(piece.kind, Kind::Write | Kind::Send) {
                raw::copy(piece.local, local, piece.len);
            }
            rails[rail].post(Post {
                kind: piece.kind,
                pe: piece.pe,
                local,
                len: piece.len,
                remote,
                context,
            })?
        };
        if posted {
            assert_eq!(self.free[slot.class as usize].pop(), Some(index));
        }
        Ok(posted)
    }

    /// Follows a finished write, in its slot and on its rail, with a read that cannot pass it.
    pub fn confirm(
        &mut self,
        index: usize,
        rails: &mut [Rail],
    ) -> std::result::Result<bool, c_int> {
        let (context, slot) = (self.context(index), &mut self.slots[index]);
        slot.piece.kind = Kind::Confirm;
        let Transfer {
            kind,
            pe,
            remote,
            len,
            ..
        } = slot.piece;
        // SAFETY: the write is done with the slot's buffer and context.
        unsafe {
            rails[slot.rail].post(Post {
                kind,
                pe,
                local: slot.buffer,
                len: 1,
                remote: remote + len as u64 - 1,
                context,
            })
        }
    }

    fn context(&self, index: usize) -> *mut std::ffi::c_void {
        self.contexts
            .cast::<fi::fi_context2>()
            .wrapping_add(index)
            .cast()
    }

    /// The slot of a finished operation. Errors about a connection as a whole have none.
    pub fn identify(&self, (context, _): &Finished) -> Option<usize> {
        let index =
            context.addr().wrapping_sub(self.contexts.addr()) / size_of::<fi::fi_context2>();
        (index < self.slots.len()).then_some(index)
    }

    /// Frees a slot whose operation has finished, and delivers what it staged.
    pub fn finish(&mut self, index: usize) {
        let slot = &self.slots[index];
        let fetched = matches!(
            slot.piece.kind,
            Kind::Read | Kind::Receive | Kind::Atomic(_)
        );
        if slot.staged && fetched && !slot.piece.local.is_null() {
            // SAFETY: the piece's bytes are lent until its owner hears that it has finished.
            unsafe { raw::copy(slot.buffer, slot.piece.local, slot.piece.len) };
        }
        self.free[slot.class as usize].push(index);
    }
}

impl Drop for Slots {
    fn drop(&mut self) {
        // SAFETY: it came from a box, and the protocol closes its rails first.
        drop(unsafe { Box::from_raw(self.contexts) });
    }
}
