//! What one PE's matcher says to another's: a few words, and for a short message its bytes.

use super::envelope::{Channel, Envelope};
use super::request::RequestHandle;
use super::router::Router;
use crate::heap::{Offset, Source};
use crate::job::Pe;
use crate::transport::shm::cross_memory::{CrossAddress, ProcessProof};

/// How to get at a message that is still with its sender.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RequestToSend {
    pub send: u64,
    /// Within a host: the claim, and the bytes.
    pub same_host: Option<(Offset, CrossAddress)>,
}

/// Part of a long message, and the way that it takes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Part {
    /// The receiver's number for the message.
    pub receive: u64,
    pub start: usize,
    pub len: usize,
    /// Within a host an offset in the receiver's mapping, and between hosts a network tag.
    pub via: u64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Control {
    /// A whole message; its bytes follow.
    Eager { envelope: Envelope, len: usize },
    /// A message whose bytes are still with the sender.
    RequestToSend {
        envelope: Envelope,
        len: usize,
        request: RequestToSend,
    },
    /// Asks the sender to move a part.
    ClearToSend { send: u64, part: Part },
    /// A same-host sender has moved that part.
    PartCopied(Part),
    /// Invites a same-host sender to copy the second half of its message.
    CopyHalf {
        send: u64,
        receive: u64,
        into: CrossAddress,
    },
    /// It took the invitation up; `done` unless the kernel refused.
    HalfCopied { receive: u64, done: bool },
    /// How a neighbour can reach the sender's private memory.
    Introduction(ProcessProof),
    /// The receiver has copied all of a message itself.
    Finish { send: u64 },
    /// This many bytes of eager messages have been received.
    Credit { bytes: usize, is_medium: bool },
}

impl Control {
    /// Sends a control message that has no bytes, and completes `then` once it has left.
    pub(super) fn send(self, router: &mut Router, to: Pe, then: Option<RequestHandle>) {
        self.encode(|words| router.send(to, words, Source::EMPTY, then));
    }

    /// Calls `send` with the words. The first has the kind, under a length if there is one.
    #[inline(always)]
    pub fn encode<R>(self, send: impl FnOnce(&[u64]) -> R) -> R {
        let first = |kind: u64, len: usize| (len as u64) << 8 | kind;
        match self {
            Self::Eager { envelope: e, len } => send(&[first(0, len), e.channel.0, e.tag, e.data]),
            Self::RequestToSend {
                envelope: e,
                len,
                request,
            } => {
                let words = |(claim, bytes): (Offset, CrossAddress)| [claim.0 as u64, bytes.0];
                let [claim, bytes] = request.same_host.map_or([!0, 0], words);
                send(&[
                    first(1, len),
                    e.channel.0,
                    e.tag,
                    e.data,
                    request.send,
                    claim,
                    bytes,
                ])
            }
            Self::ClearToSend { send: id, part: p } => {
                send(&[first(2, p.len), p.receive, p.start as u64, p.via, id])
            }
            Self::PartCopied(p) => send(&[first(3, p.len), p.receive, p.start as u64, p.via]),
            Self::Finish { send: id } => send(&[4, id]),
            Self::Credit { bytes, is_medium } => send(&[first(5, bytes), is_medium.into()]),
            Self::CopyHalf {
                send: id,
                receive,
                into,
            } => send(&[6, id, receive, into.0]),
            Self::HalfCopied { receive, done } => send(&[7, receive, done.into()]),
            Self::Introduction(proof) => send(&[8, proof.process, proof.key_address, proof.key]),
        }
    }

    /// The control message and the bytes that follow it.
    #[inline(always)]
    pub fn decode(words: &[u64]) -> Option<(Self, &[u8])> {
        let (&first, rest) = words.split_first()?;
        let len = (first >> 8) as usize;
        let envelope = |channel, tag, data| Envelope {
            channel: Channel(channel),
            tag,
            data,
        };
        let part = |receive, start: u64, via| Part {
            receive,
            start: start as usize,
            len,
            via,
        };
        let control = match (first as u8, rest) {
            (0, &[channel, tag, data, ref body @ ..]) => {
                let envelope = envelope(channel, tag, data);
                return Some((
                    Self::Eager { envelope, len },
                    bytemuck::cast_slice(body).get(..len)?,
                ));
            }
            (1, &[channel, tag, data, send, claim, bytes]) => {
                let same_host =
                    (claim != !0).then_some((Offset(claim as usize), CrossAddress(bytes)));
                let (envelope, request) = (
                    envelope(channel, tag, data),
                    RequestToSend { send, same_host },
                );
                Self::RequestToSend {
                    envelope,
                    len,
                    request,
                }
            }
            (2, &[receive, start, via, send]) => {
                let part = part(receive, start, via);
                Self::ClearToSend { send, part }
            }
            (3, &[receive, start, via]) => Self::PartCopied(part(receive, start, via)),
            (4, &[send]) => Self::Finish { send },
            (5, &[is_medium]) => Self::Credit {
                bytes: len,
                is_medium: is_medium != 0,
            },
            (6, &[send, receive, into]) => {
                let into = CrossAddress(into);
                Self::CopyHalf {
                    send,
                    receive,
                    into,
                }
            }
            (7, &[receive, done]) => Self::HalfCopied {
                receive,
                done: done != 0,
            },
            (8, &[process, key_address, key]) => Self::Introduction(ProcessProof {
                process,
                key_address,
                key,
            }),
            _ => return None,
        };
        Some((control, &[]))
    }
}
