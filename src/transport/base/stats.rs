//! The counters behind `SYMHEAP_STATS`.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Clone, Copy)]
pub(crate) enum Traffic {
    Put,
    Get,
    Atomic,
    Message,
}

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

    pub fn read(&self) -> [[usize; 2]; 4] {
        self.0
            .each_ref()
            .map(|pair| pair.each_ref().map(|count| count.load(Relaxed)))
    }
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
