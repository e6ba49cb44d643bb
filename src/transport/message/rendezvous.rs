//! Moves the bytes of a large message once a receive has matched its offer. The receiver decides how:
//!
//! | sender | bytes move by | copies |
//! | --- | --- | --- |
//! | same host, source in its mapping | the receiver's read | 1 |
//! | same host, destination in the receiver's mapping | the sender's write | 1 |
//! | same host, neither | windows in the receiver's pool, filled and emptied in turn | 2, overlapped |
//! | another host | libfabric's tagged send, into a receive that is already posted | the provider's |

use super::note::Note;
use super::{Envelope, Header, Notice};
use crate::heap::{Offset, raw};
use crate::job::{self, Pe};
use crate::transport::Site;
use crate::transport::hub::Wires;
use std::collections::BTreeMap;
use std::ops::Range;

const WINDOW: usize = 64 << 10;
const WINDOWS: usize = 4;

/// How to get at a message that is still with its sender.
#[derive(Clone, Copy)]
pub(super) struct Offer {
    pub send: u64,
    pub shared: Option<Offset>,
}

/// One end of a message whose bytes have not all moved.
struct Transfer {
    bytes: *mut [u8],
    /// How many have yet to move.
    left: usize,
    notice: Notice,
    /// `None` at the sender.
    receiving: Option<Receiving>,
}

#[derive(Clone, Copy)]
struct Receiving {
    source: Pe,
    send: u64,
    /// The place and total length of the windows, if the bytes pass through some.
    windows: Option<(Offset, usize)>,
}

#[derive(Default)]
pub(super) struct Rendezvous {
    transfers: BTreeMap<u64, Transfer>,
    last_id: u64,
}

fn shared(site: &Site, bytes: *const [u8]) -> Option<Offset> {
    site.memory
        .offset_of(bytes.cast(), bytes.len(), site.layout.registered_len())
}

/// The address of a range that a neighbour has named in its own mapping.
fn named(site: &Site, pe: Pe, start: usize, len: usize) -> Option<*mut u8> {
    let address = site.peer(pe).address(Offset(start))?;
    (start.checked_add(len)? <= site.layout.registered_len()).then_some(address.as_ptr())
}

impl Rendezvous {
    fn begin(&mut self, bytes: *mut [u8], notice: Notice, receiving: Option<Receiving>) -> u64 {
        self.last_id += 1;
        self.transfers.insert(
            self.last_id,
            Transfer {
                bytes,
                left: bytes.len(),
                notice,
                receiving,
            },
        );
        self.last_id
    }

    /// Counts bytes as moved, and returns the transfer if they were its last.
    fn advance(&mut self, id: u64, len: usize) -> Option<Transfer> {
        let transfer = self.transfers.get_mut(&id)?;
        transfer.left -= len;
        if transfer.left == 0 {
            self.transfers.remove(&id)
        } else {
            None
        }
    }

    /// # Safety
    /// `bytes` stay readable until the notice is given.
    pub unsafe fn offer(
        &mut self,
        wires: &mut Wires,
        to: Pe,
        envelope: Envelope,
        bytes: *const [u8],
        notice: Notice,
    ) {
        let shared = shared(wires.site, bytes).filter(|_| wires.site.peer(to).is_near());
        let send = self.begin(bytes.cast_mut(), notice, None);
        Note::Offer {
            envelope,
            len: bytes.len(),
            send,
            shared,
        }
        .send(wires, to, None);
    }

    /// # Safety
    /// `to` stays writable for the message's length until the notice is given.
    pub unsafe fn accept(
        &mut self,
        wires: &mut Wires,
        header: Header,
        offer: Offer,
        to: *mut u8,
        notice: Notice,
    ) {
        let (site, Header { source, len, .. }, send) = (wires.site, header, offer.send);
        let readable = offer.shared.and_then(|at| named(site, source, at.0, len));
        if let Some(from) = readable.or((len == 0).then_some(to)) {
            // SAFETY: the sender keeps its bytes until it is told that they were taken.
            unsafe { raw::copy(from, to, len) };
            return Note::Taken { send }.send(wires, source, Some(notice));
        }
        let bytes = std::ptr::slice_from_raw_parts_mut(to, len);
        let mut receiving = Receiving {
            source,
            send,
            windows: None,
        };
        if !site.peer(source).is_near() {
            let id = self.begin(bytes, notice, Some(receiving));
            // SAFETY: the caller vouches for the buffer.
            unsafe { wires.engine().expect(source, id, bytes) };
        } else if let Some(at) = shared(site, bytes) {
            let id = self.begin(bytes, notice, Some(receiving));
            self.pull(wires, id, 0, len, at.0 as u64);
        } else {
            let total = len.min(WINDOWS * WINDOW);
            let first = site
                .pool
                .take(total)
                .unwrap_or_else(|error| job::fatal(error));
            receiving.windows = Some((first, total));
            let id = self.begin(bytes, notice, Some(receiving));
            for start in (0..total).step_by(WINDOW) {
                self.pull(
                    wires,
                    id,
                    start,
                    WINDOW.min(len - start),
                    (first + start).0 as u64,
                );
            }
        }
    }

    /// Asks the sender for part of a receive.
    pub fn pull(&self, wires: &mut Wires, receive: u64, start: usize, len: usize, via: u64) {
        let Receiving { source, send, .. } =
            self.transfers[&receive].receiving.expect("it is a receive");
        Note::Pull {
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
        let (start, len) = (part.start, part.len());
        let fits = |transfer: &&Transfer| {
            transfer.receiving.is_none() && part.end <= transfer.bytes.len() && len <= transfer.left
        };
        let from = self
            .transfers
            .get(&send)
            .filter(fits)?
            .bytes
            .cast::<u8>()
            .wrapping_add(start);
        if wires.site.peer(to).is_near() {
            // SAFETY: the part lies in the offered bytes, and the receiver has set the range aside.
            unsafe { raw::copy(from, named(wires.site, to, via as usize, len)?, len) };
            let then = self.advance(send, len).map(|transfer| transfer.notice);
            Note::Filled {
                receive,
                start,
                len,
                via,
            }
            .send(wires, to, then);
        } else {
            // SAFETY: the part lies in the offered bytes, which are kept until `moved` has seen it.
            unsafe {
                wires
                    .engine()
                    .stream(to, send, std::ptr::slice_from_raw_parts(from, len), via)?
            };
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
        let site = wires.site;
        let transfer = self
            .transfers
            .get(&receive)
            .filter(|transfer| len <= transfer.left)?;
        let (
            bytes,
            Receiving {
                source, windows, ..
            },
        ) = (transfer.bytes, transfer.receiving?);
        if !site.peer(source).is_near() || start.checked_add(len)? > bytes.len() {
            return None;
        }
        if let Some((_, total)) = windows {
            // SAFETY: the part lies in the buffer, and the sender is done with the window.
            unsafe {
                raw::copy(
                    named(site, site.me, via as usize, len)?,
                    bytes.cast::<u8>().add(start),
                    len,
                )
            };
            let next = start + total;
            if next < bytes.len() {
                self.pull(wires, receive, next, WINDOW.min(bytes.len() - next), via);
            }
        }
        if let Some(transfer) = self.advance(receive, len) {
            if let Some((first, total)) = windows {
                // SAFETY: every pull into the windows has been answered.
                unsafe { site.pool.give_back(first, total) };
            }
            transfer.notice.give();
        }
        Some(())
    }

    pub fn taken(&mut self, send: u64) -> Option<()> {
        self.transfers
            .remove(&send)
            .map(|transfer| transfer.notice.give())
    }

    pub fn moved(&mut self, id: u64, len: usize) {
        if let Some(transfer) = self.advance(id, len) {
            transfer.notice.give();
        }
    }
}
