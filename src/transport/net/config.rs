//! The sizes and limits that the protocol works with.

use super::frame::HEADER_WORDS;
use crate::job::Pe;
use crate::transport::fabric::endpoint::Capabilities;
use std::time::Duration;

/// Gets up to this length are commands. Beyond it, RMA's saved copies pay for its waits.
pub(crate) const LONGEST_COMMAND_GET: usize = 8 << 10;
/// The most bytes in one of the NIC's atomic operations.
pub(crate) const LONGEST_ATOMIC: usize = 1024;
/// Room for a frame's header, a fence, and the heads of two puts.
const FRAME_OVERHEAD: usize = 128;
/// A piece must take far less time than a PE may be silent.
const PIECE: usize = 8 << 20;
/// Small enough that a transfer of a few of these keeps every rail busy.
const STRIPE: usize = 256 << 10;
/// efa moves a message by RDMA from this length. It is also short enough to register under the lock.
const RDMA_PIECE: usize = 1 << 20;
/// Up to this length, a copy into registered memory costs less than a registration.
const STAGE: usize = 32 << 10;

#[derive(Clone)]
pub(crate) struct Config {
    pub me: Pe,
    pub n_pes: usize,
    /// The job's random word, which every frame carries.
    pub secret: u64,
    /// The most words in a frame's body.
    pub frame_words: usize,
    /// The most frames of commands to one PE that may lack an acknowledgement.
    pub window: usize,
    /// Puts up to this length are commands.
    pub longest_command_put: usize,
    /// Frames of a few puts and gets leave as RMA.
    pub by_nic: bool,
    /// How many bytes of a PE's memory, from its start, RMA can reach.
    pub registered: usize,
    /// The most bytes in one RMA or tagged operation.
    pub piece: usize,
    /// The most bytes that are registered for one operation, and so the size of the one buffer that
    /// stands in if that fails. It is 0 if the endpoint needs no registration.
    pub reserve: usize,
    /// The bytes of a slot's buffer. Memory that is not registered passes through it if it fits, or
    /// if it cannot be registered.
    pub stage: usize,
    /// The slots for frames that come in, for those that go out, for RMA and tagged sends, and for
    /// tagged receives.
    pub slots: [usize; 4],
    /// The bytes of queued work above which threads are made to wait.
    pub queue_limit: usize,
    /// How long a PE may be silent while something is expected of it.
    pub peer_timeout: Duration,
    /// The PEs that this one asks for signs of life, even when it has nothing to say.
    pub watched: Vec<Pe>,
}

impl Config {
    /// Sizes that suit an endpoint. It watches nobody, and knows of no registered memory.
    pub fn new(
        me: Pe,
        n_pes: usize,
        secret: u64,
        endpoint: Capabilities,
        nic_atomics: bool,
    ) -> Self {
        let frame = endpoint.eager_message / 8 * 8;
        let piece = match (endpoint.rails, endpoint.hardware_rma) {
            (1, _) => PIECE,
            (_, true) => RDMA_PIECE,
            (_, false) => STRIPE,
        }
        .min(endpoint.max_message);
        let stage = match (endpoint.needs_registration, nic_atomics) {
            (true, _) => STAGE,
            (false, true) => 3 * LONGEST_ATOMIC,
            (false, false) => 0,
        };
        Self {
            me,
            n_pes,
            secret,
            frame_words: frame / 8 - HEADER_WORDS,
            window: (1024 / n_pes).clamp(2, 16),
            // A put that has a frame to itself saves no message, and costs three copies.
            longest_command_put: LONGEST_COMMAND_GET.max((frame - FRAME_OVERHEAD) / 2),
            by_nic: endpoint.hardware_rma,
            registered: 0,
            piece,
            reserve: usize::from(endpoint.needs_registration) * RDMA_PIECE.min(piece),
            stage,
            slots: [32, 32, 64, 16],
            queue_limit: 4 << 20,
            peer_timeout: Duration::MAX,
            watched: Vec::new(),
        }
    }
}
