//! Maps the device memory of same-host PEs, whose chunks arrive as file descriptors.
//!
//! Two PEs map each other if each one's GPU can reach the other's. They share a chunk when a team of
//! both first allocates in it. Any thread that is sharing maps whatever has arrived, for any team.

use super::driver;
use super::segment::{self, Segment};
use crate::error::{Result, error};
use crate::job::Pe;
use crate::sys::descriptor_socket::{self, DescriptorSocket};
use crate::sys::host::random_u64;
use crate::transport::wait::{self, On, Wait};
use crate::transport::{self, Peer};
use bytemuck::{Pod, Zeroable};
use cudarc::driver::sys::CUdevice;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::os::fd::AsFd;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

/// What other PEs need to know in order to share memory with one.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Profile {
    host: usize,
    namespace: u64,
    socket: u64,
    /// A message without it is a stranger's.
    secret: u64,
    /// Its GPU, then those that it can reach, then zeros.
    gpus: [u64; 16],
}

impl Profile {
    /// It is the same from either side.
    pub fn maps(&self, other: &Self) -> bool {
        (self.host, self.namespace) == (other.host, other.namespace)
            && self.gpus.contains(&other.gpus[0])
            && other.gpus.contains(&self.gpus[0])
    }
}

#[derive(Default)]
struct State {
    profiles: BTreeMap<Pe, Profile>,
    /// By neighbour and chunk.
    sent: BTreeSet<(Pe, usize)>,
    mapped: BTreeMap<(Pe, usize), Result<()>>,
}

pub(super) struct Neighbours {
    pub profile: Profile,
    socket: DescriptorSocket,
    /// Where each PE's part lies in this process, by world rank; 0 if it is not mapped.
    bases: Box<[AtomicU64]>,
    state: Mutex<State>,
}

impl Neighbours {
    pub fn new(device: CUdevice, segment: &Segment) -> Result<Self> {
        let refused = |cause| error!(System, "cannot open a socket to share CUDA memory: {cause}");
        let (topology, reachable) = (transport::get().topology, driver::reachable(device)?);
        let profile = Profile {
            host: topology.peer(topology.me).host(),
            namespace: descriptor_socket::namespace(),
            socket: random_u64().map_err(refused)?,
            secret: random_u64().map_err(refused)?,
            gpus: std::array::from_fn(|index| reachable.get(index).copied().unwrap_or(0)),
        };
        let base = |peer: &Peer| u64::from(peer.pe() == topology.me) * segment.base;
        Ok(Self {
            profile,
            socket: DescriptorSocket::bind(profile.socket).map_err(refused)?,
            bases: topology
                .peers
                .iter()
                .map(base)
                .map(AtomicU64::new)
                .collect(),
            state: Mutex::default(),
        })
    }

    #[inline]
    pub fn base(&self, pe: Pe) -> Option<u64> {
        Some(self.bases[pe.index()].load(Acquire)).filter(|&base| base != 0)
    }

    /// Reserves addresses for a PE, if it can be mapped. Both do this before they share anything.
    pub fn meet(&self, pe: Pe, profile: &Profile) -> Result<()> {
        let mut state = self.state.lock().unwrap();
        if self.base(pe).is_none() && self.profile.maps(profile) {
            self.bases[pe.index()].store(segment::reserve()?, Release);
            state.profiles.insert(pe, *profile);
        }
        Ok(())
    }

    /// Exchanges some claimed chunks with those of `members` that are mapped. They all call it.
    pub fn share(&self, segment: &Segment, members: &[&Peer], chunks: Range<usize>) -> Result<()> {
        let me = transport::get().topology.me;
        let mapped = members
            .iter()
            .map(|peer| peer.pe())
            .filter(|&pe| pe != me && self.base(pe).is_some());
        let pairs = chunks.flat_map(|chunk| mapped.clone().map(move |pe| (pe, chunk)));
        let describe = || "the neighbours' device memory".into();
        let mut result = Ok(());
        for (pe, chunk) in pairs {
            // One pair at a time, so that few descriptors are in flight.
            wait::until(Wait::new(On::Network, &describe), || {
                let mut state = self.state.lock().unwrap();
                self.receive(segment, &mut state);
                let mapped = state.mapped.get(&(pe, chunk)).cloned();
                let is_done = self.send(segment, &mut state, pe, chunk) && mapped.is_some();
                if let Some(Err(error)) = mapped {
                    result = Err(error!(
                        Device,
                        "cannot map the device memory of {pe}: {error}"
                    ));
                }
                is_done
            });
        }
        result
    }

    /// Says whether the chunk has been sent. The neighbour waits for it, so a failure ends the job.
    fn send(&self, segment: &Segment, state: &mut State, pe: Pe, chunk: usize) -> bool {
        let fail = |cause: &dyn std::fmt::Display| -> ! {
            crate::job::fatal(format_args!("cannot share CUDA memory with {pe}: {cause}"))
        };
        if !state.sent.contains(&(pe, chunk)) {
            let Profile { socket, secret, .. } = state.profiles[&pe];
            let label = [secret, transport::get().topology.me.0.into(), chunk as u64];
            let descriptor = segment.export(chunk).unwrap_or_else(|cause| fail(&cause));
            let sent = self.socket.send(socket, label, descriptor.as_fd());
            return sent.unwrap_or_else(|cause| fail(&cause)) && state.sent.insert((pe, chunk));
        }
        true
    }

    fn receive(&self, segment: &Segment, state: &mut State) {
        while let Some(([secret, pe, chunk], descriptor)) = self.socket.receive() {
            if secret == self.profile.secret {
                let (pe, chunk) = (Pe(pe as u32), chunk as usize);
                let base = self.base(pe).expect("PEs meet before they share");
                let mapped = descriptor
                    .ok_or_else(|| {
                        error!(System, "this PE has too many open files; raise `ulimit -n`")
                    })
                    .and_then(|descriptor| segment.import(base, chunk, descriptor));
                state.mapped.insert((pe, chunk), mapped);
            }
        }
    }
}
