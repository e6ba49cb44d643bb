//! What a message says about itself, and which messages a receive takes.

use crate::job::Pe;

/// A space of tags of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Channel(pub(super) u64);

impl Channel {
    /// For teams that are being formed.
    pub const FORMING: Self = Self(2);

    /// For finalize notices.
    pub const FINALIZE: Self = Self(6);

    /// For requests to a PE's server. It needs credit.
    pub const SERVER: Self = Self(3);

    /// For that server's replies. It needs credit.
    #[cfg(any(feature = "serde", feature = "cuda"))]
    pub const REPLY: Self = Self(7);

    /// For the blocks of staged transfers of device memory. It needs credit.
    #[cfg(feature = "cuda")]
    pub const STAGED: Self = Self(11);

    /// A team's collectives. Their algorithms bound what is unread, so it needs no credit.
    pub fn collective(team: u64) -> Self {
        Self(team << 2)
    }

    /// A team's own messages. A sender that gets too far ahead is made to wait.
    pub fn user(team: u64) -> Self {
        Self(team << 2 | 1)
    }

    #[inline]
    pub(in crate::transport) fn needs_credit(self) -> bool {
        self.0 & 1 != 0
    }
}

/// What a message says about itself.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Envelope {
    pub channel: Channel,
    pub tag: u64,
    /// A word that the receiver gets beside the bytes.
    pub data: u64,
}

/// Which messages a receive takes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Selector {
    pub channel: Channel,
    /// `None` takes any.
    pub source: Option<Pe>,
    pub tag: u64,
    /// The bits of the tag that need not match.
    pub ignore: u64,
}

impl Selector {
    #[inline]
    pub fn takes(&self, header: &Header) -> bool {
        self.channel == header.envelope.channel
            && self.source.is_none_or(|source| source == header.source)
            && (self.tag ^ header.envelope.tag) & !self.ignore == 0
    }
}

/// A message, without its bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Header {
    pub source: Pe,
    pub envelope: Envelope,
    pub len: usize,
}
