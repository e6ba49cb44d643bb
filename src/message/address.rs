//! Where a message goes, which ones a receive takes, and what it learns of one.

use crate::Team;
use crate::error::{Error, Result, error};
use crate::job::Pe;
use crate::team::refuse_in_handler;
use crate::transport::tagged::{Channel, Envelope, Header, Selector};
use std::fmt;

/// A message's destination, tag and immediate data. A plain rank converts to one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct To {
    pe: usize,
    tag: u64,
    data: u64,
}

impl To {
    /// To this member of the team, with tag 0 and data 0.
    #[inline]
    pub const fn pe(pe: usize) -> Self {
        Self {
            pe,
            tag: 0,
            data: 0,
        }
    }

    /// With a tag, by which receives can choose.
    #[inline]
    pub const fn tag(self, tag: u64) -> Self {
        Self { tag, ..self }
    }

    /// With a word that the receiver finds in [`Status::data`], and that takes no room in its buffer.
    #[inline]
    pub const fn data(self, data: u64) -> Self {
        Self { data, ..self }
    }

    #[inline]
    #[track_caller]
    pub(super) fn resolve(self, team: &Team) -> (Pe, Envelope) {
        refuse_in_handler("send");
        let envelope = Envelope {
            channel: Channel::user(team.id()),
            tag: self.tag,
            data: self.data,
        };
        (team.peer(self.pe).pe(), envelope)
    }
}

impl From<usize> for To {
    #[inline]
    fn from(pe: usize) -> Self {
        Self::pe(pe)
    }
}

/// Which messages a receive takes. A plain rank converts to one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Match {
    source: Option<usize>,
    tag: u64,
    ignore: u64,
}

impl Match {
    /// From any member of the team, with any tag.
    #[inline]
    pub const fn any() -> Self {
        Self {
            source: None,
            tag: 0,
            ignore: !0,
        }
    }

    /// From this member, with any tag.
    #[inline]
    pub const fn pe(pe: usize) -> Self {
        Self {
            source: Some(pe),
            ..Self::any()
        }
    }

    /// Only with this tag.
    #[inline]
    pub const fn tag(self, tag: u64) -> Self {
        self.tag_ignoring(tag, 0)
    }

    /// Only with a tag that equals `tag` in the bits that are clear in `ignore`.
    #[inline]
    pub const fn tag_ignoring(self, tag: u64, ignore: u64) -> Self {
        Self {
            tag,
            ignore,
            ..self
        }
    }

    #[inline]
    #[track_caller]
    pub(super) fn resolve(self, team: &Team) -> Selector {
        refuse_in_handler("recv or probe");
        // A closure would hide the caller from the panic for a bad rank.
        #[allow(clippy::manual_map)]
        let source = match self.source {
            Some(pe) => Some(team.peer(pe).pe()),
            None => None,
        };
        Selector {
            channel: Channel::user(team.id()),
            source,
            tag: self.tag,
            ignore: self.ignore,
        }
    }
}

impl From<usize> for Match {
    #[inline]
    fn from(pe: usize) -> Self {
        Self::pe(pe)
    }
}

/// What a receive or a probe found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The sender's rank in the team.
    pub source: usize,
    /// The message's whole tag.
    pub tag: u64,
    /// The immediate data.
    pub data: u64,
    /// The number of elements.
    pub len: usize,
}

impl Status {
    #[inline]
    pub(super) fn new(team: &Team, header: Header, unit: usize) -> Result<Self> {
        if !header.len.is_multiple_of(unit) {
            return Err(misfit(team, header, unit, usize::MAX));
        }
        Ok(Self {
            source: team
                .team_pe(header.source.index())
                .expect("only members send on a team"),
            tag: header.envelope.tag,
            data: header.envelope.data,
            len: header.len / unit,
        })
    }
}

/// Why a message was left in the queue by a buffer of `room` bytes.
#[cold]
pub(super) fn misfit(team: &Team, header: Header, unit: usize, room: usize) -> Error {
    let Header {
        source,
        envelope,
        len,
    } = header;
    let what = format!(
        "the message from {source} with tag {} in {team}",
        envelope.tag
    );
    if len.is_multiple_of(unit) {
        error!(
            Truncated,
            "{what} has {} elements ({len} bytes), but the buffer has room for {} ({room} bytes); \
             it is still queued, for a larger buffer",
            len / unit,
            room / unit
        )
    } else {
        error!(
            Mismatch,
            "{what} has {len} bytes, which is no whole number of {unit}-byte elements; \
             it is still queued, for the sender's type"
        )
    }
}

/// `from PE 1 with tag 7`.
impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.source {
            Some(pe) => write!(f, "from {pe}")?,
            None => f.write_str("from any PE")?,
        }
        match self.ignore {
            0 => write!(f, " with tag {}", self.tag),
            u64::MAX => Ok(()),
            ignore => write!(f, " with tag {:#x}, ignoring {ignore:#x},", self.tag),
        }
    }
}
