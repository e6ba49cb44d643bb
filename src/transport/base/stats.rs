//! The counters behind `SYMHEAP_STATS`.

use crate::error::Bytes;
use crate::transport::Topology;
use std::fmt::Write;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

#[derive(Clone, Copy)]
pub(crate) enum Traffic {
    Put,
    Get,
    Atomic,
    Message,
}

const NAMES: [&str; 4] = ["puts", "gets", "atomics", "messages"];

/// Operations and bytes towards one PE, by [`Traffic`].
#[derive(Default)]
pub(crate) struct Counters([[AtomicUsize; 2]; 4]);

/// Time spent waiting, summed over threads.
pub(crate) static WAITED_NANOS: AtomicUsize = AtomicUsize::new(0);
/// Calls that registered memory with libfabric.
pub(crate) static REGISTRATIONS: AtomicUsize = AtomicUsize::new(0);
/// Other PEs' keys that this one has learnt.
pub(crate) static KEYS_LEARNT: AtomicUsize = AtomicUsize::new(0);
/// Messages of any kind that this PE has handed to libfabric.
pub(crate) static FABRIC_MESSAGES: AtomicUsize = AtomicUsize::new(0);

impl Counters {
    pub fn add(&self, traffic: Traffic, operations: usize, bytes: usize) {
        self.0[traffic as usize][0].fetch_add(operations, Relaxed);
        self.0[traffic as usize][1].fetch_add(bytes, Relaxed);
    }

    fn read(&self) -> [[usize; 2]; 4] {
        self.0
            .each_ref()
            .map(|pair| pair.each_ref().map(|count| count.load(Relaxed)))
    }
}

fn listed(counts: [[usize; 2]; 4]) -> String {
    let one = |(name, [operations, bytes]): (&&str, [usize; 2])| {
        format!("{operations} {name} ({})", Bytes(bytes))
    };
    NAMES
        .iter()
        .zip(counts)
        .map(one)
        .collect::<Vec<_>>()
        .join(", ")
}

/// This PE's totals, then a line for each PE that it addressed.
pub(crate) fn summary(topology: &Topology, heap_peak: usize) -> String {
    let (mut total, mut lines) = (Counters::default(), String::new());
    for peer in &topology.peers {
        let counts = peer
            .counters
            .as_deref()
            .map(Counters::read)
            .unwrap_or_default();
        for (sum, count) in total
            .0
            .as_flattened_mut()
            .iter_mut()
            .zip(counts.as_flattened())
        {
            *sum.get_mut() += count;
        }
        if counts != [[0; 2]; 4] {
            let way = if peer.is_same_host() {
                "shared memory"
            } else {
                "libfabric"
            };
            let _ = write!(
                lines,
                "\n  {} -> {} by {way}: {}",
                topology.me,
                peer.pe(),
                listed(counts)
            );
        }
    }
    format!(
        "{}; waited {:.3} s; heap peak {} of {}; {} libfabric messages{lines}",
        listed(total.read()),
        Duration::from_nanos(WAITED_NANOS.load(Relaxed) as u64).as_secs_f64(),
        Bytes(heap_peak),
        Bytes(topology.segment.layout.heap.len()),
        FABRIC_MESSAGES.load(Relaxed),
    )
}

/// What this PE has asked of libfabric so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FabricCounts {
    /// Calls that registered memory.
    pub registrations: usize,
    /// Other PEs' keys learnt.
    pub keys: usize,
    /// Sends, writes and reads.
    pub messages: usize,
}

/// Reads the counts, which are kept whatever the settings.
pub fn fabric_counts() -> FabricCounts {
    let [registrations, keys, messages] =
        [&REGISTRATIONS, &KEYS_LEARNT, &FABRIC_MESSAGES].map(|count| count.load(Relaxed));
    FabricCounts {
        registrations,
        keys,
        messages,
    }
}

/// The provider and domains that this PE has opened, if any.
pub fn fabric_name() -> Option<String> {
    crate::transport::is_networked()
        .then(|| crate::transport::get().in_engine(|engine| engine.protocol().name.clone()))
}
