//! What providers need to be told, and read only from the environment.

use crate::sys;

/// Up to here, rxm's 2 MiB of receive buffers for each connection cost at most twice its shared pool.
const MOST_PES_WITH_OWN_BUFFERS: usize = 64;

/// The variables that suit a job of `pes` PEs.
fn defaults(pes: usize) -> Vec<(&'static str, String)> {
    let mut defaults = vec![
        // rxm makes room in one queue for this many connections, and its default of 1024 is too
        // many for some devices. A PE's connection to itself has two ends.
        ("FI_UNIVERSE_SIZE", (pes + 1).max(16).to_string()),
        // Running out of the NIC's match entries is fatal otherwise.
        ("FI_CXI_RX_MATCH_MODE", "hybrid".into()),
    ];
    if pes > MOST_PES_WITH_OWN_BUFFERS {
        defaults.push(("FI_OFI_RXM_USE_SRX", "1".into()));
    }
    defaults
}

/// Sets those that the user has not. libfabric reads most of them once, at its first `fi_getinfo`.
pub(super) fn apply(pes: usize) {
    for (name, value) in defaults(pes) {
        sys::environment::set_default(name, &value);
    }
}
