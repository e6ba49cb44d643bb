//! The PEs of a simulated job, with their memory and their protocols.

use super::model::Area;
use crate::heap::{Offset, Region};
use crate::job::Pe;
use crate::transport::fabric::endpoint::{Capabilities, OrderedAfterWrite};
use crate::transport::fabric::simulator::{SimulatedEndpoint, Simulator};
use crate::transport::net::config::Config;
use crate::transport::net::protocol::Protocol;
use fastrand::Rng;
use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

pub(super) const PEER_TIMEOUT: Duration = Duration::from_secs(4);
/// Every PE has a counter here, which all add to.
pub(super) const COUNTER: Offset = Offset(0);
const AREAS_PER_PE: usize = 8;
const WRITABLE: usize = 8 + AREAS_PER_PE * Area::BYTES;

/// Owns the memory that a job's regions lead to.
#[derive(Default)]
pub(super) struct Memory(Vec<Vec<u64>>);

impl Memory {
    pub fn words(&mut self, count: usize, value: u64) -> Region<'static> {
        self.0.push(vec![value; count]);
        let words = self.0.last_mut().expect("it was just added");
        // SAFETY: the words do not move, and a job drops its memory last.
        unsafe { Region::from(&mut words[..]).assume_static() }
    }
}

pub(super) struct Job {
    pub rng: Rng,
    pub protocols: Vec<Protocol<SimulatedEndpoint>>,
    pub simulator: Rc<RefCell<Simulator>>,
    pub segments: Vec<Region<'static>>,
    pub uses_nic_atomics: bool,
    /// By target.
    pub areas: Vec<Vec<Area>>,
    /// What has been added to each PE's counter, and the values that have been fetched from it.
    pub counters: Vec<(u64, Vec<u64>)>,
    /// The protocols' clock, which stands still in half of the jobs.
    pub now: Duration,
    pub memory: Memory,
}

impl Job {
    /// Every limit is tiny, so that short programs reach it. Half of the jobs have RMA in hardware
    /// even if `hardware_rma` is false.
    pub fn new(seed: u64, hardware_rma: bool) -> Self {
        let (mut rng, mut memory) = (Rng::with_seed(seed), Memory::default());
        let n_pes = if seed % 50 == 49 {
            rng.usize(6..=64)
        } else {
            rng.usize(2..=4)
        };
        let capabilities = Capabilities {
            rails: rng.usize(1..=3),
            max_message: 1024,
            eager_message: 8 * rng.usize(24..48),
            needs_registration: rng.bool(),
            writes_finish_on_delivery: rng.bool(),
            hardware_rma: hardware_rma || rng.bool(),
            ordered_after_write: OrderedAfterWrite {
                read: rng.bool(),
                write: rng.bool(),
                send: rng.bool(),
            },
        };
        let uses_nic_atomics = rng.u8(..4) == 0;
        let config = Config {
            window: rng.usize(2..6),
            longest_command_put: 8 * rng.usize(8..16),
            piece: 8 * rng.usize(8..48),
            reserve: 8 * rng.usize(8..48),
            stage: 8 * rng.usize(8..32),
            slots: [(); 4].map(|()| rng.usize(1..6)),
            queue_limit: 512 << rng.u8(..6),
            // Some areas lie beyond it, as the allocation table does.
            registered: if hardware_rma || rng.u8(..4) > 0 {
                WRITABLE
            } else {
                2 * Area::BYTES
            },
            peer_timeout: PEER_TIMEOUT,
            ..Config::new(Pe(0), n_pes, rng.u64(..), capabilities, uses_nic_atomics)
        };
        let len = WRITABLE + Protocol::<SimulatedEndpoint>::buffer_bytes(&config);
        let segments: Vec<_> = (0..n_pes).map(|_| memory.words(len / 8, 0)).collect();
        let simulator = Rc::new(RefCell::new(Simulator::new(
            rng.fork(),
            capabilities,
            segments.clone(),
        )));
        let start = |(me, &segment): (Pe, &Region<'static>)| {
            let watched = vec![Pe((me.0 + 1) % n_pes as u32)];
            let endpoint = SimulatedEndpoint {
                me,
                simulator: simulator.clone(),
            };
            let config = Config {
                me,
                watched,
                ..config.clone()
            };
            Protocol::new(
                endpoint,
                config,
                (segment, WRITABLE),
                segment.slice(WRITABLE..len),
            )
        };
        Self {
            rng,
            protocols: (0..).map(Pe).zip(&segments).map(start).collect(),
            simulator,
            segments,
            uses_nic_atomics,
            areas: (0..n_pes).map(|_| Vec::new()).collect(),
            counters: vec![Default::default(); n_pes],
            now: Duration::ZERO,
            memory,
        }
    }

    pub fn random_pe(&mut self) -> Pe {
        Pe(self.rng.usize(..self.protocols.len()) as u32)
    }

    /// Sets an area aside on a PE other than `source`, and returns that PE and the area's index.
    pub fn new_area(&mut self, source: Pe) -> (usize, usize) {
        loop {
            let target = self.random_pe();
            let areas = &mut self.areas[target.index()];
            if target != source && areas.len() < AREAS_PER_PE {
                let start = Offset(8 + areas.len() * Area::BYTES);
                areas.push(Area::new(target, start, self.segments[target.index()]));
                return (target.index(), areas.len() - 1);
            }
        }
    }

    pub fn check_memory_of(&mut self, pe: Pe) {
        self.areas[pe.index()]
            .iter_mut()
            .for_each(|area| area.check(false));
    }
}
