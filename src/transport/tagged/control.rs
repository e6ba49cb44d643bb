//! What one PE's matcher says to another's. A note is a few words, and for a small message its bytes.

use super::rendezvous::Offer;
use super::{Channel, Envelope};
use crate::heap::Offset;
use crate::transport::shm::cross_memory::{Door, Spot};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Control {
    /// A whole message; its bytes follow.
    Eager { envelope: Envelope, len: usize },
    /// A message whose bytes are still with the sender, perhaps where neighbours can read them.
    Offer {
        envelope: Envelope,
        len: usize,
        offer: Offer,
    },
    /// Asks for part of an offer: into the receiver's memory at offset `via` within a host,
    /// under the network tag `via` between hosts.
    Pull {
        send: u64,
        receive: u64,
        start: usize,
        len: usize,
        via: u64,
    },
    /// A pull within a host has been served.
    Filled {
        receive: u64,
        start: usize,
        len: usize,
        via: u64,
    },
    /// Invites a neighbour to copy the second half of its offer.
    Share { send: u64, receive: u64, into: Spot },
    /// It took the invitation up; `done` unless the kernel refused.
    Shared { receive: u64, done: bool },
    /// How a neighbour can reach the sender's private memory.
    Door(Door),
    /// The receiver has all of an offer, without a pull.
    Taken { send: u64 },
    /// This many bytes of small messages have been received.
    Credit(usize),
    /// Asks for [`Finished`](Self::Finished) when the time comes.
    Watch,
    /// The sender has begun to finalise.
    Finished,
}

impl Control {
    /// Calls `send` with the note's words. The first has the kind, under a length if there is one.
    #[inline(always)]
    pub fn encode<R>(self, send: impl FnOnce(&[u64]) -> R) -> R {
        let first = |kind: u64, len: usize| (len as u64) << 8 | kind;
        match self {
            Self::Eager {
                envelope: Envelope { channel, tag, data },
                len,
            } => send(&[first(0, len), channel.0, tag, data]),
            Self::Offer {
                envelope: Envelope { channel, tag, data },
                len,
                offer: Offer { send: id, near },
            } => {
                let [claim, spot] = near.map_or([!0, 0], |(at, spot)| [at.0 as u64, spot.0]);
                send(&[first(1, len), channel.0, tag, data, id, claim, spot])
            }
            Self::Pull {
                send: id,
                receive,
                start,
                len,
                via,
            } => send(&[first(2, len), id, receive, start as u64, via]),
            Self::Filled {
                receive,
                start,
                len,
                via,
            } => send(&[first(3, len), receive, start as u64, via]),
            Self::Taken { send: id } => send(&[4, id]),
            Self::Credit(bytes) => send(&[first(5, bytes)]),
            Self::Watch => send(&[6]),
            Self::Finished => send(&[7]),
            Self::Share {
                send: id,
                receive,
                into,
            } => send(&[8, id, receive, into.0]),
            Self::Shared { receive, done } => send(&[9, receive, done.into()]),
            Self::Door(door) => send(&[10, door.process, door.key_address, door.key]),
        }
    }

    /// The note and the bytes that follow it.
    #[inline(always)]
    pub fn decode(words: &[u64]) -> Option<(Self, &[u8])> {
        let (&first, rest) = words.split_first()?;
        let len = (first >> 8) as usize;
        let envelope = |channel, tag, data| Envelope {
            channel: Channel(channel),
            tag,
            data,
        };
        let note = match (first as u8, rest) {
            (0, &[channel, tag, data, ref body @ ..]) => {
                let note = Self::Eager {
                    envelope: envelope(channel, tag, data),
                    len,
                };
                return Some((note, bytemuck::cast_slice(body).get(..len)?));
            }
            (1, &[channel, tag, data, send, claim, spot]) => {
                let near = (claim != !0).then_some((Offset(claim as usize), Spot(spot)));
                Self::Offer {
                    envelope: envelope(channel, tag, data),
                    len,
                    offer: Offer { send, near },
                }
            }
            (2, &[send, receive, start, via]) => Self::Pull {
                send,
                receive,
                start: start as usize,
                len,
                via,
            },
            (3, &[receive, start, via]) => Self::Filled {
                receive,
                start: start as usize,
                len,
                via,
            },
            (4, &[send]) => Self::Taken { send },
            (5, []) => Self::Credit(len),
            (6, []) => Self::Watch,
            (7, []) => Self::Finished,
            (8, &[send, receive, into]) => Self::Share {
                send,
                receive,
                into: Spot(into),
            },
            (9, &[receive, done]) => Self::Shared {
                receive,
                done: done != 0,
            },
            (10, &[process, key_address, key]) => Self::Door(Door {
                process,
                key_address,
                key,
            }),
            _ => return None,
        };
        Some((note, &[]))
    }
}
