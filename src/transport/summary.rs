//! The report that `SYMHEAP_STATS` prints at the end.

use super::base::stats::{Counters, FABRIC_MESSAGES, WAITED_NANOS};
use super::base::topology::Topology;
use crate::error::Bytes;
use std::fmt::Write;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// In the order of `Traffic`.
const NAMES: [&str; 4] = ["puts", "gets", "atomics", "messages"];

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
    let (mut total, mut lines) = ([[0; 2]; 4], String::new());
    for peer in &topology.peers {
        let counts = peer
            .counters
            .as_deref()
            .map(Counters::read)
            .unwrap_or_default();
        for (sum, count) in total
            .as_flattened_mut()
            .iter_mut()
            .zip(counts.as_flattened())
        {
            *sum += count;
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
        listed(total),
        Duration::from_nanos(WAITED_NANOS.load(Relaxed) as u64).as_secs_f64(),
        Bytes(heap_peak),
        Bytes(topology.segment.layout.heap.len()),
        FABRIC_MESSAGES.load(Relaxed),
    )
}
