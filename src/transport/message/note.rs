//! What one PE's office says to another's. A note is a few words, and for a small message its bytes.

use super::{Channel, Envelope};
use crate::heap::Offset;

#[derive(Clone, Copy, Debug)]
pub(super) enum Note {
    /// A whole message; its bytes follow.
    Eager { envelope: Envelope, len: usize },
    /// A message whose bytes are still with the sender, perhaps where neighbours can read them.
    Offer {
        envelope: Envelope,
        len: usize,
        send: u64,
        shared: Option<Offset>,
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
    /// The receiver has read a shared offer by itself.
    Taken { send: u64 },
    /// This many bytes of small messages have been received.
    Credit(usize),
    /// Asks for [`Finished`](Self::Finished) when the time comes.
    Watch,
    /// The sender has begun to finalise.
    Finished,
}

impl Note {
    /// Calls `send` with the note's words. The first has the kind, under a length if there is one.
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
                send: id,
                shared,
            } => send(&[
                first(1, len),
                channel.0,
                tag,
                data,
                id,
                shared.map_or(!0, |at| at.0 as u64),
            ]),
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
        }
    }

    /// The note and the bytes that follow it.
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
            (1, &[channel, tag, data, send, shared]) => {
                let shared = (shared != !0).then_some(Offset(shared as usize));
                Self::Offer {
                    envelope: envelope(channel, tag, data),
                    len,
                    send,
                    shared,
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
            _ => return None,
        };
        Some((note, &[]))
    }
}
