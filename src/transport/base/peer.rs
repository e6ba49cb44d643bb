//! What this PE knows of one PE of the job, which may be itself.

use super::stats::{Counters, Traffic};
use crate::config::Settings;
use crate::heap::{Offset, Region};
use crate::job::Pe;
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

pub(crate) struct Peer {
    /// The base address for puts and gets, or null if they must take the slow path. Recording and
    /// finalisation make it null too, which is why they cost the fast path nothing.
    data: AtomicPtr<u8>,
    /// The same for atomics, which a job may leave to the NIC even within a host.
    atomics: AtomicPtr<u8>,
    /// The PE's part of the host segment, if it is on this host.
    memory: Option<Region<'static>>,
    pe: Pe,
    host: u32,
    /// Its process id, which means something only on its host.
    process: u32,
    pub(in crate::transport) counters: Option<Box<Counters>>,
}

impl Peer {
    pub fn new(
        pe: Pe,
        host: usize,
        process: u32,
        memory: Option<Region<'static>>,
        settings: &Settings,
    ) -> Self {
        let base = |is_fast: bool| {
            let memory = memory.filter(|_| is_fast && !settings.is_observed());
            AtomicPtr::new(memory.map_or(ptr::null_mut(), Region::as_ptr))
        };
        Self {
            data: base(true),
            atomics: base(!settings.native_atomics),
            memory,
            pe,
            host: host as u32,
            process,
            counters: settings.stats.then(Box::default),
        }
    }

    #[inline(always)]
    pub fn pe(&self) -> Pe {
        self.pe
    }

    /// The number of the PE's host: PEs with the same one map each other's memory.
    pub fn host(&self) -> usize {
        self.host as usize
    }

    #[inline(always)]
    pub fn is_same_host(&self) -> bool {
        self.memory.is_some()
    }

    /// The process id of a same-host PE.
    pub fn process(&self) -> Option<u32> {
        self.memory.map(|_| self.process)
    }

    /// Where an offset of a same-host PE lies in this process.
    #[inline(always)]
    pub fn address(&self, at: Offset) -> Option<NonNull<u8>> {
        NonNull::new(self.memory?.as_ptr().wrapping_add(at.0))
    }

    /// Bytes of a same-host PE, if they lie in its mapping.
    #[inline(always)]
    pub fn region(&self, at: Offset, len: usize) -> Option<Region<'static>> {
        self.memory?.get(at.0, len)
    }

    /// The base address for puts and gets, unless they must take the slow path.
    #[inline(always)]
    pub fn base(&self) -> Option<NonNull<u8>> {
        NonNull::new(self.data.load(Relaxed))
    }

    /// The same for atomics.
    #[inline(always)]
    pub fn base_for_atomics(&self) -> Option<NonNull<u8>> {
        NonNull::new(self.atomics.load(Relaxed))
    }

    /// Sends every later operation down the slow path, where it is refused.
    pub(in crate::transport) fn close(&self) {
        self.data.store(ptr::null_mut(), Relaxed);
        self.atomics.store(ptr::null_mut(), Relaxed);
    }

    #[inline(always)]
    pub(in crate::transport) fn count(&self, traffic: Traffic, operations: usize, bytes: usize) {
        if let Some(counters) = &self.counters {
            counters.add(traffic, operations, bytes);
        }
    }
}
