//! The long messages whose bytes have not all moved, and what is known of each neighbour.

use super::claim::Claim;
use super::copy::CopyJob;
use crate::heap::{Block, Region, Source};
use crate::job::Pe;
use crate::transport::shm::cross_memory::ProcessProof;
use crate::transport::tagged::control::Control;
use crate::transport::tagged::request::RequestHandle;
use crate::transport::tagged::router::Router;
use std::collections::{BTreeMap, VecDeque};

pub(super) struct Sending {
    /// They stay valid until `handle` is completed.
    pub bytes: Source<'static>,
    /// How many have yet to move.
    pub left: usize,
    pub handle: RequestHandle,
    /// Within a host, unless the pool was full.
    pub claim: Option<(Block, Claim)>,
    /// What `bytes` points into, once the caller has taken its own back.
    pub copy: Option<Vec<u8>>,
}

pub(super) struct Receiving {
    /// It stays valid until `handle` is completed.
    pub room: Region<'static>,
    /// How many bytes have yet to move.
    pub left: usize,
    /// The kernel has refused a part of a copy in place.
    pub is_spoilt: bool,
    pub handle: RequestHandle,
    pub source: Pe,
    /// The sender's number for the message.
    pub send: u64,
    /// The windows, if the bytes pass through some.
    pub windows: Option<Block>,
}

#[derive(Default)]
pub(super) struct Neighbour {
    /// It has been told how to reach this process's memory.
    introduced: bool,
    /// Its process, if the kernel lets this one at its memory.
    pub process: Option<u32>,
    /// The bytes of this PE's windows that it is filling.
    pub windows: usize,
    /// Receives from it that wait for windows, oldest first.
    pub waiting: VecDeque<u64>,
}

#[derive(Default)]
pub(crate) struct Rendezvous {
    pub(super) sends: BTreeMap<u64, Sending>,
    pub(super) receives: BTreeMap<u64, Receiving>,
    last_id: u64,
    neighbours: BTreeMap<Pe, Neighbour>,
    /// Copies that the next thread to leave the engine has to run.
    pub copies: VecDeque<CopyJob>,
    /// This PE is about to close its network, so no more bytes may be asked of other hosts.
    pub is_closing: bool,
}

impl Rendezvous {
    pub(super) fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub(super) fn neighbour(&mut self, pe: Pe) -> &mut Neighbour {
        self.neighbours.entry(pe).or_default()
    }

    /// Tells a neighbour, once, how to reach this process's private memory.
    pub(super) fn introduce(&mut self, router: &mut Router, to: Pe) {
        if !std::mem::replace(&mut self.neighbour(to).introduced, true) && to != router.topology.me
        {
            Control::Introduction(ProcessProof::own()).send(router, to, None);
        }
    }

    pub fn on_introduction(&mut self, pe: Pe, proof: ProcessProof) {
        self.neighbour(pe).process = proof.verify();
    }
}
