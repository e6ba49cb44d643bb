//! The header of every message between two PEs' engines.

use crate::job::Pe;

pub(crate) const HEADER_WORDS: usize = 4;

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq)]
    pub(crate) struct Flags: u32 {
        /// The sender is waiting: acknowledge at once rather than with the next frame.
        const ACK_NOW = 1;
        /// The body answers fetches, where it would otherwise hold commands.
        const REPLY = 2;
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct FrameHeader {
    pub source: Pe,
    pub flags: Flags,
    /// Frames from one PE to another count from 1, and are applied in that order.
    pub number: u64,
    /// The sender has applied the receiver's frames up to this one, and has sent their replies.
    pub ack: u64,
}

impl FrameHeader {
    /// `secret` is the job's random word, which only its PEs and their launcher have seen.
    pub fn encode(self, secret: u64) -> [u64; HEADER_WORDS] {
        [
            secret,
            u64::from(self.flags.bits()) << 32 | u64::from(self.source.0),
            self.number,
            self.ack,
        ]
    }

    /// The header and the body, unless the frame is a stranger's.
    pub fn decode(words: &[u64], secret: u64, n_pes: usize) -> Option<(Self, &[u64])> {
        let (&[shown, who, number, ack], body) = words.split_first_chunk()?;
        let (source, flags) = (Pe(who as u32), Flags::from_bits((who >> 32) as u32)?);
        (shown == secret && source.index() < n_pes).then_some((
            Self {
                source,
                flags,
                number,
                ack,
            },
            body,
        ))
    }
}
